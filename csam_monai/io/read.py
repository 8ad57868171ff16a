"""Reading any supported source."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np

from csam_monai.errors import CsamError, fault
from csam_monai.io.dicom import dicom_files, read_dicom
from csam_monai.io.itk import read_itk
from csam_monai.io.nifti import read_nifti
from csam_monai.io.scan import Scan, Source

READERS = {".nii.gz": read_nifti, ".nii": read_nifti} | dict.fromkeys((".mha", ".mhd", ".nrrd", ".nhdr"), read_itk)


def ending(path: Path) -> str | None:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)


def stem(path: Path) -> str:
    suffix = ending(path) or (".dcm" if path.suffix.lower() == ".dcm" else "")
    return path.name[: len(path.name) - len(suffix)]


def _read(source: Source, kind: str, series: str | None) -> Scan:
    if source.scan is not None:
        return source.scan
    path = source.path
    if not path.exists():
        raise fault(path, found="no such file", expected="a scan", remedy="Correct the path.")
    if path.is_file() and (suffix := ending(path)):
        return READERS[suffix](path)
    files = dicom_files(path)
    if not files:
        raise fault(path, found="no scan", expected="NIfTI, MHA, NRRD or DICOM", remedy="Convert it to one of these.")
    return read_dicom(path, files, kind, source.study, source.series or series)


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Names the file that a library fails on."""
    try:
        yield
    except CsamError, MemoryError, ImportError:
        raise
    except Exception as error:  # the readers raise a dozen kinds for a damaged file
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        found = f"an unreadable, truncated or corrupt file ({reason})"
        raise fault(source, found=found, expected="a whole scan", remedy="Copy or export it again.") from None


def read_scan(source: Source | Path | str, kind: str = "mr", series: str | None = None) -> Scan:
    """`kind` (see `Task`) and `series` choose among a DICOM folder's series. The source's own series beats `series`."""
    source = source if isinstance(source, Source) else Source(Path(source))
    with reading(source):
        scan = _read(source, kind, series)
    return scan if source.index is None else scan.volume(source.index)


def may_be_4d(path: Path) -> bool:
    """False where the header alone rules it out."""
    try:
        return len(nib.load(path).shape) > 3  # type: ignore[attr-defined]
    except Exception:  # another format, or a fault that reading will name
        return True


def digest(path: Path) -> str:
    """Of the bytes of a file, of a detached header with its data file, or of everything in a folder."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    if ending(path) in (".mhd", ".nhdr") and path.is_file():
        named = re.findall(r"(?im)^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", path.read_text("latin-1"))
        files += [path.parent / name for name in named]
    total = hashlib.sha256()
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def digests_of(source: Source) -> list[str]:
    """One for each thing that `source` is read from: its image in memory, its files by structure, or its path."""
    if source.scan is not None:
        array, affine = source.scan.array, source.scan.grid.affine
        total = hashlib.sha256(repr((array.shape, array.dtype.str, affine.tolist())).encode())
        total.update(np.ascontiguousarray(array.T).data)
        return [total.hexdigest()]
    if source.parts:
        return [f"{name}:{digest(path)}" for name, path in sorted(source.parts.items())]
    return [digest(source.path)]
