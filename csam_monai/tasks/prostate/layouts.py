"""How prostate data sets are laid out, and name their masks."""

from dataclasses import replace

from csam_monai.data.conventions import Conventions
from csam_monai.tasks.prostate import picai, prostate158

_ZONES = r"zones?|zonal|anatomy"
_LESIONS = r"lesions?|tumou?rs?|cspca"
_SHARED = Conventions(mask_names=prostate158.mask_names, other_scans=r"sag|sagittal|cor|coronal")

ZONES_CONVENTIONS = replace(
    _SHARED,
    layouts={"Prostate158": prostate158.read_zones, "PI-CAI": picai.read_zones},
    label_words=_ZONES,
    other_masks=_LESIONS,
)
CANCER_CONVENTIONS = replace(
    _SHARED,
    layouts={"Prostate158": prostate158.read_lesions, "PI-CAI": picai.read_lesions},
    label_words=_LESIONS,
    mask_input_words={"zones": _ZONES},
)
