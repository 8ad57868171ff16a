"""A run's data: checked, cached and described."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from csam_monai.data import Case, Split
from csam_monai.data.cache import CaseCache, remove_cache
from csam_monai.data.check import check_cases, describe
from csam_monai.data.datasets import CaseDataset
from csam_monai.data.find import identifier_faults, require_cases
from csam_monai.errors import CsamError, listing, raise_all
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.runtime import gather, rank, world_size
from csam_monai.training.samples import AuxiliaryData, Checked, Samples

log = logging.getLogger(__name__)


class TrainingData:
    """The cases of a run, on both sides of its split.

    Args:
        split: None where the two data sets were given as lists.
        settings: the config entries behind the preprocessing, by which the cache is named.
        cache_dir: keeps preprocessed cases between runs. The default lies in the run, and goes when it ends.
    """

    def __init__(
        self,
        *,
        train: CaseDataset,
        validation: CaseDataset,
        analysis: ScoredAnalysis,
        split: Split | None,
        settings: Mapping[str, Any],
        cache_dir: str | None = None,
        auxiliary: AuxiliaryData | None = None,
    ) -> None:
        self.analysis, self.task, self.split, self.augmentation = analysis, analysis.task, split, train.transform
        self.settings, self.cache_dir, self.auxiliary = settings, cache_dir, auxiliary
        # Together, since who a scan belongs to is told from all the paths.
        cases = CaseDataset([*train.data, *validation.data]).cases_for(self.task)
        self.train, self.validation = cases[: len(train)], cases[len(train) :]
        scored = {case.id for case in self.validation}
        self.untouched = [case for case in split.not_for_training if case.id not in scored] if split else []
        self.seen: Checked = []
        self.unseen: Checked = []

    def divide_as(self, train: Sequence[str], validation: Sequence[str]) -> None:
        """By the case ids of a stored split, which today's rules for patients might not give again."""
        cases, trained, scored = [*self.train, *self.validation, *self.untouched], set(train), set(validation)
        self.train, self.validation = ([case for case in cases if case.id in ids] for ids in (trained, scored))
        self.untouched = [case for case in cases if case.id not in trained | scored]

    def keep_patients_together(self) -> None:
        """Lists of cases, unlike a `Split`, may have been divided with no regard for patients."""
        trained = {case.patient for case in self.train}
        if moved := [case for case in self.validation if case.patient in trained]:
            log.info("Moved to training, beside their patients' other scans: %s", listing(case.id for case in moved))
            self.train += moved
            self.validation = [case for case in self.validation if case.patient not in trained]

    def _leave_out_twins(self) -> None:
        """A patient who is held out may be in the data set again, under another name."""
        images = {facts.fingerprint for _, facts in self.unseen}
        if twins := {case.patient for case, facts in self.seen if facts.fingerprint in images}:
            log.warning("Not trained on, since the same images are held out: %s", listing(sorted(twins)))
            self.seen = [(case, facts) for case, facts in self.seen if case.patient not in twins]
            self.train = [case for case, _ in self.seen]

    def _refuse_unusable(self) -> None:
        if not self.train:
            raise CsamError("No case is left for training. Add patients, or train on all of them with --fold all.")
        raise_all(identifier_faults("the training data", [*self.train, *self.validation]))
        self.analysis.check_training(self.train, self.validation)
        volumes = [facts.label_ml for _, facts in self.seen if facts.label_ml is not None]
        if volumes and not any(any(by_structure.values()) for by_structure in volumes):
            raise CsamError("Every training mask is empty, so there is nothing to learn. Check the labels.")

    def _share_the_preparation(self, cases: Sequence[Case]) -> None:
        for case in cases[rank() :: world_size()]:
            with suppress(CsamError):  # every rank's check names it next
                self.cache.prepare(case)
        gather(None)

    def prepare(self, run_folder: Path) -> None:
        cases = [*self.train, *self.validation, *self.untouched]
        require_cases(cases)
        folder = Path(self.cache_dir or run_folder / "cache")
        self.cache = CaseCache(folder, self.analysis.pipeline.preprocessing, self.settings)
        if world_size() > 1:
            self._share_the_preparation(cases)
        facts = check_cases(cases, self.task, self.cache.prepare)
        log.info("%s", describe(cases, facts, self.task))
        checked: Checked = list(zip(cases, facts, strict=True))
        self.seen, self.unseen = checked[: len(self.train)], checked[len(self.train) :]
        self._leave_out_twins()
        self._refuse_unusable()
        if self.auxiliary is not None:
            self.seen += self.auxiliary.prepare(self.seen, self.unseen, self.cache.prepare)
        self.samples = Samples(self.train, self.cache, self.augmentation, self.analysis.target, self.auxiliary)

    def discard_cache(self) -> None:
        if self.cache_dir is None and hasattr(self, "cache"):
            remove_cache(self.cache.folder)

    def contents(self) -> dict[str, dict[str, str]]:
        """What resuming compares."""
        parts = {"training": self.seen, "held-out": self.unseen}
        return {part: {case.id: facts.content for case, facts in checked} for part, checked in parts.items()}

    def trained_on(self, before: Mapping[str, Any] | None) -> dict[str, Any]:
        """The `Task.trained_on` of the new weights. Fine-tuning widens what the old ones had."""
        facts, before = [facts for _, facts in self.seen], before or {}
        spacings = np.array([one.spacing for one in facts]).round(3)
        record: dict[str, Any] = {"views": sorted({one.view for one in facts} | set(before.get("views", ())))}
        for key, values in (("pixel_mm", spacings[:, :2].ravel()), ("slice_mm", spacings[:, 2])):
            both = [*values.tolist(), *before.get(key, ())]
            record[key] = [min(both), max(both)]
        return record | self.analysis.learnt_from(self.train)

    def split_record(self) -> dict[str, Any]:
        groups = self.split.groups if self.split else {"fold_0": sorted({case.patient for case in self.validation})}
        return {
            **groups,
            "train": [case.id for case in self.train],
            "validation": [case.id for case in self.validation],
        }
