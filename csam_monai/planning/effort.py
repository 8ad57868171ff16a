"""How long to train, and how hard to augment: few cases need more invented variety."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from csam_monai.planning.choice import Choice
from csam_monai.planning.measuring import Measures

# Between these numbers of cases, steps and strength follow the logarithm.
CASES = (25, 200, 1000, 5000)
STEPS = (3200, 5120, 12800, 25600)
STRENGTHS = (1, 0.5, 0.4, 0.4)
ROUND_STEPS = 160
FEW_CASES, WARP = 100, 0.03
ZOOMS = (1.25, 1.7)


@dataclass(frozen=True)
class Effort:
    steps: int
    strength: float  # of the imitation of other scanners
    zoom: float
    warp: float
    choices: list[Choice]


def plan_effort(cases: Sequence[Measures]) -> Effort:
    steps, strength = (float(np.interp(np.log(len(cases)), np.log(CASES), table)) for table in (STEPS, STRENGTHS))
    steps, strength = round(steps / ROUND_STEPS) * ROUND_STEPS, round(strength, 1)
    small, usual, large = np.percentile([case.ml for case in cases if case.structures], [2.5, 50, 97.5])
    to_either_end = np.cbrt(max(large / usual, usual / small))
    zoom = round(20 * float(np.clip(to_either_end, *ZOOMS))) / 20
    warp = WARP if len(cases) < FEW_CASES else 0
    varied = f"zoom up to {zoom:g}, {'elastic deformation, ' if warp else ''}intensities at strength {strength:g}"
    choices = [
        Choice(
            "augmentation",
            varied,
            f"The structures measure {small:.4g} to {large:.4g} ml together. The fewer the cases, the more is varied.",
        ),
        Choice("steps", f"{steps:,}", f"For {len(cases)} cases. long.json trains three times as long."),
    ]
    return Effort(steps, strength, zoom, warp, choices)
