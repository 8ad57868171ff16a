"""Copying folders so that the copy is whole or absent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from csam_monai.files import PARTIAL, refuse_to_overwrite


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A path to fill, which becomes `folder` once the block ends without an error."""
    refuse_to_overwrite(folder.parent, [folder.name], "Choose another folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL, ".", folder.parent) as temporary:
        yield Path(temporary, folder.name)
        Path(temporary, folder.name).rename(folder)


def copy_bundle(bundle: Path, into: Path) -> Path:
    with new_folder(into / bundle.name) as copy:
        # Contents only: the copy must be editable even where the original is read-only.
        for file in (path for path in bundle.rglob("*") if path.is_file() and "__pycache__" not in path.parts):
            (copy / file.relative_to(bundle)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(bundle))
    return into / bundle.name
