"""Masks: their volumes, how doubtful they are, and their scores on the scan's own grid."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from torch import Tensor

from csam_monai.data import Case
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.evaluation.checks import Check, Signs, Verdict, judge, limits_from, sound_cases
from csam_monai.evaluation.metrics import OURS, Metrics
from csam_monai.evaluation.summary import segmentation_summary
from csam_monai.inference.analysis import Result
from csam_monai.inference.frames import joined
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inference.preview import Preview, segmentation_preview
from csam_monai.inference.results import Row, Tables
from csam_monai.inference.segmentation import Segmentation, Segmenter
from csam_monai.inferers.lanes import in_lanes
from csam_monai.io import Scan, Source
from csam_monai.io.masks import IGNORED
from csam_monai.metrics.overlap import dice
from csam_monai.metrics.uncertainty import histogram
from csam_monai.transforms.geometry import bare
from csam_monai.transforms.labels import likeliest

OF_ANY_MASK = {
    "entropy": Check(1.0, "the model is unsure of much of this mask", of_model=True),
    "disagreement": Check(0.25, "the mask changes when the scan is mirrored", of_model=True),
}


class SegmentationAnalysis(ScoredAnalysis):
    """Any segmentation task. An organ's own measures and plausibility rules come from a subclass.

    Args:
        metrics: names among `dice`, `ravd` and `hd95`, and instances of MONAI's metrics.
        uncertainty, gate_samples, plot_gates, seed: see `Segmenter`.
    """

    kind, monitored = "segmentation", "dice"
    tables: ClassVar[Mapping[str, Sequence[str]]] = {"checks": (), "volume_curves": ()}
    checks: ClassVar[Mapping[str, Check]] = OF_ANY_MASK

    def __init__(
        self,
        pipeline: Pipeline,
        uncertainty: str = "entropy",
        gate_samples: int = 0,
        plot_gates: bool = False,
        seed: int = 0,
        metrics: Sequence[Any] | Mapping[str, Any] = tuple(OURS),
        bundle_root: str | None = None,
    ) -> None:
        super().__init__(pipeline, bundle_root)
        self.segmenter = Segmenter(pipeline, uncertainty, gate_samples, plot_gates, seed)
        self.metrics = Metrics(metrics, self.task.labels)

    def each[T](self, work: Callable[[Case], T], cases: Iterable[Case]) -> Generator[T]:
        """One case is read, measured and written while the network runs on another."""
        return in_lanes(work, cases) if self.segmenter.runs_in_lanes else super().each(work, cases)

    def predict(self, case: Case, mask: Source | None = None) -> Result:
        inputs, name = case.unlabelled_data(), self.task.first_input
        if mask is None and list(self.task.inputs.values()) == ["cine"] and name in inputs:
            inputs[name] = scan = self.pipeline.loader.read(name, inputs[name])
            if scan.array.ndim == 4:
                return self._series(case, scan)
        return self.measure(case, self.segment(inputs, mask))

    def _series(self, case: Case, scan: Scan) -> Result:
        """A mask for every frame. The row is the first frame's, with the doubts of the worst."""
        name, numbers = self.task.first_input, range(scan.array.shape[3])
        found = {frame: self.segment({name: scan.volume(frame)}) for frame in numbers}
        rows = [self.measure(case, found[frame]).row for frame in numbers]
        worst = max(map(Verdict.of_row, rows), key=lambda verdict: verdict.score)
        curve = [{"frame": frame, **self.volumes(found[frame].mask, scan.grid.voxel_ml)} for frame in numbers]
        row = rows[0] | {"frames": len(rows)} | worst.cells()
        return Result(row, {"volume_curves": curve}, joined(scan, found, name, {}))

    def segment(self, inputs: Mapping[str, Any], mask: Source | None = None) -> Segmentation:
        if mask is None:
            return self.segmenter(inputs)
        loaded = self.pipeline.preprocessing.load(inputs)
        return self.segmenter.with_mask(loaded, self.given_mask(loaded["scan"], mask))

    def volumes(self, mask: np.ndarray, voxel_ml: float, prefix: str = "") -> Row:
        labels = self.task.labels.items()
        return {f"{prefix}volume_ml_{name}": np.count_nonzero(mask == value) * voxel_ml for name, value in labels}

    def measure(self, case: Case, found: Segmentation) -> Result:
        row: Row = {"view": found.facts.view, "fingerprint": found.facts.fingerprint}
        if found.scan.series:
            row["series"] = found.scan.series
        result = Result(row | self.volumes(found.mask, found.scan.grid.voxel_ml), segmentation=found)
        warnings = [*found.facts.warnings, *self.review(found, result), *self._view_warnings(found)]
        # Without checks, a task's cases rank by its own `uncertainty`, which never passes 1.
        signs = result.tables.get("checks")
        ranking = self.judge(signs[0]) if signs else Verdict(result.row.get("uncertainty", 0.0))
        result.row |= (Verdict.of_faults(warnings) | ranking).cells()
        if found.gates is not None:
            gates = np.ndenumerate(found.gates)
            result.tables["gates"] = [{"level": level, "slice": index, "gate": gate} for (level, index), gate in gates]
        return result

    def review(self, found: Segmentation, result: Result) -> list[str]:
        """Set the case's `uncertainty` and its row of `checks`, and return the faults that have no degrees."""
        absent = [name for name in self.task.labels if not result.row[f"volume_ml_{name}"]]
        signs = self.signs(found)
        if found.uncertainty is not None:
            doubt, size = found.uncertainty.sum(dtype=float) / 255, np.count_nonzero(found.mask)
            result.row["uncertainty"] = 1.0 if absent else doubt / (doubt + size)
        result.tables["checks"] = [signs]
        return [f"no {name.replace('_', ' ')} found" for name in absent]

    def signs(self, found: Segmentation) -> Signs:
        """What `checks` judge. A mask that was given has no doubt of a model."""
        signs = {} if found.entropy_per_voxel is None else {"entropy": found.entropy_per_voxel}
        if found.disagreement is not None and found.mask.any():
            signs["disagreement"] = float(found.disagreement.mean())
        return signs

    def judge(self, signs: Mapping[str, float]) -> Verdict:
        return judge(signs, self.checks, self.thresholds)

    def calibrate(self, tables: Tables) -> None:
        """Sets the checks' limits, and judges the cases again by them."""
        if "checks" not in tables:
            return
        cases, signs = tables["cases"], tables["checks"].set_index("id")
        self.thresholds = limits_from(signs.loc[sound_cases(cases)], self.checks)
        reasons, verdicts = {check.reason for check in self.checks.values()}, []
        for row in cases.to_dict("records"):
            faults = [warning for warning in Verdict.of_row(row).warnings if warning not in reasons]
            verdicts.append((Verdict.of_faults(faults) | self.judge(signs.loc[row["id"]].to_dict())).cells())
        cases[list(verdicts[0])] = pd.DataFrame(verdicts, cases.index)

    def _view_warnings(self, found: Segmentation) -> list[str]:
        views, view = (self.task.trained_on or {}).get("views"), found.facts.view
        if not views or view in views or not self.task.names_views or found.foreground is None:
            return []
        return [f"this stack is {view}, but the model was trained on {' and '.join(views)} ones"]

    def preview(self, result: Result) -> Preview:
        found = result.segmentation
        assert found is not None
        images = {
            name: found.inputs[name] for name, kind in self.task.inputs.items() if kind not in self.task.mask_inputs
        }
        return segmentation_preview(found.stack, images, found.mask, found.uncertainty, found.truth, found.marks)

    def score(self, case: Case, result: Result) -> None:
        found = result.segmentation
        assert found is not None
        grid, found.truth = found.scan.grid, self.pipeline.loader.label_on(found.scan, case.label)
        counted = found.truth != IGNORED
        mask, truth = found.mask * counted, found.truth * counted
        scores = self.metrics(mask, truth, grid.spacing.tolist())
        mean_dice = np.mean([scores[f"dice_{name}"] for name in self.task.labels])
        result.row = {"mean_dice": mean_dice, **result.row, **scores, **self.volumes(truth, grid.voxel_ml, "true_")}
        where = ... if counted.all() else counted
        result.tables["voxel_uncertainty"] = [
            {"measure": name, "counts": histogram(values[where], (mask != truth)[where])}
            for name, values in found.measures.items()
        ]

    def finish(self, tables: Tables) -> None:
        """Each case stands alone."""

    def summarise(self, tables: Tables) -> dict[str, Any]:
        return segmentation_summary(tables, list(self.task.labels), list(self.metrics.metrics))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"uncertainty": self.segmenter.measure}

    def observe(self, case: Case, sample: Mapping[str, Tensor]) -> float:
        truth = bare(sample["label"])[0].numpy()
        mask = likeliest(self.pipeline.probabilities(sample["image"])).cpu().numpy() * (truth != IGNORED)
        return float(np.mean([dice(mask == value, truth == value) for value in self.task.labels.values()]))
