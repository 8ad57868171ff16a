"""Heart function, from a whole cine or from a patient's ED and ES cases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.data import Case
from csam_monai.data.given_masks import masks_for
from csam_monai.errors import fault, listing
from csam_monai.evaluation.checks import Signs, Verdict, limits_from, sound_cases
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.inference.analysis import Result
from csam_monai.inference.frames import Frames, joined
from csam_monai.inference.results import Tables
from csam_monai.inference.segmentation import Segmentation
from csam_monai.inferers.lanes import in_lanes
from csam_monai.io import Scan, Source
from csam_monai.io.masks import IGNORED
from csam_monai.tasks.heart.agreement import agreement_summary
from csam_monai.tasks.heart.anatomy import OF_THE_CYCLE, OF_THE_MASK, anatomy_signs
from csam_monai.tasks.heart.cycle import Cycle, frames_without_signal
from csam_monai.tasks.heart.measures import BODY, Function
from csam_monai.tasks.heart.patients import NOTES, add_patients, visits_in
from csam_monai.tasks.heart.profile import Profile, heart_labels, interruption, uncovered
from csam_monai.tasks.heart.report import VIEW
from csam_monai.tasks.heart.second_look import second_look


class HeartAnalysis(SegmentationAnalysis):
    """Adds volumes over the cycle, ejection fractions and mass, and the checks that anatomy and physics allow."""

    view = VIEW
    tables = {**SegmentationAnalysis.tables, "patients": ()}  # noqa: RUF012
    checks = {**SegmentationAnalysis.checks, **OF_THE_MASK, **OF_THE_CYCLE}  # noqa: RUF012

    @cached_property
    def structures(self) -> dict[str, int]:
        return heart_labels(self.task.labels)

    def predict(self, case: Case, mask: Source | None = None) -> Result:
        inputs, name = case.unlabelled_data(), self.task.first_input
        scan = self.pipeline.loader.read(name, inputs[name]) if name in inputs else None
        note: dict[str, Any] = {"columns": dict(case.columns)}
        if scan is not None and scan.array.ndim == 4:
            result = self._cine(case, scan, mask)
        else:
            found = self.segment(inputs if scan is None else {**inputs, name: scan}, mask)
            result, source = self.measure(case, found), next(iter(case.inputs.values()))
            note["profile"] = asdict(self._profile(found))
            note["series_file"] = "" if source.index is None else str(source.path)
        assert result.segmentation is not None
        known = {**result.segmentation.scan.facts, **case.body}
        note["body"] = {measure: known[measure] for measure in BODY if measure in known}
        result.tables[NOTES] = [{"note": note}]
        return result

    def segment(self, inputs: Mapping[str, Any], mask: Source | None = None) -> Segmentation:
        if mask is not None:
            return super().segment(inputs, mask)
        data = self.pipeline.prepare(inputs)
        return second_look(self.segmenter, data, self.segmenter.from_prepared(data))[0]

    def _profile(self, found: Segmentation) -> Profile:
        """A person may have drawn through a dark slice, so those count only against the network."""
        stack = found.stack
        image = None if found.foreground is None else stack.from_stored(found.scan.array)
        profile = Profile.of(stack.from_stored(found.mask), stack.grid, self.structures, image)
        return replace(profile, doubt=found.entropy_per_voxel or 0.0)

    def signs(self, found: Segmentation) -> Signs:
        stack = found.stack
        return super().signs(found) | anatomy_signs(stack.from_stored(found.mask), stack.grid, self.structures)

    def review(self, found: Segmentation, result: Result) -> list[str]:
        profile = self._profile(found)
        return [*super().review(found, result), *filter(None, [interruption(profile) or uncovered(profile)])]

    def _judge_function(self, function: Function) -> Verdict:
        return Verdict.of_faults(function.refusals) | self.judge(function.signs)

    def _frame_inputs(self, case: Case, scan: Scan, frames: Sequence[int]) -> dict[int, dict[str, Any]]:
        return {frame: {**case.unlabelled_data(), self.task.first_input: scan.volume(frame)} for frame in frames}

    def _segmented_frames(self, case: Case, scan: Scan, usable: Sequence[int]) -> tuple[dict[int, Segmentation], Cycle]:
        """The mirrored passes go to the frames at the curve's two extremes, until those are settled."""
        prepared = in_lanes(self.pipeline.prepare, self._frame_inputs(case, scan, usable).values())
        data = dict(zip(usable, prepared, strict=True))
        frames = Frames(self.segmenter, data)
        _, adjusted = second_look(self.segmenter, data[usable[0]], frames.found[usable[0]])
        if adjusted:
            frames = Frames(self.segmenter, {frame: adjusted(own) for frame, own in data.items()})
        profiles: dict[int, Profile] = {}
        changed, contenders = list(usable), 2
        while changed:
            profiles |= {frame: self._profile(frames.found[frame]) for frame in changed}
            cycle = Cycle(profiles, scan.array.shape[3])
            ranked = cycle.ranked()
            changed, contenders = frames.refine([*ranked[:contenders], *ranked[-contenders:], *cycle.failed()]), 1
        return frames.found, cycle

    def _drawn_frames(
        self, case: Case, scan: Scan, usable: Sequence[int], mask: Source
    ) -> tuple[dict[int, Segmentation], Cycle]:
        labels, count = self.given_mask(scan, mask), scan.array.shape[3]
        if labels.ndim == 3:
            remedy = "Save the mask with all the frames; those that were not drawn may stay empty."
            raise fault(mask, found="one volume", expected=f"the cine's {count} frames", remedy=remedy)
        drawn = [frame for frame in usable if labels[..., frame].any()] or usable[:1]
        found = {
            frame: self.segmenter.with_mask(self.pipeline.preprocessing.load(inputs), labels[..., frame])
            for frame, inputs in self._frame_inputs(case, scan, drawn).items()
        }
        return found, Cycle({frame: self._profile(one) for frame, one in found.items()}, count)

    def _cine(self, case: Case, scan: Scan, mask: Source | None) -> Result:
        count, faults = scan.array.shape[3], frames_without_signal(scan.array)
        usable = [frame for frame in range(count) if frame not in faults]
        if mask is None:
            found, cycle = self._segmented_frames(case, scan, usable)
        else:
            found, cycle = self._drawn_frames(case, scan, usable, mask)
        if self.structures:
            faults |= dict.fromkeys(cycle.failed(), "left out as wrongly segmented")
        marks, function = cycle.function(all_frames_tried=len(found) == len(usable)) if self.structures else ({}, None)
        result = self._of_key_frames(case, [found[frame] for frame in marks.values() or [min(found)]])
        result.row |= {"frames": count} | {f"{phase.lower()}_frame": frame for phase, frame in marks.items()}

        verdict = Verdict.of_row(result.row)
        others = [
            (frame, text) for frame in found for text in found[frame].facts.warnings if text not in verdict.warnings
        ]
        verdict = Verdict.of_faults(_by_frame([*faults.items(), *others])) | verdict
        if function is not None:
            result.row |= function.values
            result.tables["checks"][0] |= function.signs
            verdict = self._judge_function(function) | verdict
        result.row |= verdict.cells()
        result.tables["volume_curves"] = [
            {"frame": frame, **(self.volumes(found[frame].mask, scan.grid.voxel_ml) if frame in found else {})}
            for frame in range(count)
        ]
        return replace(result, segmentation=joined(scan, found, self.task.first_input, marks))

    def _of_key_frames(self, case: Case, frames: Sequence[Segmentation]) -> Result:
        """The first one's measures, with the worst of the doubts about any of them."""
        results = [self.measure(case, frame) for frame in frames]
        row = results[0].row | reduce(or_, (Verdict.of_row(one.row) for one in results)).cells()
        if "uncertainty" in row:
            row["uncertainty"] = max(one.row["uncertainty"] for one in results)
        worst = pd.DataFrame([one.tables["checks"][0] for one in results]).max()
        return Result(row, results[0].tables | {"checks": [{str(name): sign for name, sign in worst.items()}]})

    def given_masks(self, cases: Sequence[Case], folder: Path) -> dict[str, Source]:
        """The labelled frames of a cine may also share one 4D mask, named as the cine is."""
        masks = super().given_masks(cases, folder)
        frames: dict[str, dict[str, int]] = defaultdict(dict)
        cines = {}
        for case in cases:
            if case.label and case.label.index is not None and (name := case.id.rpartition("_frame")[0]):
                cines[name], frames[name][case.id] = replace(case, id=name), case.label.index
        for name, shared in masks_for(list(cines.values()), folder).items() if cines else ():
            for identifier, index in frames[name].items():
                if masks.get(identifier, shared).path == shared.path:
                    masks[identifier] = replace(shared, index=index)
        return masks

    def score(self, case: Case, result: Result) -> None:
        super().score(case, result)
        found = result.segmentation
        assert found is not None and found.truth is not None
        if not np.any(found.truth == IGNORED):  # a part that nobody drew leaves the volumes unknown
            experts = Profile.of(found.stack.from_stored(found.truth), found.stack.grid, self.structures)
            result.tables[NOTES][0]["note"]["true_profile"] = asdict(experts)

    def calibrate(self, tables: Tables) -> None:
        super().calibrate(tables)
        sound = set(sound_cases(tables["cases"]))
        visits = [visit for visit in visits_in(tables) if all(case.row["id"] in sound for case in visit.cases)]
        self.thresholds |= limits_from(pd.DataFrame([visit.function.signs for visit in visits]), OF_THE_CYCLE)

    def finish(self, tables: Tables) -> None:
        if self.structures:
            add_patients(tables, self._judge_function)
        tables.pop(NOTES, None)

    def summarise(self, tables: Tables) -> dict[str, Any]:
        function = agreement_summary(tables.get("patients", pd.DataFrame()))
        return super().summarise(tables) | ({"heart_function": function} if function else {})


def _by_frame(faults: Sequence[tuple[int, str]]) -> list[str]:
    frames = defaultdict(list)
    for frame, text in sorted(faults):
        frames[text].append(frame)
    return [f"frame{'s' * (len(own) > 1)} {listing(own)}: {text}" for text, own in frames.items()]
