"""AUC with DeLong's variance, and operating points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import stats

Z_95 = 1.959964


def _placements(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each positive, the share of negatives below it; for each negative, the share of positives above it."""
    if not np.isfinite(scores).all():
        raise ValueError("AUC needs finite scores.")
    positive, ranks = truth == 1, stats.rankdata(scores)
    below = (ranks[positive] - stats.rankdata(scores[positive])) / (~positive).sum()
    return below, 1 - (ranks[~positive] - stats.rankdata(scores[~positive])) / positive.sum()


def _standard_error(*placements: np.ndarray) -> float:
    return math.sqrt(sum(values.var(ddof=1) / len(values) if len(values) > 1 else math.nan for values in placements))


def auc_with_interval(truth: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """`auc` and its 95% `auc_interval`; with one class, a `message` instead."""
    if len(np.unique(truth)) < 2:
        classes = (
            "no labelled cases"
            if len(truth) == 0
            else f"all {len(truth)} cases are {'positive' if truth[0] else 'negative'}"
        )
        return {"auc": None, "auc_interval": None, "message": f"No AUC: {classes}, and it needs both classes."}
    positives, negatives = _placements(truth, scores)
    auc, margin = float(positives.mean()), Z_95 * _standard_error(positives, negatives)
    return {
        "auc": auc,
        "auc_interval": None if math.isnan(margin) else [max(auc - margin, 0.0), min(auc + margin, 1.0)],
    }


def delong_test(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float, float]:
    """AUC(first) - AUC(second) on the same cases, its 95% interval, and the two-sided p."""
    differences = [a - b for a, b in zip(_placements(truth, first), _placements(truth, second), strict=True)]
    difference, error = float(differences[0].mean()), _standard_error(*differences)
    p = 2 * stats.norm.sf(abs(difference) / error) if error > 0 else (1.0 if difference == 0 else math.nan)
    return difference, difference - Z_95 * error, difference + Z_95 * error, float(p)


def paired_auc_bootstrap(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, patients: np.ndarray, draws: int = 2000
) -> tuple[float, float, float, float]:
    """As `delong_test`, for patients with several cases: whole patients are resampled, with a fixed seed."""

    def difference(rows: np.ndarray) -> float:
        if len(np.unique(truth[rows])) < 2:
            return math.nan
        return float(_placements(truth[rows], first[rows])[0].mean() - _placements(truth[rows], second[rows])[0].mean())

    names, owner = np.unique(patients, return_inverse=True)
    every, random = np.arange(len(truth)), np.random.default_rng(0)
    copies = random.multinomial(len(names), np.full(len(names), 1 / len(names)), draws)
    drawn = np.array([difference(np.repeat(every, counts[owner])) for counts in copies])
    drawn = drawn[~np.isnan(drawn)]
    tail = (min((drawn <= 0).sum(), (drawn >= 0).sum()) + 1) / (len(drawn) + 1)
    low, high = np.percentile(drawn, [2.5, 97.5])
    return difference(every), float(low), float(high), min(2 * tail, 1.0)


def threshold_for(truth: np.ndarray, scores: np.ndarray, sensitivity: float) -> float | None:
    """A threshold with the best specificity at this sensitivity: midway to the next lower score, for a margin."""
    positives = np.sort(scores[truth == 1])[::-1]
    if len(positives) == 0:
        return None
    lowest_kept = positives[math.ceil(sensitivity * len(positives) - 1e-9) - 1]
    return float(lowest_kept + scores[scores < lowest_kept].max(initial=0)) / 2


def operating_point(truth: np.ndarray, called: np.ndarray) -> dict[str, Any]:
    (tn, fp), (fn, tp) = confusion = [[int(((truth == t) & (called == c)).sum()) for c in (0, 1)] for t in (0, 1)]
    shares = {"accuracy": (tp + tn, len(truth)), "sensitivity": (tp, tp + fn), "specificity": (tn, tn + fp)}
    return {name: part / whole if whole else None for name, (part, whole) in shares.items()} | {"confusion": confusion}
