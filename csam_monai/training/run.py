"""A run's folder: its record, its resume state and its bundle."""

from __future__ import annotations

import logging
import platform
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from csam_monai import __version__
from csam_monai.bundle.folders import PROVENANCE, THRESHOLDS, WEIGHTS, provenance_of
from csam_monai.bundle.runner import PER_USE, needed_by, settings
from csam_monai.bundle.writing import portable, write_configs
from csam_monai.errors import CsamError, listing
from csam_monai.evaluation.evaluator import Scorer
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
    write_file,
    write_json,
    write_record,
)
from csam_monai.inference.results import RESULT_NAMES
from csam_monai.io.read import digest
from csam_monai.io.weights import load_tensors, save_tensors, save_weights
from csam_monai.runtime import gather, rank, world_size
from csam_monai.training.data import TrainingData
from csam_monai.training.start import finetune_weights, load_fitting

log = logging.getLogger(__name__)
RECORD, STATE = "run.json", "resume.pt"


def flattened(value: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {prefix: value}
    return {
        name: leaf
        for key, item in value.items()
        for name, leaf in flattened(item, f"{prefix}#{key}" if prefix else key).items()
    }


def differences(saved: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    before, after = flattened(saved["settings"]), flattened(now["settings"])
    found = [
        f"{key} was {before.get(key)} and is now {after.get(key)}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
    for part, cases in now["data"].items():
        if changed := [
            name for name in {**saved["data"][part], **cases} if saved["data"][part].get(name) != cases.get(name)
        ]:
            found.append(f"the {part} data changed ({listing(changed)})")
    return found


class Run:
    """
    Args:
        card: writes the bundle's model card from (bundle, its source, provenance, validation summary).
        finetune: see `finetune_weights`.
        pretrained, pretrained_file: the classifier's start, unless it is fine-tuned.
    """

    def __init__(
        self,
        *,
        output_dir: str | None,
        bundle_root: str,
        data: TrainingData,
        card: Callable[..., None],
        resume: bool = False,
        finetune: str | bool | None = None,
        pretrained: bool = False,
        pretrained_file: str | None = None,
    ) -> None:
        self.source, self.data, self.card, self.resume = Path(bundle_root), data, card, resume
        self.pretrained, self.pretrained_file = pretrained, pretrained_file
        self.config = settings()
        self.saved: dict[str, Any] | None = None
        # MONAI Label names no output folder, and expects the bundle that it serves to get the new weights.
        self.updates_source = output_dir is None and "monailabel" in sys.modules
        if self.updates_source:
            runs = self.source.with_name(f"{self.source.name}_runs")
            output_dir = str(runs / f"{time.strftime('%Y%m%d-%H%M%S')}-{len(list(runs.glob('*')))}")
            finetune = finetune or any("load_path" in handler for handler in self.config["train"]["handlers"])
        self.output_dir = output_dir
        self.start = finetune_weights(finetune, bundle_root) if finetune else None

    @property
    def folder(self) -> Path:
        return required_path("output_dir", self.output_dir)

    @property
    def bundle(self) -> Path:
        return self.folder / self.data.task.name

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Claim the folder and prepare the data. Nothing is left behind if either is refused."""
        with ExitStack() as stack:
            if rank() == 0:
                stack.enter_context(claim(self.folder))
                if not (self.resume and (self.folder / RECORD).is_file()):
                    names = [*RESULT_NAMES, STATE, "split.json", "train.log", self.bundle.name]
                    refuse_to_overwrite(
                        self.folder, names, "Continue that run with --resume True, or choose another --output_dir."
                    )
                for leftover in self.folder.rglob(f".*{PARTIAL}"):
                    leftover.unlink()
            try:
                self.saved = gather(
                    read_record(self.folder / RECORD) if rank() == 0 and (self.folder / RECORD).is_file() else None
                )[0]
                if rank() == 0:  # first, so that the other ranks find its cache
                    self.data.prepare(self.folder)
                gather(None)
                if rank() > 0:
                    self.data.prepare(self.folder)
                yield
            finally:
                if not (self.folder / RECORD).is_file() or (self.saved or {}).get("finished"):
                    self.data.discard_cache()

    def begin(self, network: nn.Module, epochs: int) -> dict[str, Any] | None:
        """Give the network its starting weights and write the run's first files. Returns any state to resume."""
        compared = needed_by(portable(self.config), ["train", "validate"])
        compared |= {"processes": world_size(), "series": self.data.task.series}
        compared |= {
            key: path and digest(Path(path))
            for key, path in (("finetune", self.start), ("pretrained_file", self.pretrained_file))
        }
        self.record = plain({
            "finished": False,
            "settings": compared,
            "options": {key: self.config[key] for key in PER_USE if key in self.config and key != "bundle_root"},
            "versions": {"csam_monai": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("torch", "monai", "numpy")},
            "data": self.data.contents(),
        })  # fmt: skip
        if self.saved and (changed := differences(self.saved, self.record)):
            raise CsamError(
                f"Cannot resume {self.folder}: {'; '.join(changed)}. Restore that, or choose another --output_dir."
            )
        path = self.folder / STATE
        state = gather(check_format(path, load_tensors(path)) if rank() == 0 and path.is_file() else None)[0]
        if state is None and self.start is not None:
            load_fitting(network, self.start)
        elif state is None and (self.pretrained or self.pretrained_file):
            network.load_pretrained(self.pretrained_file)  # type: ignore[operator]

        parent = provenance_of(self.start.parent.parent) if self.start and self.start.name == WEIGHTS.name else {}
        self.data.task.trained_on = self.data.trained_on(parent.get("trained_on"))
        self.provenance = {
            "variant": self._variant(network),
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "epochs": epochs,
            "training_cases": len(self.data.train.cases),
            "fine_tuned": self.start is not None,
            "trained_on": self.data.task.trained_on,
            # Hashes of voxels, by which an evaluation recognises the scans that these weights have seen.
            "fingerprints": sorted(
                {facts.fingerprint for _, facts in self.data.seen} | set(parent.get("fingerprints", ()))
            ),
        }
        if rank() == 0 and not self.finished:
            write_record(self.folder / RECORD, self.record)
            write_record(self.folder / "split.json", self.data.split_record())
            write_configs(self.bundle, self.source, self.config, self.data.task)
            self.card(self.bundle, self.source, self.provenance, None)
        return state

    @property
    def finished(self) -> bool:
        return bool(self.saved and self.saved["finished"])

    def _variant(self, network: nn.Module) -> str:
        if self.data.task.classifies:
            return type(network).__name__
        return str(self.config.get("backbone")) + (
            f" + {self.config.get('attention')}" if hasattr(network, "skip_attention") else ""
        )

    def save(self, network: nn.Module, state: dict[str, Any]) -> None:
        self.provenance |= {"epochs_done": state["epoch"], "training_seconds": round(state["seconds"], 1)}
        if rank() == 0:
            save_tensors(self.folder / STATE, {"format_version": FORMAT_VERSION, **state})
            save_weights(self.bundle / WEIGHTS, network)
            write_record(self.bundle / PROVENANCE, self.provenance)

    def finish(self, scorer: Scorer) -> None:
        summary = scorer.save(self.folder, self.provenance) if scorer.cases else None
        if rank() > 0:
            return
        if summary is not None:
            if "thresholds" in summary:
                write_record(self.bundle / THRESHOLDS, summary["thresholds"])
            path = self.bundle / "configs" / "metadata.json"
            scores = {key: summary[key] for key in ("mean_dice", "auc") if summary.get(key) is not None}
            write_json(path, read_json(path) | {"eval_metrics": scores})
        self.card(self.bundle, self.source, self.provenance, summary)
        self.saved = self.record | {"finished": True}
        write_record(self.folder / RECORD, self.saved)
        if self.updates_source:
            files = sorted(
                (path for path in self.bundle.rglob("*") if path.is_file()), key=lambda path: path.name == WEIGHTS.name
            )
            for name in (path.relative_to(self.bundle) for path in files):
                if (self.source / name).is_file():
                    write_file(self.folder / "replaced" / name, (self.source / name).read_bytes())
                write_file(self.source / name, (self.bundle / name).read_bytes())
        log.info("The trained bundle: %s", self.bundle)
