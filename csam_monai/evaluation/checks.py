"""Quality control without a label: signs of a wrong mask, each with a limit, and one score to rank by."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

Signs = dict[str, float]  # by check; 0 is perfect, and more is worse
BEYOND_DOUBT = 2.0  # the least review score of a case with a fault that has no degrees
SOUND_DICE, USELESS_DICE = 0.8, 0.5
USUAL_SPREAD, CASES_WORTH = 0.25, 4  # of a sign's logarithm; it counts as much as this many validation cases
DEVIATIONS = 2.5  # from the sound cases' median to the limit
MAD_TO_SD = 1.4826
HEADROOM = 1.5


@dataclass(frozen=True)
class Check:
    """A sign of a wrong result.

    Args:
        limit: for a model without validation cases.
        reason: what the warning says.
        of_model: the sign measures the model's own doubt, so its validation cases alone say what is usual. Other limits
            come from anatomy, and validation cases can only loosen them.
    """

    limit: float
    reason: str
    of_model: bool = False

    def limit_from(self, sound: np.ndarray) -> float:
        """From the signs of sound validation cases, of which there may be very few, and a few odd ones."""
        if not len(sound):
            return self.limit
        if not self.of_model:
            return max(self.limit, HEADROOM * float(np.quantile(sound, 0.9)))
        logs = np.log(np.maximum(sound, self.limit / 100))
        spread, count = MAD_TO_SD * np.median(np.abs(logs - np.median(logs))), len(logs)
        variance = ((count - 1) * spread**2 + CASES_WORTH * USUAL_SPREAD**2) / (count - 1 + CASES_WORTH)
        # The last factor allows for the error of the median itself.
        return float(np.exp(np.median(logs) + DEVIATIONS * np.sqrt(variance * (1 + 1 / count))))


@dataclass(frozen=True)
class Verdict:
    """The `score` is the worst sign over its limit. It is above 1 exactly where there are `warnings`."""

    score: float = 0.0
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_faults(cls, faults: Iterable[str]) -> Verdict:
        found = tuple(faults)
        return cls(BEYOND_DOUBT if found else 0.0, found)

    @classmethod
    def of_row(cls, row: Mapping[str, object]) -> Verdict:
        score, text = row.get("review_score"), row.get("warnings")
        warnings = tuple(text.split("; ")) if isinstance(text, str) and text else ()
        return cls(score if isinstance(score, float) and score > 0 else 0.0, warnings)

    def __or__(self, other: Verdict) -> Verdict:
        return Verdict(max(self.score, other.score), self.warnings + other.beyond(self))

    def beyond(self, other: Verdict) -> tuple[str, ...]:
        """The warnings that `other` does not give, as they are or as its reason for something."""
        return tuple(own for own in self.warnings if not any(given.endswith(own) for given in other.warnings))

    def cells(self) -> dict[str, float | str]:
        return {"review_score": self.score, "warnings": "; ".join(self.warnings)}


def judge(signs: Mapping[str, float], checks: Mapping[str, Check], thresholds: Mapping[str, float]) -> Verdict:
    """Signs that are missing or NaN count for nothing. The worst reason comes first."""
    ratios = {
        name: float(signs[name]) / thresholds.get(f"{name}_limit", check.limit)
        for name, check in checks.items()
        if pd.notna(signs.get(name))
    }
    beyond = sorted((name for name in ratios if ratios[name] > 1), key=lambda name: -ratios[name])
    return Verdict(max(ratios.values(), default=0.0), tuple(checks[name].reason for name in beyond))


def sound_cases(cases: pd.DataFrame) -> pd.Series:
    """The ids of those that show what a good result of this model looks like. Hard tasks keep their better half."""
    least = max(min(SOUND_DICE, cases["mean_dice"].median()), USELESS_DICE)
    return cases.loc[cases["mean_dice"] >= least, "id"]


def limits_from(signs: pd.DataFrame, checks: Mapping[str, Check]) -> dict[str, float]:
    """`signs` has a row for each sound case. Limits that stay as they are by default are left out."""
    limits = {}
    for name, check in checks.items():
        limit = check.limit_from(signs[name].dropna().to_numpy(float)) if name in signs else check.limit
        if limit != check.limit:
            limits[f"{name}_limit"] = float(f"{limit:.3g}")
    return limits
