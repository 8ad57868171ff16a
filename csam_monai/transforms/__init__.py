from csam_monai.names import on_demand
from csam_monai.transforms.choose_labels import ChooseLabelsd
from csam_monai.transforms.load_scans import LoadScansd
from csam_monai.transforms.normalise import Normalised
from csam_monai.transforms.rand_contrast import RandContrastd
from csam_monai.transforms.rand_degraded import RandDegradedd
from csam_monai.transforms.rand_scanner import RandScannerd
from csam_monai.transforms.rand_slices import RandSlicesd
from csam_monai.transforms.rand_window import RandWindowd
from csam_monai.transforms.resample import Resampled
from csam_monai.transforms.restore_grid import RestoreGridd

__getattr__ = on_demand(__name__, {})
__all__ = [
    "ChooseLabelsd",
    "LoadScansd",
    "Normalised",
    "RandContrastd",
    "RandDegradedd",
    "RandScannerd",
    "RandSlicesd",
    "RandWindowd",
    "Resampled",
    "RestoreGridd",
]
