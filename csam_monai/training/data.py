"""A run's data: checked, cached and described."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose

from csam_monai.bundle.runner import needed_by, settings
from csam_monai.data import Case, Split
from csam_monai.data.cache import CaseCache, remove_cache
from csam_monai.data.check import check_cases, describe
from csam_monai.data.datasets import CaseDataset, Samples
from csam_monai.data.find import identifier_faults, require_cases
from csam_monai.data.task import QUESTIONS, Task
from csam_monai.errors import CsamError, listing, raise_all
from csam_monai.inference.pipeline import loader_of
from csam_monai.tasks.appendicitis.auxiliary import Checked, external_scans, slices_by_class

log = logging.getLogger(__name__)


class TrainingData:
    """
    Args:
        split: None where the two data sets were given as lists, as MONAI Label does.
        cache_dir: keeps preprocessed cases between runs. The default lies in the run, and goes when it ends.
        auxiliary_dir: more scans with slice labels. Those of the training cases are used in any case.
        auxiliary_slices: how many of each class join every scan. 0 uses none.
    """

    def __init__(
        self,
        *,
        train: CaseDataset,
        validation: CaseDataset,
        preprocessing: Compose,
        split: Split | None = None,
        cache_dir: str | None = None,
        auxiliary_dir: str | None = None,
        auxiliary_slices: int = 0,
    ) -> None:
        self.train, self.validation, self.preprocessing, self.split = train, validation, preprocessing, split
        self.cache_dir, self.auxiliary_dir, self.auxiliary_slices = cache_dir, auxiliary_dir, auxiliary_slices
        self.seen: Checked = []
        self.unseen: Checked = []
        self.task: Task = loader_of(preprocessing).task
        self.settings = needed_by(settings(), ["preprocessing"]) | {"series": self.task.series}

    def _keep_patients_together(self) -> None:
        """MONAI Label's stock app divides scans in order, with no regard for patients."""
        trained = {case.patient for case in self.train.cases}
        if moved := [case for case in self.validation.cases if case.patient in trained]:
            log.info("Moved to training, beside their patients' other scans: %s", listing(case.id for case in moved))
            self.train.cases += moved
            self.validation.cases[:] = [case for case in self.validation.cases if case.patient not in trained]

    def _leave_out_twins(self) -> None:
        """A patient who is held out may be in the data set again, under another name."""
        images = {facts.fingerprint for _, facts in self.unseen}
        if twins := {case.patient for case, facts in self.seen if facts.fingerprint in images}:
            log.warning("Not trained on, since the same images are held out: %s", listing(sorted(twins)))
            self.seen = [(case, facts) for case, facts in self.seen if case.patient not in twins]
            self.train.cases[:] = [case for case, _ in self.seen]

    def _refuse_unusable(self) -> None:
        train, validation = self.train.cases, self.validation.cases
        if not train:
            raise CsamError("No case is left for training. Add patients, or train on all of them with --fold all.")
        raise_all(identifier_faults("the training data", [*train, *validation]))
        if self.task.classifies and len({case.answers["appendicitis"] for case in train}) < 2:
            raise CsamError("The training cases are all of one class. Add scans with and without appendicitis.")
        if self.task.classifies and not validation:
            raise CsamError("The thresholds are fixed on validation cases, and there are none. Choose a --fold.")

    def prepare(self, run_folder: Path) -> None:
        require_cases([*self.train.cases, *self.validation.cases])
        self._keep_patients_together()
        self.cache = CaseCache(Path(self.cache_dir or run_folder / "cache"), self.preprocessing, self.settings)
        held_out = self.split.not_for_training if self.split else self.validation.cases
        cases = [*self.train.cases, *held_out]
        facts = check_cases(cases, self.task, self.cache.prepare)
        log.info("%s", describe(cases, facts, self.task))
        checked: Checked = list(zip(cases, facts, strict=True))
        self.seen, self.unseen = checked[: len(self.train.cases)], checked[len(self.train.cases) :]
        self._leave_out_twins()
        self._refuse_unusable()
        if not self.task.classifies and not any(any(f.label_ml.values()) for _, f in self.seen):
            raise CsamError("Every training mask is empty, so there is nothing to learn. Check the labels.")
        slices: Any = ()
        if self.auxiliary_slices:
            if self.auxiliary_dir:
                own = {f.fingerprint for _, f in self.seen if f.slice_labels is not None}
                external = external_scans(self.auxiliary_dir, self.task, self.unseen, self.cache.prepare)
                self.seen += [(case, f) for case, f in external if f.fingerprint not in own]
            slices = slices_by_class(self.seen)
        self.samples = Samples(self.train, self.cache, slices, self.auxiliary_slices)

    def discard_cache(self) -> None:
        if self.cache_dir is None and hasattr(self, "cache"):
            remove_cache(self.cache.folder)

    def contents(self) -> dict[str, dict[str, str]]:
        """What resuming compares."""
        return {
            part: {case.id: f.content for case, f in pairs}
            for part, pairs in (("training", self.seen), ("held-out", self.unseen))
        }

    def trained_on(self, before: dict[str, Any] | None) -> dict[str, Any]:
        """The `Task.trained_on` of the new weights. Fine-tuning widens what the old ones had."""
        facts, before = [f for _, f in self.seen], before or {}
        spacings = np.array([f.spacing for f in facts]).round(3)
        record: dict[str, Any] = {"views": sorted({f.view for f in facts} | set(before.get("views", ())))}
        for key, values in (("pixel_mm", spacings[:, :2].ravel()), ("slice_mm", spacings[:, 2])):
            both = [*values.tolist(), *before.get(key, ())]
            record[key] = [min(both), max(both)]
        if self.task.classifies:
            types = {case.answers.get("complicated") for case in self.train.cases if case.answers["appendicitis"]}
            record["questions"] = list(QUESTIONS[: 2 if types >= {0, 1} else 1])
        return record

    def split_record(self) -> dict[str, Any]:
        def ids(cases: list[Case]) -> list[str]:
            return [case.id for case in cases]

        groups = self.split.groups if self.split else {"fold_0": sorted({c.patient for c in self.validation.cases})}
        return {**groups, "train": ids(self.train.cases), "validation": ids(self.validation.cases)}
