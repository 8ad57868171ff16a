"""Which settings a training run gets, where they are not simply those of its config."""

from __future__ import annotations

import logging
from pathlib import Path

from csam_monai.bundle.config import Config
from csam_monai.bundle.entries import Entries, differences, is_per_use, needed_by
from csam_monai.bundle.folders import RECORD, bundles_in, find_bundle
from csam_monai.bundle.migration import migrate
from csam_monai.bundle.writing import portable
from csam_monai.errors import CsamError, listing
from csam_monai.files import plain, read_json, read_record

log = logging.getLogger(__name__)


def _continues_the_same_model(entries: Entries, root: Path) -> bool:
    start = entries["finetune"]
    if Path(str(start)).is_file() and Path(start).suffix != ".zip":
        return True
    parent = read_json((root if start is True else find_bundle(start)) / "configs" / "train.json")
    backbone = entries.get("backbone")
    options = [config.get("network_options", {}).get(backbone) for config in (parent, entries)]
    return options[0] == options[1] and all(parent.get(key) == entries.get(key) for key in ("labels", "inputs"))


def _is_resuming(entries: Entries) -> bool:
    return entries.get("resume") is True and Path(entries.get("output_dir") or "", RECORD).expanduser().is_file()


def finetuning_defaults(entries: Entries) -> Entries:
    defaults = entries.get("finetuning") or {}
    return {"epochs": None, **defaults} if "steps" in defaults else defaults


def adopt_finetuning_defaults(config: Config) -> None:
    """Weights that already do the task need a short and gentle recipe. A setting that the user gave stands."""
    entries = config.entries
    if "steps" in config.set_by_user() and "epochs" not in config.set_by_user():
        entries["epochs"] = None  # a run's own train.json may hold the epochs that it was given
    if entries.get("finetune") and not _is_resuming(entries) and _continues_the_same_model(entries, config.root):
        given = config.set_by_user()
        if "epochs" in given or "steps" in given:
            given |= {"epochs", "steps"}
        entries |= {key: value for key, value in finetuning_defaults(entries).items() if key not in given}


def adopt_settings_of_run(config: Config) -> None:
    """A run that resumes keeps the recipe that it began with. Only options that contradict it are refused."""
    entries = config.entries
    if not _is_resuming(entries):
        return
    folder = Path(entries["output_dir"]).expanduser()
    record, bundles = read_record(folder / RECORD), bundles_in(folder)
    if not bundles or not (bundles[0] / "configs" / "train.json").is_file():
        return  # it was stopped before its bundle was written, so nothing is trained yet
    stored, now = read_json(bundles[0] / "configs" / "train.json"), plain(portable(config.snapshot()))
    migrate(stored)
    # An overlay that came with the bundle may have changed with it, so only its name must agree.
    own_overlays = [file for file in config.overlays if file.resolve().parent != config.root / "configs"]
    given = {key for key in config.set_by_user(own_overlays) if key in now and not is_per_use(key)}
    changed = differences({key: stored.get(key) for key in given}, {key: now[key] for key in given})
    began_as = {"bundle": bundles[0].name, "overlays": record.get("overlays", overlay_names(config))}
    is_own_config = config.root == bundles[0].resolve()
    if not is_own_config:
        changed += differences(began_as, {"bundle": entries["task"]["name"], "overlays": overlay_names(config)})
    if changed:
        raise CsamError(f"Cannot resume {folder}: {'; '.join(changed)}. Restore that, or choose another --output_dir.")
    began = needed_by(stored, ["train"])
    if superseded := [key for key, value in needed_by(now, ["train"]).items() if began.get(key) != value]:
        log.info("%s keeps the settings that it began with, not this config's %s.", folder, listing(superseded, 12))
    use = {key: value for key, value in entries.items() if is_per_use(key) or key in ("_meta_", "initialize")}
    entries.clear()
    entries |= stored | use


def overlay_names(config: Config) -> list[str]:
    return [file.name for file in config.overlays if file.resolve().parent == config.root / "configs"]
