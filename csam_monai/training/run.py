"""A run's folder: its record, its resume state and its bundle."""

from __future__ import annotations

import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from csam_monai import __version__
from csam_monai.bundle.config import Config
from csam_monai.bundle.entries import differences, is_per_use, needed_by
from csam_monai.bundle.folders import PROVENANCE, RECORD, THRESHOLDS, WEIGHTS, provenance_of
from csam_monai.bundle.recipe import overlay_names
from csam_monai.bundle.writing import portable, write_configs
from csam_monai.data.datasets import CaseDataset
from csam_monai.errors import CsamError, listing
from csam_monai.evaluation.scorer import Scorer
from csam_monai.files import (
    FORMAT_VERSION,
    PARTIAL,
    check_format,
    claim,
    plain,
    read_json,
    read_record,
    refuse_to_overwrite,
    required_path,
    write_json,
    write_record,
)
from csam_monai.io.weights import load_tensors, save_tensors, save_weights
from csam_monai.reports import write_model_card
from csam_monai.runtime import from_first_rank, gather, rank, world_size
from csam_monai.training import format_1
from csam_monai.training.data import TrainingData
from csam_monai.training.start import Start

log = logging.getLogger(__name__)
STATE, SPLIT, BEFORE = "resume.pt", "split.json", "before"
SCORES = ("mean_dice", "auc")


class Run:
    """Everything that training writes. Only the first rank writes."""

    def __init__(self, config: Config, data: TrainingData, start: Start, output_dir: str | None, resume: bool) -> None:
        self.source, self.entries, self.overlays = config.root, config.snapshot(), overlay_names(config)
        self.data, self.start, self.output_dir, self.resume = data, start, output_dir, resume
        self.saved: dict[str, Any] | None = None  # the record of an earlier start

    @property
    def folder(self) -> Path:
        return required_path("output_dir", self.output_dir)

    @property
    def bundle(self) -> Path:
        return self.folder / self.data.task.name

    @property
    def finished(self) -> bool:
        return bool(self.saved and self.saved["finished"])

    def _read(self, name: str) -> dict[str, Any] | None:
        path = self.folder / name
        return from_first_rank(read_record(path) if rank() == 0 and path.is_file() else None)

    def _make_room(self) -> None:
        if not (self.resume and (self.folder / RECORD).is_file()):
            names = [*self.data.analysis.file_names, STATE, SPLIT, BEFORE, "train.log", self.bundle.name]
            remedy = "Continue that run with --resume True, or choose another --output_dir."
            refuse_to_overwrite(self.folder, names, remedy)
        for leftover in self.folder.rglob(f".*{PARTIAL}"):
            leftover.unlink()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Claim the folder and prepare the data. Nothing is left behind if either is refused."""
        with ExitStack() as stack:
            if rank() == 0:
                stack.enter_context(claim(self.folder))
                self._make_room()
            try:
                self.saved = self._read(RECORD)
                self.data.keep_patients_together()
                if self._is_of_format_1() and (split := self._read(SPLIT)):
                    self.data.divide_as(split["train"], split["validation"])
                self.data.prepare(self.folder)
                yield
            finally:
                if not (self.folder / RECORD).is_file() or self.finished:
                    self.data.discard_cache()

    def _is_of_format_1(self) -> bool:
        return self.saved is not None and 1 in (self.saved["format_version"], self.saved.get("began_in_format"))

    def _new_record(self) -> dict[str, Any]:
        settings = needed_by(portable(self.entries), ["train", "validate"])
        libraries = {name: version(name) for name in ("torch", "monai", "numpy")}
        record = {
            "finished": False,
            "settings": settings | {"processes": world_size(), "series": self.data.task.series},
            "overlays": self.overlays,
            "options": {key: value for key, value in self.entries.items() if is_per_use(key) and key != "bundle_root"},
            "versions": {"csam_monai": __version__, "python": platform.python_version(), **libraries},
            "data": self.data.contents(),
        }
        if self._is_of_format_1():  # it has no record of its overlays
            record = {key: value for key, value in record.items() if key != "overlays"} | {"began_in_format": 1}
        return plain(record)

    def _changed_cases(self, saved: dict[str, Any]) -> list[str]:
        before, now = ({**record["data"]["training"], **record["data"]["held-out"]} for record in (saved, self.record))
        if saved["format_version"] == 1:
            for case, _ in (*self.data.seen, *self.data.unseen):
                if before.get(case.id) in set(format_1.contents_of(case, self.data.task)):
                    before[case.id] = now[case.id]
            # The second reading of a held-out scan was in neither part.
            now = {name: content for name, content in now.items() if name in before or name not in self._twins()}
        moved = set(saved["data"]["training"]) ^ set(self.record["data"]["training"])
        return [name for name in {**before, **now} if before.get(name) != now.get(name) or name in moved]

    def _twins(self) -> set[str]:
        scored = {facts.fingerprint for case, facts in self.data.unseen if case in self.data.validation}
        patients = {case.patient for case, facts in self.data.unseen if facts.fingerprint in scored}
        return {case.id for case in self.data.untouched if case.patient in patients}

    def _require_unchanged(self, saved: dict[str, Any]) -> None:
        def fixed(record: dict[str, Any]) -> dict[str, Any]:
            settings = record["settings"]
            # Format 1 spelt its settings otherwise; the stored config, which this run has adopted, stands for them.
            compared = (
                {key: settings[key] for key in ("processes", "series")} if saved["format_version"] == 1 else settings
            )
            return compared | {"finetune": bool(record["options"].get("finetune"))}

        changed = differences(fixed(saved), fixed(self.record))
        if cases := self._changed_cases(saved):
            changed.append(f"the data changed ({listing(cases)})")
        if changed:
            remedy = "Restore that, or choose another --output_dir."
            raise CsamError(f"Cannot resume {self.folder}: {'; '.join(changed)}. {remedy}")

    def begin(self, network: nn.Module, epochs: int, steps: int) -> dict[str, Any] | None:
        """Give the network its starting weights and write the run's first files. Returns any state to resume."""
        self.record = self._new_record()
        if self.saved:
            self._require_unchanged(self.saved)
        if self.finished:
            return None
        path = self.folder / STATE
        state = from_first_rank(check_format(path, load_tensors(path)) if rank() == 0 and path.is_file() else None)
        # Once training has begun, the weights that it started from may have changed or gone.
        own = from_first_rank(provenance_of(self.bundle) if state else {})
        is_whole_model = state is None and self.start.load_into(network)
        parent = own or self.start.parent()
        self.data.task.trained_on = self.data.trained_on(parent.get("trained_on"))
        self.provenance = {
            "variant": self._variant(network),
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "epochs": epochs,
            "steps": steps,
            "training_cases": len(self.data.train),
            "fine_tuned": bool(self.start.finetune),
            "parent_unknown": parent.get("parent_unknown", False),
            "trained_on": self.data.task.trained_on,
            # Hashes of voxels, by which an evaluation recognises the scans that these weights have seen.
            "fingerprints": sorted(
                {*(facts.fingerprint for _, facts in self.data.seen), *parent.get("fingerprints", ())}
            ),
        } | {key: own[key] for key in {"before"} & set(own)}
        if rank() == 0:
            write_record(self.folder / RECORD, self.record)
            write_record(self.folder / SPLIT, self.data.split_record())
            write_configs(self.bundle, self.source, self.entries, self.data.task.trained_on)
        if is_whole_model and self.data.validation:
            log.info("Before fine-tuning:")
            summary = self._score(self.folder / BEFORE, parent)
            self.provenance["before"] = {key: summary[key] for key in SCORES if key in summary}
        if rank() == 0:
            write_record(self.bundle / PROVENANCE, self.provenance | {"epochs_done": state["epoch"] if state else 0})
            write_model_card(self.bundle, self.source, self.provenance, None, self.data.analysis.view)
        gather(None)
        return state

    def _variant(self, network: nn.Module) -> str:
        if "backbone" not in self.entries["network_def"]:
            return type(network).__name__
        attention = f" + {self.entries['attention']}" if hasattr(network, "skip_attention") else ""
        return f"{self.entries['backbone']}{attention}"

    def save(self, network: nn.Module, state: dict[str, Any]) -> None:
        self.provenance |= {"epochs_done": state["epoch"], "training_seconds": round(state["seconds"], 1)}
        if rank() == 0:
            save_tensors(self.folder / STATE, {"format_version": FORMAT_VERSION, **state})
            save_weights(self.bundle / WEIGHTS, network)
            write_record(self.bundle / PROVENANCE, self.provenance)

    def _score(self, folder: Path, provenance: dict[str, Any]) -> dict[str, Any]:
        known = {key: value for key, value in provenance.items() if key != "before" or provenance is self.provenance}
        return Scorer(CaseDataset(self.data.validation), self.data.analysis).save(folder, known, calibrating=True)

    def finish(self) -> None:
        self.provenance["epochs"] = self.provenance["epochs_done"]  # a handler may have stopped it early
        summary = self._score(self.folder, self.provenance) if self.data.validation else None
        if rank() > 0:
            return
        if summary is not None:
            if self.data.analysis.thresholds:
                write_record(self.bundle / THRESHOLDS, self.data.analysis.thresholds)
            path = self.bundle / "configs" / "metadata.json"
            scores = {key: summary[key] for key in SCORES if summary.get(key) is not None}
            write_json(path, read_json(path) | {"eval_metrics": scores})
        write_record(self.bundle / PROVENANCE, self.provenance)
        write_model_card(self.bundle, self.source, self.provenance, summary, self.data.analysis.view)
        self.saved = self.record | {"finished": True}
        write_record(self.folder / RECORD, self.saved)
        log.info("The trained bundle: %s", self.bundle)
