from collections.abc import Mapping
from typing import ClassVar

from csam_monai.data import Task
from csam_monai.tasks.prostate.codes import CODES
from csam_monai.tasks.prostate.layouts import CANCER_CONVENTIONS, ZONES_CONVENTIONS
from csam_monai.tasks.prostate.masks import CANCER_RULES, ZONES, ZONES_RULES

FINEST_PIXEL_MM = 0.15


class ZonesTask(Task):
    """The prostate's peripheral and transition zones, on axial T2."""

    conventions = ZONES_CONVENTIONS
    mask_rules = ZONES_RULES
    finest_pixel_mm = FINEST_PIXEL_MM
    codes = CODES


class CancerTask(Task):
    """Prostate cancer, on biparametric MRI with a mask of the zones."""

    conventions = CANCER_CONVENTIONS
    mask_rules = CANCER_RULES
    finest_pixel_mm = FINEST_PIXEL_MM
    codes = CODES
    mask_inputs: ClassVar[Mapping[str, Mapping[str, int]]] = {"zones": ZONES}

    def remedy_for_missing(self, name: str) -> str:
        if self.inputs[name] == "zones":
            return "Add it, or give --zonal_bundle RUN to have it made."
        return super().remedy_for_missing(name)
