"""A scan in memory, where it comes from, and how large it may be."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from csam_monai.errors import fault
from csam_monai.geometry import Grid

MAX_VOXELS = 2**30
MAX_AXIS = 8192
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Source:
    """A file or DICOM folder, and what to take from it."""

    path: Path
    index: int | None = None  # the volume of a 4D file
    study: str | None = None  # DICOM's StudyInstanceUID
    series: str | None = None  # a DICOM series' number, description or UID; --series is for cases without one
    names: Mapping[int, str] | None = None  # what the data set calls each value of a mask
    parts: Mapping[str, Path] | None = None  # a mask stored as one file per structure: the name that each file bears
    scan: Scan | None = None  # an image that is already in memory; `path` is then only its name

    def __str__(self) -> str:
        return str(self.path) if self.index is None else f"{self.path} (volume {self.index})"


BLANK = Source(Path("<blank mask>"))  # where a data set says "nothing here" without a usable file


class DicomImage(NamedTuple):
    path: Path
    frame: int  # within an enhanced file, from 0


@dataclass(frozen=True, eq=False)
class Scan:
    """Voxels (X, Y, Z) or (X, Y, Z, T), in the file's own order."""

    array: np.ndarray
    grid: Grid
    name: str
    header: Any = None  # NIfTI's, for the mask to keep
    dicom_files: Sequence[Path] = ()
    oriented: bool = True  # False where the file does not say where the patient's right is
    series: str = ""  # the DICOM series that were read, in words
    facts: Mapping[str, float] = field(default_factory=dict)  # from DICOM: height_cm, weight_kg, heart_rate_bpm
    dicom_images: Sequence[Sequence[DicomImage]] = ()  # where each volume's slices came from

    def volume(self, index: int) -> Scan:
        count = self.array.shape[3] if self.array.ndim == 4 else 1
        if index >= count:
            raise fault(self.name, found=f"{count} volumes", expected=f"at least {index + 1}", remedy="Check the file.")
        if self.array.ndim == 3:
            return self
        return replace(self, array=self.array[..., index], dicom_images=self.dicom_images[index : index + 1])


def check_shape(where: object, shape: Sequence[int]) -> None:
    """Called on the header's word, before any memory is allocated."""
    size = "x".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1 or sum(side > 1 for side in shape[3:]) > 1:
        raise fault(where, found=f"an image of {size}", expected="a 3D or 4D scan", remedy="Give the whole stack.")
    if max(shape) > MAX_AXIS or math.prod(int(side) for side in shape) > MAX_VOXELS:
        raise fault(
            where,
            found=f"a header that claims {size} voxels",
            expected=f"at most {MAX_VOXELS:,} voxels and {MAX_AXIS} along an axis, the limits",
            remedy="Replace the file if it is corrupt; otherwise crop it.",
        )


def make_scan(where: object, array: np.ndarray, affine: np.ndarray, **details: Any) -> Scan:
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-12:
        raise fault(where, found="a degenerate affine", expected="spacing and directions", remedy="Repair the header.")
    if array.dtype.kind not in "biuf":
        raise fault(where, found=f"{array.dtype} voxels", expected="real numbers", remedy="Export the magnitude image.")
    volumes = math.prod(array.shape[3:])
    array = array.reshape(*array.shape[:3], *([volumes] if volumes > 1 else []))
    return Scan(array, Grid(array.shape[:3], affine), str(where), **details)
