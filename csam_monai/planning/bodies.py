"""Which structures are single connected bodies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from csam_monai.errors import listing
from csam_monai.planning.choice import Choice
from csam_monai.planning.measuring import Measures

NEARLY_ALL = 0.9  # of the cases: a few masks always have a slip of the pen
WHOLE = 0.97  # of a structure, in one region
MOST_SIZE_RATIO = 3  # between the quartiles of an organ's volume; lesions vary more


@dataclass(frozen=True)
class Bodies:
    """`keep_largest` is as `ChooseLabelsd` takes it. `organs` are the labels that every patient has one of."""

    keep_largest: bool | list[int]
    organs: list[int]
    choice: Choice

    @property
    def one_body(self) -> bool:
        return self.keep_largest is True


def _is_steady(volumes: Sequence[float], cases: int) -> bool:
    """A finding that has come singly so far may come in twos, and gives itself away by its absences and its sizes."""
    if len(volumes) < NEARLY_ALL * cases:
        return False
    small, large = np.percentile(volumes, [25, 75])
    return bool(large <= MOST_SIZE_RATIO * small)


def plan_bodies(cases: Sequence[Measures], labels: Mapping[str, int]) -> Bodies:
    organs = []
    for value in labels.values():
        seen = [case.structures[value] for case in cases if value in case.structures]
        whole = sum(structure.in_own_largest >= WHOLE for structure in seen)
        if whole >= NEARLY_ALL * len(seen) and _is_steady([structure.ml for structure in seen], len(cases)):
            organs.append(value)
    marked = [case for case in cases if case.structures]
    joined = sum(all(structure.in_main_body >= WHOLE for structure in case.structures.values()) for case in marked)
    count = f"The structures form one connected body in {joined} of {len(cases)} cases"
    if joined >= NEARLY_ALL * len(marked) and _is_steady([case.ml for case in marked], len(cases)):
        return Bodies(True, organs, Choice("stray regions", "removed, where they lie apart from the body", f"{count}."))
    if organs:
        names = listing((name for name, value in labels.items() if value in organs), 20)
        reason = f"{count}. Those named are each one region, of a steady size, in nearly every case."
        return Bodies(organs, organs, Choice("stray regions", f"removed for {names}", reason))
    reason = "No structure is one region, of a steady size, in nearly every case."
    return Bodies(False, organs, Choice("stray regions", "kept", reason))
