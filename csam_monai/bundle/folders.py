"""A trained bundle on disk: finding it and its files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from csam_monai.errors import CsamError, fault, suggest
from csam_monai.files import read_record

WEIGHTS, PROVENANCE, THRESHOLDS = (Path("models", name) for name in ("model.pt", "provenance.json", "thresholds.json"))


def _is_bundle(folder: Path) -> bool:
    return (folder / "configs" / "inference.json").is_file()


def shipped_bundles() -> dict[str, Path]:
    """A wheel holds them inside the package; a checkout, beside it."""
    package = Path(__file__).resolve().parent.parent
    folders = [*package.glob("bundles/*"), *package.parent.glob("bundles/*")]
    return {folder.name: folder for folder in sorted(folders) if _is_bundle(folder)}


def find_bundle(where: str | Path) -> Path:
    """A bundle's folder, the run that holds it, or the name of a shipped one."""
    folder = Path(str(where)).expanduser().resolve()
    found = [folder] if _is_bundle(folder) else [child for child in folder.glob("*") if _is_bundle(child)]
    if len(found) == 1:
        return found[0]
    if str(where) in shipped_bundles():
        return shipped_bundles()[str(where)]
    raise CsamError(f"'{where}' is no bundle, run or bundle name. {suggest(where, shipped_bundles())}")


def untrained(bundle: Path) -> CsamError:
    return CsamError(
        f"{bundle} has no trained weights ({WEIGHTS}). Train them with\n"
        f"  python -m monai.bundle run training --config_file {bundle / 'configs' / 'train.json'} "
        f"--dataset_dir DATA --output_dir RUN\nand then use the configs in RUN/{bundle.name}/configs."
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
