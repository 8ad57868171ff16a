"""Starting a MONAI Label server, in Label's own environment, with this project's app."""

from __future__ import annotations

import json
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from csam_monai.bundle.folders import WEIGHTS, find_bundle
from csam_monai.deploy.copying import copy_bundle
from csam_monai.errors import CsamError, fault
from csam_monai.files import read_record, write_file, write_record
from csam_monai.io.read import digest

log = logging.getLogger(__name__)
HOST = "127.0.0.1"  # Label has no authentication


def _label_python(given: str | None) -> Path:
    if given is None and find_spec("monailabel"):
        return Path(sys.executable)
    python = Path(given) if given else Path(__file__).resolve().parents[2] / ".venv-label" / "bin" / "python"
    if not python.is_file():
        raise CsamError(
            f"MONAI Label's environment is missing ({python}). Build it with scripts/label-env, or give its --python."
        )
    return python.absolute()


def _prepare_app(source: Path, app: Path) -> Path:
    """Training changes the served bundle, so that is a copy. A restart goes on with the copy."""
    record = app / "source.json"
    origin = {"bundle": source.name, "content": [digest(source / part) for part in ("configs", WEIGHTS)]}
    if not record.is_file():
        if app.exists() and any(app.iterdir()):
            raise CsamError(f"{app} is not empty. Choose another --app_dir.")
        write_record(record, origin)
    if {key: read_record(record).get(key) for key in origin} != origin:
        raise fault(
            app,
            found="the app of another bundle or other weights",
            expected=str(source),
            remedy="Choose another --app_dir.",
        )
    served = app / "model" / source.name
    if not served.is_dir():
        copy_bundle(source, served.parent)
    write_file(app / "main.py", "from csam_monai.deploy.label.app import CsamApp  # noqa: F401\n")
    return served


def start_server(
    bundle: str, studies: Path, port: int, app_dir: Path | None, python: str | None, zonal_bundle: str | None
) -> None:
    """Replaces this process, so that Ctrl-C and kill reach the server."""
    if not studies.is_dir():
        raise fault(studies, found="no such folder", expected="a folder of scans", remedy="Correct STUDIES.")
    studies, interpreter = studies.resolve(), _label_python(python)
    app = (app_dir or studies.with_name(f"{studies.name}_app")).resolve()
    conf = {"bundle": _prepare_app(find_bundle(bundle), app)} | (
        {"zonal_bundle": find_bundle(zonal_bundle)} if zonal_bundle else {}
    )
    command = [interpreter, "-m", "csam_monai.deploy.label", "start_server", "--app", app, "--studies", studies]
    command += ["--host", HOST, "--port", port]
    command += [word for key, value in conf.items() for word in ("--conf", key, value)]
    settings = {
        "MONAI_LABEL_AUTO_UPDATE_SCORING": "false",
        "MONAI_LABEL_DATASTORE_FILE_EXT": json.dumps(["*.nii.gz", "*.nii", "*.nrrd", "*.mha"]),
    }
    log.info("Serving %s at http://%s:%s", conf["bundle"], HOST, port)
    os.execve(interpreter, [str(word) for word in command], settings | dict(os.environ))
