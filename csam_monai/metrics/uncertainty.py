"""How well an uncertainty in [0, 1] marks the wrong voxels, from histograms that add up across cases."""

from __future__ import annotations

from typing import Any

import numpy as np

LEVELS = 500  # evenly spaced in the square root, since most values are tiny
CURVE_BINS = 20


def histogram(uncertainty: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """(2, LEVELS + 1) counts of right and of wrong voxels."""
    levels = np.rint(np.sqrt(uncertainty) * LEVELS).astype(np.int16) + wrong * np.int16(LEVELS + 1)
    return np.bincount(levels.ravel("K"), minlength=2 * (LEVELS + 1)).reshape(2, -1)


def analyse(levels: np.ndarray, right: np.ndarray, wrong: np.ndarray) -> dict[str, Any]:
    """Quartiles, the AUROC for finding wrong voxels, and error rate against uncertainty with its Pearson r.

    The curve has equal bins from 0 to the largest value; empty bins are left out. `levels` ascend.
    """
    if not right.any() or not wrong.any():
        return {}
    values, right, wrong = (levels / LEVELS) ** 2, right.astype(float), wrong.astype(float)
    weights = (right + wrong, wrong, values * (right + wrong))
    voxels, errors, sums = (
        np.histogram(values, CURVE_BINS, (0, max(values.max(), 1e-9)), weights=w)[0] for w in weights
    )
    centres, rates = sums[voxels > 0] / voxels[voxels > 0], errors[voxels > 0] / voxels[voxels > 0]

    def quartiles(counts: np.ndarray) -> list[float]:
        return list(values[np.searchsorted(np.cumsum(counts), np.array([0.25, 0.5, 0.75]) * counts.sum())])

    return {
        "auroc": float((wrong * (np.cumsum(right) - right / 2)).sum() / (right.sum() * wrong.sum())),
        "r": float(np.corrcoef(centres, rates)[0, 1]) if rates.std() > 0 else None,
        "right_quartiles": quartiles(right),
        "wrong_quartiles": quartiles(wrong),
        "curve": {"uncertainty": centres, "error_rate": rates},
    }
