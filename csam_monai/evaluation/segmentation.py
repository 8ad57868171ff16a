"""Masks, their volumes and uncertainty, and their scores on the scan's own grid."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import torch

from csam_monai.data import Case
from csam_monai.errors import CsamError, choose
from csam_monai.geometry import Stack
from csam_monai.inference.analysis import Analysis, Result
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.preview import segmentation_preview
from csam_monai.inference.results import Tables
from csam_monai.inferers import FocusInferer
from csam_monai.inferers.uncertainty import entropy, gate_spread, require_gates, slice_gates
from csam_monai.io import Scan
from csam_monai.metrics.overlap import dice, hd95, ravd
from csam_monai.metrics.uncertainty import histogram
from csam_monai.networks.attention.gates import LowRankGaussian, SliceGate
from csam_monai.tasks.heart.analysis import add_heart_function, join_frames
from csam_monai.tasks.heart.measures import HEART
from csam_monai.transforms.choose_labels import likeliest
from csam_monai.transforms.resample import resize

DEFAULT_GATE_SAMPLES = 16
DOUBTFUL = 0.5  # as much uncertainty as there is mask
DOUBTFUL_HEART = 0.3  # ACDC's held-out cases stay below 0.25


class SegmentationAnalysis(Analysis):
    """
    Args:
        uncertainty: `entropy` of the probabilities, or the spread over sampled slice `gates`.
        gate_samples: draws of the gates. Above 0, an evaluation analyses both measures.
        plot_gates: record each level's slice gates.
    """

    kind, monitored = "segmentation", "dice"

    def __init__(
        self,
        pipeline: Pipeline,
        uncertainty: str = "entropy",
        gate_samples: int = 0,
        plot_gates: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(pipeline)
        self.measure, self.plot_gates, self.seed = uncertainty, plot_gates, seed
        self.is_heart = set(self.task.labels) >= HEART
        least_samples = choose("--uncertainty", uncertainty, {"entropy": 0, "gates": DEFAULT_GATE_SAMPLES})
        self.gate_samples = gate_samples or least_samples
        if self.gate_samples == 1:
            raise CsamError("--gate_samples 1 has no spread. Give 2 or more, or 0 for none.")
        if self.gate_samples:
            require_gates(pipeline.network, LowRankGaussian, "--uncertainty gates or --gate_samples")
        if plot_gates:
            require_gates(pipeline.network, SliceGate, "--plot_gates")
        self.latest: dict[str, Any] = {}  # the last volume's data, which scoring needs again

    def predict(self, case: Case) -> Result:
        inputs, first = case.unlabelled_data(), self.task.first_input
        if self.task.inputs[first] != "cine" or self.task.in_channels > 1:
            return self._predict_volume(inputs)
        scan = self.pipeline.loader.read(first, inputs[first])
        if scan.array.ndim == 3:
            return self._predict_volume({**inputs, first: scan})
        frames = (self._predict_volume({**inputs, first: scan.volume(t)}) for t in range(scan.array.shape[3]))
        return join_frames(list(frames), scan, self.task.labels)

    def _infer(self, data: dict[str, Any]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """The postprocessed data, and what the options ask for beyond it."""
        network, image, extras = self.pipeline.network, data["image"], {}
        if self.gate_samples or self.plot_gates:
            inferer = cast(FocusInferer, self.pipeline.inferer)
            probabilities, box = inferer.segment(image, network)
            if self.gate_samples:
                spread = gate_spread(inferer, image, box, network, self.gate_samples, self.seed)
                extras["spread"] = resize(spread, data["stack"].grid.shape)[0].cpu()
            if self.plot_gates:
                extras["gates"] = slice_gates(inferer, image, box, network).cpu()
        else:
            probabilities = self.pipeline.inferer(image[None], network)[0]
        return self.pipeline.postprocessing({**data, "pred": probabilities}), extras

    def _predict_volume(self, inputs: dict[str, Any]) -> Result:
        data, extras = self._infer(self.pipeline.prepare(inputs))
        scan: Scan = data["scan"]
        stack: Stack = data["stack"]
        measures = {"entropy": entropy(data["probabilities"])} | (
            {"gates": extras["spread"]} if "spread" in extras else {}
        )
        self.latest = {**data, "measures": {name: stack.to_stored(values.numpy()) for name, values in measures.items()}}
        mask, uncertainty = (
            data["pred"][0].numpy(),
            np.rint(255 * self.latest["measures"][self.measure]).astype(np.uint8),
        )
        row = {key: getattr(data["facts"], key) for key in ("view", "fingerprint")}
        row |= {f"volume_ml_{n}": np.count_nonzero(mask == v) * scan.grid.voxel_ml for n, v in self.task.labels.items()}
        result = Result(row, scan=scan, mask=mask, uncertainty=uncertainty)
        row["warnings"] = "; ".join(self._review(result, stack))
        if "gates" in extras:
            gates = extras["gates"].numpy()[:, :: int(stack.orientation[scan.grid.slice_axis, 1])]
            result.tables["gates"] = [
                {"level": at[0], "slice": at[1], "gate": gate} for at, gate in np.ndenumerate(gates)
            ]
        result.preview = segmentation_preview(stack, {self.task.first_input: scan.array}, mask, uncertainty)
        return result

    def _review(self, result: Result, stack: Stack) -> list[str]:
        """Set the case's `uncertainty`, which ranks it for review, and return its warnings."""
        assert result.mask is not None and result.uncertainty is not None
        doubt, size = result.uncertainty.sum(dtype=float) / 255, np.count_nonzero(result.mask)
        absent = [name for name in self.task.labels if not result.row[f"volume_ml_{name}"]]
        result.row["uncertainty"] = 1.0 if absent else doubt / (doubt + size)
        warnings = [f"no {name.replace('_', ' ')} found" for name in absent]
        if not absent and result.row["uncertainty"] > (DOUBTFUL_HEART if self.is_heart else DOUBTFUL):
            warnings.append("the model is unsure of much of this mask")
        return warnings + self._view_warnings(result)

    def _view_warnings(self, result: Result) -> list[str]:
        views, view = (self.task.trained_on or {}).get("views"), result.row["view"]
        # A short-axis stack lies at any angle to the body.
        if not views or view in views or "cine" in self.task.inputs.values():
            return []
        return [f"this stack is {view}, but the model was trained on {' and '.join(views)} ones"]

    def score(self, case: Case, result: Result) -> None:
        assert result.scan is not None and result.mask is not None and result.uncertainty is not None
        grid, row = result.scan.grid, result.row
        truth = self.pipeline.loader.label_on(result.scan, case.label)
        for name, value in self.task.labels.items():
            predicted, true = result.mask == value, truth == value
            row |= {f"dice_{name}": dice(predicted, true), f"ravd_{name}": ravd(predicted, true)}
            row[f"hd95_{name}"] = hd95(predicted, true, grid.spacing.tolist())
            row[f"true_volume_ml_{name}"] = np.count_nonzero(true) * grid.voxel_ml
        result.row = {"mean_dice": np.mean([row[f"dice_{name}"] for name in self.task.labels]), **row}
        result.tables["voxel_uncertainty"] = [
            {"measure": name, "counts": histogram(values, result.mask != truth)}
            for name, values in self.latest["measures"].items()
        ]
        self.latest["truth"] = truth
        images = {self.task.first_input: result.scan.array}
        result.preview = segmentation_preview(self.latest["stack"], images, result.mask, result.uncertainty, truth)

    def finish(self, tables: Tables) -> None:
        if self.is_heart:
            add_heart_function(tables["cases"])

    def settings(self) -> dict[str, Any]:
        return {"uncertainty": self.measure}

    def observe(self, case: Case, sample: dict[str, Any]) -> float:
        image = sample["image"][None].to(self.pipeline.device)
        mask, truth = (
            likeliest(self.pipeline.inferer(image, self.pipeline.network)[0]).cpu().numpy(),
            sample["label"][0].numpy(),
        )
        return float(np.mean([dice(mask == value, truth == value) for value in self.task.labels.values()]))
