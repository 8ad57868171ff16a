"""Measures of heart function."""

from __future__ import annotations

import math
from collections.abc import Mapping

HEART = {"right_ventricle", "myocardium", "left_ventricle"}
MYOCARDIUM_G_PER_ML = 1.05
MEASURES = ("lv_edv_ml", "lv_esv_ml", "lv_ef_percent", "rv_edv_ml", "rv_esv_ml", "rv_ef_percent", "myocardial_mass_g")


def heart_function(diastole: Mapping[str, float], systole: Mapping[str, float]) -> dict[str, float]:
    """From the structures' volumes in ml. Mass is taken at end-diastole."""
    values = []
    for ventricle in ("left_ventricle", "right_ventricle"):
        full, emptied = diastole[ventricle], systole[ventricle]
        values += [full, emptied, 100 * (full - emptied) / full if full else math.nan]
    return dict(zip(MEASURES, [*values, MYOCARDIUM_G_PER_ML * diastole["myocardium"]], strict=True))
