"""Lesion-level detection, by PI-CAI's rules."""

from __future__ import annotations

import math

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

LEAST_IOU = 0.1


def components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Regions that touch by a face, an edge or a corner."""
    regions, count = np.zeros_like(mask, np.int32), 0
    for box in ndimage.find_objects((mask != 0).view(np.uint8)):  # lesions fill little of a scan
        regions[box], count = ndimage.label(mask[box], np.ones((3, 3, 3)))
    return regions, count


def match_lesions(candidates: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> list[tuple[int, float, float]]:
    """(is a lesion, score, IoU) for each true lesion and each false candidate. Candidates are numbered from 1.

    A missed lesion scores 0. A second candidate on a lesion that is already matched is neither a hit nor false.
    """
    lesions, count = components(truth)
    either = (lesions > 0) | (candidates > 0)
    shared = np.zeros((count + 1, len(scores) + 1))
    np.add.at(shared, (lesions[either], candidates[either]), 1)
    iou = shared[1:, 1:] / (shared.sum(1)[1:, None] + shared.sum(0)[None, 1:] - shared[1:, 1:])
    enough = iou >= LEAST_IOU
    # The added 1 puts the number of matches before their overlap.
    pairs = zip(*linear_sum_assignment((iou + 1) * enough, maximize=True), strict=True)
    hits = [
        (1, float(scores[candidate]), float(iou[lesion, candidate]))
        for lesion, candidate in pairs
        if enough[lesion, candidate]
    ]
    return hits + [(1, 0.0, 0.0)] * (count - len(hits)) + [(0, float(score), 0.0) for score in scores[~enough.any(0)]]


def _counts(is_lesion: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits and false candidates at each positive score, from the highest down."""
    thresholds = np.unique(scores[scores > 0])[::-1]
    hits, false = (np.sort(scores[is_lesion == value]) for value in (1, 0))
    return len(hits) - np.searchsorted(hits, thresholds), len(false) - np.searchsorted(false, thresholds)


def average_precision(is_lesion: np.ndarray, scores: np.ndarray) -> float:
    if not is_lesion.any():
        return math.nan
    hits, false = _counts(is_lesion, scores)
    return float((np.diff(hits, prepend=0) * hits / (hits + false)).sum() / is_lesion.sum())


def froc(is_lesion: np.ndarray, scores: np.ndarray, cases: int) -> tuple[np.ndarray, np.ndarray]:
    """False candidates per case, and lesion sensitivity."""
    hits, false = _counts(is_lesion, scores)
    return np.append(0, false) / cases, np.append(0, hits) / max(is_lesion.sum(), 1)
