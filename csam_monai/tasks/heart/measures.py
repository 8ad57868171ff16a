"""Measures of heart function, given only where they can be right."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from csam_monai.tasks.heart.profile import LEFT, RIGHT, WALL, Profile, interruption, uncovered

MYOCARDIUM_G_PER_ML = 1.05
VENTRICLES = {"lv": LEFT, "rv": RIGHT}
MEASURES = (
    *(f"{side}_{name}" for side in VENTRICLES for name in ("edv_ml", "esv_ml", "sv_ml", "ef_percent")),
    "myocardial_mass_g",
)
INDEXED = tuple(name for name in MEASURES if not name.endswith("percent"))
BODY = ("height_cm", "weight_kg", "heart_rate_bpm")
LEAST_EJECTION_PERCENT = 2  # less is the same frame twice, or the phases swapped
MOST_MASS_CHANGE = 2.0  # muscle cannot be compressed, so beyond this factor one of the two masks has failed


@dataclass
class Function:
    """The `values` of `MEASURES`, NaN where they cannot be known; `refusals` says why, and `signs` go to the checks."""

    values: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MEASURES, math.nan))
    refusals: list[str] = field(default_factory=list)
    signs: dict[str, float] = field(default_factory=dict)


def heart_function(diastole: Profile | None, systole: Profile | None) -> dict[str, float]:
    """The plain arithmetic, with no judgement. Mass is taken at end-diastole."""
    values = []
    for ventricle in VENTRICLES.values():
        full, emptied = (frame.volume(ventricle) if frame else math.nan for frame in (diastole, systole))
        values += [full, emptied, full - emptied, 100 * (full - emptied) / full]
    mass = MYOCARDIUM_G_PER_ML * diastole.volume(WALL) if diastole else math.nan
    return dict(zip(MEASURES, [*values, mass], strict=True))


def _factor(one: float, other: float) -> float:
    return max(one / other, other / one)


def _not_systole(diastole: Profile, systole: Profile) -> str | None:
    leading = diastole.leading
    if math.isnan(systole.volume(leading)):
        return f"no {leading.replace('_', ' ')} was found at end-systole"
    if _factor(diastole.volume(WALL), systole.volume(WALL)) > MOST_MASS_CHANGE:
        return "the myocardium at end-systole cannot be that of end-diastole"
    return None


def judged_function(diastole: Profile | None, systole: Profile | None) -> Function:
    """Either phase may be unknown."""
    found = Function()
    if diastole and math.isnan(diastole.volume(diastole.leading)):
        return Function(refusals=["no volumes: no heart was found at end-diastole"])
    if diastole and (reason := interruption(diastole) or uncovered(diastole, systole)):
        return Function(refusals=[f"no volumes: {reason}"])
    if systole:
        reason = interruption(systole) or (_not_systole(diastole, systole) if diastole else uncovered(systole))
        if reason:
            found.refusals.append(f"no ejection fraction: {reason}")
            systole = None
    values = found.values = heart_function(diastole, systole)
    if values["lv_ef_percent"] < LEAST_EJECTION_PERCENT:
        return Function(refusals=["no volumes: the left ventricle is no smaller at end-systole than at end-diastole"])
    if values["rv_sv_ml"] <= 0:
        found.refusals.append("no right ejection fraction: that ventricle is no smaller at end-systole")
        values |= dict.fromkeys(("rv_sv_ml", "rv_ef_percent"), math.nan)
    if diastole and systole:
        stroke_difference = abs(values["lv_sv_ml"] - values["rv_sv_ml"])
        found.signs = {
            "mass_change": _factor(diastole.volume(WALL), systole.volume(WALL)) - 1,
            "stroke_difference": stroke_difference / max(values["lv_edv_ml"], values["rv_edv_ml"]),
        }
    return found


def body_surface_area(body: Mapping[str, float]) -> float:
    """Mosteller's formula, in square metres."""
    return math.sqrt(body.get("height_cm", math.nan) * body.get("weight_kg", math.nan) / 3600)


def per_body(values: Mapping[str, float], body: Mapping[str, float]) -> dict[str, float]:
    """The values indexed to the body's surface, and each ventricle's output."""
    area, pulse = body_surface_area(body), body.get("heart_rate_bpm", math.nan)
    indexed = {f"{name}_per_m2": values[name] / area for name in INDEXED}
    return indexed | {f"{side}_co_l_per_min": values[f"{side}_sv_ml"] * pulse / 1000 for side in VENTRICLES}
