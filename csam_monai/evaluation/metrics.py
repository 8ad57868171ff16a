"""The metrics that a config lists: ours by name, and MONAI's as components."""

from __future__ import annotations

import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from csam_monai.errors import CsamError, blaming, choose
from csam_monai.metrics.overlap import dice, hd95, ravd

OURS: dict[str, Callable[[np.ndarray, np.ndarray, list[float]], float]] = {
    "dice": lambda prediction, truth, _: dice(prediction, truth),
    "ravd": lambda prediction, truth, _: ravd(prediction, truth),
    "hd95": hd95,
}
MONAI_NEEDS = "be one of monai.metrics' classes that gives a number per structure, from one-hot masks"
_USING_A_METRIC = threading.Lock()  # MONAI's keep their values until they are aggregated


def _name_of(metric: object) -> str:
    """SurfaceDiceMetric is surface_dice."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", type(metric).__name__.removesuffix("Metric")).lower()
    return f"monai_{name}" if name.startswith(tuple(OURS)) else name


def _monai_values(metric: Any, masks: Sequence[np.ndarray], structures: int, spacing: list[float]) -> list[float]:
    values = torch.arange(structures + 1).view(1, -1, 1, 1, 1)
    one_hot = [(torch.from_numpy(mask.copy()) == values).float() for mask in masks]
    with _USING_A_METRIC, blaming("metrics", metric, MONAI_NEEDS):
        metric.reset()
        takes_spacing = "kwargs" in inspect.signature(metric._compute_tensor).parameters  # those in millimetres do
        metric(*one_hot, **{"spacing": spacing} if takes_spacing else {})
        scores = metric.aggregate("none")
        per_class = torch.as_tensor(scores[0] if isinstance(scores, list | tuple) else scores).flatten()
        if len(per_class) not in (structures, structures + 1):
            raise ValueError(f"it gave {len(per_class)} values for {structures} structures")
    return per_class[-structures:].tolist()


class Metrics:
    """Scores a mask by each metric and structure. Dice is always among them, since results are ranked by it."""

    def __init__(self, metrics: Sequence[Any] | Mapping[str, Any], labels: Mapping[str, int]) -> None:
        if not isinstance(metrics, Mapping):
            names = [metric if isinstance(metric, str) else _name_of(metric) for metric in metrics]
            if len(set(names)) < len(names):
                raise CsamError(f"`metrics` has {names}. Give a dictionary, with a name of its own for each.")
            metrics = dict(zip(names, metrics, strict=True))
        self.metrics, self.labels = {"dice": "dice", **metrics}, labels
        example = np.arange(len(labels) + 1, dtype=np.uint8).repeat(4).reshape(-1, 2, 2)
        self(example, example, [1.0] * 3)  # a mistake must not wait for the end of training

    def __call__(self, mask: np.ndarray, truth: np.ndarray, spacing: list[float]) -> dict[str, float]:
        """By column: METRIC_STRUCTURE."""
        row: dict[str, float] = {}
        for name, metric in self.metrics.items():
            if isinstance(metric, str):
                measure = choose("metric", metric, OURS)
                scores = {value: measure(mask == value, truth == value, spacing) for value in self.labels.values()}
            else:
                scores = dict(enumerate(_monai_values(metric, (mask, truth), len(self.labels), spacing), 1))
            row |= {f"{name}_{structure}": scores[value] for structure, value in self.labels.items()}
        return row
