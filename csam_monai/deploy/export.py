"""A bundle in the model zoo's form, carrying the code that it needs."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from csam_monai.bundle.config import written_out
from csam_monai.bundle.entries import CONFIGS, Entries, without_use
from csam_monai.bundle.folders import PROVENANCE, THRESHOLDS, WEIGHTS, find_bundle, weights_of
from csam_monai.bundle.runner import build
from csam_monai.bundle.writing import COPIED, copy_code
from csam_monai.deploy.copying import new_folder
from csam_monai.deploy.graphs import save_graph
from csam_monai.errors import fault
from csam_monai.files import read_json, refuse_to_overwrite, write_config, write_file

log = logging.getLogger(__name__)
ZOO_FILE_LIMIT = 25 * 2**20
ABSOLUTE_PATH = re.compile(r"""["'\s(=`](~/|/[\w.-]+/|[A-Za-z]:\\)[^"'\s]*""")
# MONAI puts a bundle on the import path only after `initialize`, and its other verbs never do.
FIND_CODE = (
    "$[sys.path.insert(1, str(pathlib.Path(monai.utils.ensure_tuple(caller.frame.f_locals['config_file'])[0])"
    ".resolve().parent.parent)) for caller in inspect.stack(0) if caller.frame.f_locals.get('config_file')]"
)


def _self_contained(source: Path, name: str) -> Entries:
    # The zoo's tools build the network without saying where the bundle lies, so nothing is left to train.json.
    config = without_use(written_out(read_json(source / "configs" / name), source))
    if "bundle_code" not in config:
        for key in ("task", "network_def"):
            config[key] = {"_requires_": "@bundle_code", **config[key]}
        config["imports"] = [*config.get("imports", ()), "$import inspect", "$import pathlib", "$import sys"]
        config |= {"bundle_code": FIND_CODE, "initialize": ["$@bundle_code", *config["initialize"]]}
    return config


def export_bundle(bundle: str | Path, output_dir: Path, formats: Sequence[str] = ()) -> tuple[Path, Path]:
    """Files are taken by name, so nothing else that lies in the bundle's folder can leak."""
    source = find_bundle(bundle)
    weights_of(source)
    task, network = build([source / "configs" / "inference.json"], ["task", "network"], device="cpu")
    folder, archive = output_dir / task.name, output_dir / f"{task.name}.zip"
    refuse_to_overwrite(output_dir, [folder.name, archive.name])
    with new_folder(folder) as draft:
        for name in (*COPIED, "docs/README.md", "configs/metadata.json", WEIGHTS, PROVENANCE, THRESHOLDS):
            if (source / name).is_file():
                write_file(draft / name, (source / name).read_bytes())
        for name in CONFIGS:
            write_config(draft / "configs" / name, _self_contained(source, name))
        for text in (*draft.glob("configs/*"), *draft.glob("docs/*")):
            if found := ABSOLUTE_PATH.search(text.read_text("utf-8")):
                where = source / text.relative_to(draft)
                raise fault(
                    where,
                    found=f"the local path {found[0][1:]}",
                    expected="none in a shared bundle",
                    remedy="Remove it.",
                )
        copy_code(draft)
        height, width, _ = read_json(draft / "configs" / "metadata.json")["network_data_format"]["inputs"]["image"][
            "spatial_shape"
        ]
        for ending in formats:
            save_graph(network, (task.in_channels, height, width), draft / "models" / f"model.{ending}")
        for large in (path.name for path in draft.glob("models/*") if path.stat().st_size > ZOO_FILE_LIMIT):
            log.warning("%s is over the zoo's 25 MB: to submit it, host it and list it in large_files.yml.", large)
        Path(shutil.make_archive(str(draft), "zip", draft.parent, draft.name)).rename(archive)
    return folder, archive
