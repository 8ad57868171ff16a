"""Agreement of two binary masks in 3D."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from monai.metrics.utils import get_surface_distance
from scipy import ndimage


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """2 |P and T| / (|P| + |T|); 1 when both are empty."""
    total = np.count_nonzero(prediction) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(prediction & truth) / total if total else 1.0


def ravd(prediction: np.ndarray, truth: np.ndarray) -> float:
    """| |P| - |T| | / |T|; 0 when both are empty, and undefined when only the truth is."""
    predicted, true = np.count_nonzero(prediction), np.count_nonzero(truth)
    return abs(predicted - true) / true if true else (math.nan if predicted else 0.0)


def hd95(prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """The larger of the two directed 95th-percentile surface distances, in mm.

    0 when both are empty. When only one is, the scan's diagonal: the worst possible, so that a miss is never dropped.
    """
    if not (prediction.any() and truth.any()):
        return float(np.linalg.norm(np.multiply(truth.shape, spacing))) if prediction.any() or truth.any() else 0.0
    box = ndimage.find_objects((prediction | truth).view(np.uint8))[0]
    first, second = (mask[box] & ~ndimage.binary_erosion(mask[box]) for mask in (prediction, truth))
    directed = (get_surface_distance(a, b, spacing=list(spacing)) for a, b in ((first, second), (second, first)))
    return max(float(np.percentile(distances, 95)) for distances in directed)
