"""Phantoms at the matrix sizes and fields of view that scanners give."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec


def enlarge(path: Path, finer: tuple[int, int], wider: float) -> None:
    """Rewrite one image or mask with `finer` (in plane, across slices) times the samples and a `wider` view."""
    image, factors = nib.load(path), np.array([finer[0], finer[0], finer[1]])
    margins = np.array([round(side * (wider - 1) / 2) for side in image.shape[:2]] + [0])
    array = np.pad(np.asarray(image.dataobj), np.column_stack([margins, margins]), "edge")
    array = np.kron(array, np.ones(factors, array.dtype))
    if array.dtype != np.uint8:  # repeated voxels would compress, and so read, unlike a real scan's
        array += np.random.default_rng(0).integers(0, 16, array.shape, array.dtype)
    nib.save(
        nib.Nifti1Image(array, image.affine @ from_matvec(np.diag(1 / factors), 0.5 / factors - 0.5 - margins)), path
    )


def write_cine(frames: list[Path], path: Path, count: int) -> Path:
    """`count` frames that fade from the first volume to the second and back."""
    first, second = (nib.load(frame) for frame in frames)
    share = np.sin(np.linspace(0, np.pi, count, dtype=np.float32))
    cine = first.get_fdata()[..., None] * (1 - share) + second.get_fdata()[..., None] * share
    nib.save(nib.Nifti1Image(cine.astype(np.int16), first.affine), path)
    return path
