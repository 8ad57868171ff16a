"""Height, weight and pulse, under the names and in the units that tables give them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from csam_monai.data.case import folded


@dataclass(frozen=True)
class Measure:
    names: str
    units: dict[str, float]  # to the stored unit
    plausible: tuple[float, float]


MEASURES = {
    "height_cm": Measure(
        r"(patient_?|body_?)?height|patient_?size|body_length|stature",
        {"cm": 1, "m": 100, "metres": 100, "meters": 100, "mm": 0.1, "in": 2.54, "inch": 2.54, "inches": 2.54},
        (25, 260),
    ),
    "weight_kg": Measure(
        r"(patient_?|body_?)?weight|body_mass",
        {"kg": 1, "g": 0.001, "lb": 0.45359237, "lbs": 0.45359237, "pounds": 0.45359237},
        (0.3, 450),
    ),
    "heart_rate_bpm": Measure(r"heart_?rate|hr|pulse(_rate)?|bpm", {"bpm": 1, "min": 1, "1_min": 1}, (20, 300)),
}
MOST_METRES = 3  # a height below this is not in centimetres


def measure_named(column: str) -> tuple[str, str] | None:
    """The measure that a column holds, and the unit that its name gives."""
    for key, measure in MEASURES.items():
        if named := re.fullmatch(rf"(?:{measure.names})(?:_(?:in_)?(?P<unit>{'|'.join(measure.units)}))?", column):
            return key, named["unit"] or ""
    return None


def measured(key: str, text: str, unit: str = "") -> float | None:
    """None for a text that is no possible value."""
    measure = MEASURES[key]
    parsed = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)\s*/?([a-z]*)", folded(text))
    if not parsed or (parsed[2] and parsed[2] not in measure.units):
        return None
    value = float(parsed[1].replace(",", ".")) * measure.units.get(parsed[2] or unit, 1)
    if key == "height_cm" and value < MOST_METRES:
        value *= 100
    return round(value, 3) if measure.plausible[0] <= value <= measure.plausible[1] else None
