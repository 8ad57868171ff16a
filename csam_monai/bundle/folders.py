"""A trained bundle on disk: finding it and its files."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from csam_monai.errors import CsamError, fault, suggest
from csam_monai.files import read_json, read_record

WEIGHTS, PROVENANCE, THRESHOLDS = (Path("models", name) for name in ("model.pt", "provenance.json", "thresholds.json"))
RECORD = "run.json"  # in a run, beside its bundle


def _is_bundle(folder: Path) -> bool:
    return (folder / "configs" / "inference.json").is_file()


def bundles_in(folder: Path) -> list[Path]:
    return [child for child in sorted(folder.glob("*")) if _is_bundle(child)]


def shipped_bundles() -> dict[str, Path]:
    """A wheel holds them inside the package; a checkout, beside it."""
    package = Path(__file__).resolve().parent.parent
    return {folder.name: folder for place in (package, package.parent) for folder in bundles_in(place / "bundles")}


def shipped_by_any_name() -> dict[str, Path]:
    shipped = shipped_bundles()
    short = {read_json(folder / "configs" / "metadata.json").get("short_name"): folder for folder in shipped.values()}
    return shipped | {name: folder for name, folder in short.items() if name}


@cache
def _unpacked(archive: Path, _modified: int) -> Path:
    """A folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="csam_")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as stored:
            stored.extractall(folder)
    except zipfile.BadZipFile as error:
        raise fault(archive, found=f"a damaged zip ({error})", expected="a bundle", remedy="Copy it again.") from None
    return Path(folder)


def find_bundle(where: str | Path) -> Path:
    """A bundle's folder, the run that holds it, an exported zip, or the name of a shipped one."""
    folder = Path(str(where)).expanduser().resolve()
    if folder.is_file() and folder.suffix.lower() == ".zip":
        folder = _unpacked(folder, folder.stat().st_mtime_ns)
    found = [folder] if _is_bundle(folder) else bundles_in(folder)
    if len(found) == 1:
        return found[0]
    shipped = shipped_by_any_name()
    if str(where) in shipped:
        return shipped[str(where)]
    if folds := sorted(folder.glob("fold_*")):
        raise CsamError(f"'{where}' is a cross-validation. Give {folds[0]}, and add --ensemble {where} for all folds.")
    raise CsamError(f"'{where}' is no bundle, run or bundle name. {suggest(where, shipped)}")


def untrained(bundle: Path) -> CsamError:
    return CsamError(
        f"{bundle} has no trained weights ({WEIGHTS}). Train them with\n"
        f"  csam train {bundle} DATA RUN\nor with `python -m monai.bundle run training`, and then use RUN."
    )


def weights_of(bundle: Path) -> Path:
    if not (bundle / WEIGHTS).is_file():
        raise untrained(bundle)
    return bundle / WEIGHTS


def provenance_of(bundle: Path) -> dict[str, Any]:
    return read_record(bundle / PROVENANCE) if (bundle / PROVENANCE).is_file() else {}


def members(bundle_root: str | Path, ensemble: str | Sequence[str] | None = None) -> list[Path]:
    """The bundle itself; or with `ensemble`, a cross-validation's folds or a list of runs."""
    if ensemble is None:
        return [Path(bundle_root)]
    if isinstance(ensemble, str | os.PathLike):
        folds = sorted(Path(ensemble).glob("fold_*"))
        if not folds or not (Path(ensemble) / "summary.json").is_file():
            expected = "the folder of a finished `csam crossval`, or a list of runs"
            raise fault(
                ensemble, found="no pooled results", expected=expected, remedy="Finish it, or correct --ensemble."
            )
        return [find_bundle(fold) for fold in folds]
    return [find_bundle(member) for member in ensemble]


def config_files(bundle: str | Path, name: str, overlays: str | Sequence[str] = ()) -> list[Path]:
    """One of a bundle's configs and its overlays, each a path or the name of a file beside it."""
    configs = find_bundle(bundle) / "configs"
    files = [configs / name]
    for overlay in [overlays] if isinstance(overlays, str) else overlays:
        found = [path for path in (Path(overlay), configs / overlay, configs / f"{overlay}.json") if path.is_file()]
        if not found:
            raise fault(overlay, found="no such overlay", expected=f"a file, or one in {configs}", remedy="Correct it.")
        files.append(found[0])
    return files
