"""The names that the prostate's zones and lesions go by, and how the zones must lie."""

from collections.abc import Mapping

import numpy as np

from csam_monai.geometry import Grid
from csam_monai.io.mask_rules import Impossible, MaskRules
from csam_monai.io.mask_shapes import enclosure, roundness

ZONES = {"peripheral_zone": 1, "transition_zone": 2}
# In 32 public masks the transition zone is rounder than the peripheral by 0.4 or more, and 3.5 mm or more in front.
FAR_ROUNDER, ROUNDER, IN_FRONT_MM = 0.35, 0.15, 2.0
TOUCHING = 0.1
LEAST_ML = 1.0  # a speck has no shape to judge

_PERIPHERAL = r"(prostate)?(pz|peripheral(zone)?)(prostate)?"
_TRANSITION = r"(prostate)?(tz|cg|transition(al)?(zone)?|centralgland)(prostate)?"
_ZONE_NAMES = {"peripheral_zone": _PERIPHERAL, "transition_zone": _TRANSITION}
# Only words that leave a lesion a cancer. Any other word may deny it, so a name that has one is not guessed at.
_QUALIFIERS = (
    r"(prostat(e|ic)|clinically|significant|cs|malignant|index|dominant|target|[pt]z|left|right|t2w?|adc|dwi)*"
)
_CANCER = r"(lesion|tumou?r|cancer|(adeno)?carcinoma|pca)s?"
_NOT_CANCER = r"benign\w*|\w*benign\d*|bph|prostatitis|(whole)?(prostate|gland|prostategland)"


def impossible_zones(mask: np.ndarray, grid: Grid, labels: Mapping[str, int]) -> Impossible | None:
    """The peripheral zone is a crescent behind and round the transition zone.

    Position alone never decides, because many headers have front and back the wrong way round.
    """
    if not set(ZONES) <= set(labels):
        return None
    outer, inner = (labels[name] for name in ZONES)
    peripheral, transition = mask == outer, mask == inner
    if min(peripheral.sum(), transition.sum()) * grid.voxel_ml < LEAST_ML:
        return None
    rounder = roundness(peripheral, grid) - roundness(transition, grid)
    offset = np.argwhere(peripheral).mean(axis=0) - np.argwhere(transition).mean(axis=0)
    in_front = grid.affine[1, :3] @ offset > IN_FRONT_MM
    if rounder < (ROUNDER if in_front else FAR_ROUNDER) or enclosure(peripheral, transition) < TOUCHING:
        return None
    return Impossible(
        "a transition zone that curves round the peripheral zone",
        "the peripheral zone behind and round the transition zone",
        {outer: inner, inner: outer},
    )


ZONES_RULES = MaskRules(synonyms=_ZONE_NAMES, anatomy=impossible_zones)
CANCER_RULES = MaskRules(
    synonyms={**_ZONE_NAMES, "lesion": rf"({_QUALIFIERS}{_CANCER})+{_QUALIFIERS}"},
    background=rf"{_NOT_CANCER}|{_PERIPHERAL}|{_TRANSITION}",
    unnamed=dict.fromkeys((2, 3, 4, 5), "lesion"),  # PI-CAI stores each lesion's ISUP grade
    repeated=("lesion",),
    anatomy=impossible_zones,
)
