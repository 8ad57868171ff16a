"""The names that the heart's structures go by, and how they must lie."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from csam_monai.geometry import Grid
from csam_monai.io.mask_rules import Impossible, MaskRules
from csam_monai.io.mask_shapes import enclosure, hollowness, roundness

STRUCTURES = ("right_ventricle", "myocardium", "left_ventricle")
# In ACDC's 200 masks the wall touches at least 98% of the left ventricle's outline, and no other pair passes 45%.
ENCLOSED, NOT_ENCLOSED = 0.75, 0.5
ROUND = 0.96  # there, no right ventricle passes 0.90, and the median left ventricle has 0.98
HOLLOW = 0.3  # papillary muscles leave smaller holes in a cavity
LEAST_ML = 2.0  # a speck has no shape to judge

_LEFT = r"(lv|leftventric(le|ular)|ventricleleft)"
_RIGHT = r"(rv|rightventric(le|ular)|ventricleright)"
_CAVITY = r"(c|bp|cav|cavity|blood|bloodpool|pool|endo|endocardium)?"


def _wall_and_cavity(parts: Mapping[int, np.ndarray], grid: Grid, wall: int, left: int) -> dict[int, int]:
    """Present label -> true label, for those that their shape shows to be the wall or the left ventricle."""
    if wall in parts and left in parts and enclosure(parts[left], parts[wall]) >= NOT_ENCLOSED:
        return {}
    for inner, outer in permutations(parts, 2):
        if enclosure(parts[inner], parts[outer]) >= ENCLOSED:
            return {inner: left, outer: wall}
    # Some data sets draw only the cavities, or only the wall.
    if wall in parts:
        return {}
    rings = [value for value, part in parts.items() if hollowness(part) > HOLLOW]
    if len(rings) == 1:
        return {rings[0]: wall}
    discs = [value for value, part in parts.items() if roundness(part, grid) > ROUND]
    if len(discs) == 1 and (left not in parts or roundness(parts[left], grid) < ROUND - 0.1):
        return {discs[0]: left}
    return {}


def impossible_heart(mask: np.ndarray, grid: Grid, labels: Mapping[str, int]) -> Impossible | None:
    """The myocardium encloses the left ventricle, which is round; the right ventricle is a crescent beside it."""
    if not set(STRUCTURES) <= set(labels):
        return None
    right, wall, left = (labels[name] for name in STRUCTURES)
    parts = {value: mask == value for value in (right, wall, left)}
    parts = {value: part for value, part in parts.items() if part.sum() * grid.voxel_ml >= LEAST_ML}
    shown = _wall_and_cavity(parts, grid, wall, left)
    if all(now == meant for now, meant in shown.items()):
        return None
    names = {value: name.replace("_", " ") for name, value in labels.items()}
    roles = {wall: "a wall", left: "an enclosed cavity" if len(shown) == 2 else "a disc"}
    found = " and ".join(f"{roles[meant]} labelled as the {names[now]}" for now, meant in shown.items() if now != meant)
    displaced = {value: right for value in (right, wall, left) if value not in shown}
    mend = {now: meant for now, meant in sorted((displaced | shown).items()) if now != meant}
    return Impossible(found, "the myocardium to enclose a round left ventricle", mend)


MASK_RULES = MaskRules(
    synonyms={
        "right_ventricle": rf"(heart)?{_RIGHT}{_CAVITY}",
        "myocardium": rf"(heart)?({_LEFT}?(myo|myocardium){_LEFT}?|{_LEFT}(m|wall)|mlv)",
        "left_ventricle": rf"(heart)?{_LEFT}{_CAVITY}",
    },
    background=r"(heart)?([lr]a|(left|right)atrium|atrium(left|right)|aorta|pulmonaryartery)",
    anatomy=impossible_heart,
)
