from csam_monai.inferers.ensemble import Ensemble
from csam_monai.inferers.focus import FocusInferer
from csam_monai.inferers.scan import ScanInferer

__all__ = ["Ensemble", "FocusInferer", "ScanInferer"]
