"""Training under MONAI Label's own `monaibundle` app, which names no output folder and expects new weights in place."""

from __future__ import annotations

import time
from pathlib import Path

from csam_monai.bundle.config import Config
from csam_monai.bundle.folders import WEIGHTS
from csam_monai.bundle.recipe import finetuning_defaults
from csam_monai.files import write_file
from csam_monai.runtime import from_first_rank, rank

TRAINING_TASK = "monailabel.tasks.train.bundle"
CONFIG_FOR_TORCHRUN = "monailabel_train.json"


def new_run_beside(bundle: Path) -> Path:
    runs = bundle.with_name(f"{bundle.name}_runs")
    return runs / f"{time.strftime('%Y%m%d-%H%M%S')}-{len(list(runs.glob('*')))}"


def serve_new_weights(run: str | Path, bundle: str | Path) -> None:
    """Copy a run's bundle over the served one. What is replaced is kept in the run."""
    if rank() > 0:
        return
    (trained,) = (folder.parent.parent for folder in Path(run).glob(f"*/{WEIGHTS}"))
    files = [path.relative_to(trained) for path in trained.rglob("*") if path.is_file()]
    stale = [path.relative_to(bundle) for path in Path(bundle).glob("models/*.json")]
    for name in sorted({*files, *stale}, key=lambda name: name == WEIGHTS):  # last, since servers watch that file
        if (served := Path(bundle, name)).is_file():
            write_file(Path(run, "replaced", name), served.read_bytes())
        if name in files:
            write_file(served, (trained / name).read_bytes())
        else:
            served.unlink()


def adapt(config: Config) -> None:
    """A step of train.json's `initialize`. It does nothing unless that app is what runs the config."""
    entries = config.entries
    is_the_app = TRAINING_TASK in config.callers or CONFIG_FOR_TORCHRUN in (file.name for file in config.files)
    if entries["output_dir"] or not is_the_app:
        return
    handlers = entries["train"]["handlers"]
    # The app's CheckpointLoader would pass over weights that do not fit.
    entries["train"]["handlers"] = [handler for handler in handlers if "load_path" not in handler]
    if len(entries["train"]["handlers"]) < len(handlers):
        entries |= {"finetune": True} | finetuning_defaults(entries)
    entries["output_dir"] = str(from_first_rank(new_run_beside(config.root)))
    # It lists the patients' files, which a bundle must not. Every rank read it before joining the others.
    (config.root / "configs" / CONFIG_FOR_TORCHRUN).unlink(missing_ok=True)
    serving = {"_target_": f"{__name__}.serve_new_weights", "run": "@output_dir", "bundle": "@bundle_root"}
    entries["finalize"] = [serving]
    config.reparse()
