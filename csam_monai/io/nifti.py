"""NIfTI in and out."""

import gzip
import hashlib
import math
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from csam_monai.errors import fault
from csam_monai.files import write_file
from csam_monai.geometry import Grid
from csam_monai.io.scan import Scan, check_shape, make_scan

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
BEST_DEFLATE_RATIO = 1032
QFORM_ROUNDING = 0.5  # voxels; a quaternion in single precision is coarse near a half turn
FREE_TEXT = ("descrip", "aux_file", "intent_name", "db_name", "data_type", "unused_str")
PREDICTED = b"csam_monai prediction "


def world_affine(path: Path, header: Any) -> np.ndarray:
    """The affine with the true spacing. Some files, ACDC's among them, leave either it or pixdim at 1 mm."""
    affine = header.get_best_affine()
    stated, pixdim = np.linalg.norm(affine[:3, :3], axis=0), np.array(header.get_zooms()[:3])
    if not np.allclose(stated, pixdim, rtol=0.01) and not np.allclose(pixdim, 1):
        if not np.allclose(stated, 1):
            raise fault(
                path,
                found=f"voxels of {stated.round(3)} mm in the sform but {pixdim.round(3)} in pixdim",
                expected="one spacing",
                remedy="Correct whichever is wrong.",
            )
        affine[:3, :3] *= pixdim
    affine[:3] *= MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    return affine


def rival_qform(scan: Scan) -> Grid | None:
    """The qform's grid, where it is not the sform's. The sform is read here, but ITK and its viewers may take this."""
    header = scan.header
    if header is None or not (header["qform_code"] and header["sform_code"]):
        return None
    try:
        affine = header.get_qform()
    except ValueError:  # not a rotation, so nothing can have used it
        return None
    affine[:3] *= MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        return None
    qform, corners = Grid(scan.grid.shape, affine), np.array(list(product(*((0, size) for size in scan.grid.shape))))
    return qform if np.abs(scan.grid.indices_of(qform, corners) - corners).max() > QFORM_ROUNDING else None


def read_nifti(path: Path) -> Scan:
    image: Any = nib.load(path)
    check_shape(path, image.shape)
    room = path.stat().st_size * (BEST_DEFLATE_RATIO if path.suffix.lower() == ".gz" else 1)
    if math.prod(image.shape) * image.get_data_dtype().itemsize > room:
        raise EOFError("the file is too short for the voxels that its header claims")
    with ImageOpener(str(path)) as stream:
        holder = {"image": nib.FileHolder(fileobj=stream.fobj)}
        array = np.asanyarray(type(image).from_file_map(holder, mmap=False).dataobj)
        stream.read(1)  # reaching the end makes gzip verify its checksum
    header = image.header
    oriented = bool(header["sform_code"] or header["qform_code"])
    return make_scan(path, array, world_affine(path, header), header=header, oriented=oriented)


def _mark(array: np.ndarray) -> bytes:
    """Tied to the voxels, so that it lapses when a person edits them in a tool that keeps the header."""
    voxels = array.astype(np.uint8, copy=False).tobytes("F")
    return PREDICTED + hashlib.sha256(voxels).hexdigest()[:16].encode()


def written_by_us(path: Path) -> bool:
    """Whether this file is a prediction whose voxels nobody has changed since."""
    try:
        image: Any = nib.load(path)
        description = image.header["descrip"].item()
        return description.startswith(PREDICTED) and description == _mark(image.dataobj.get_unscaled())
    except Exception:  # another format, or a fault that reading will name
        return False


def _with_header(array: np.ndarray, header: Any) -> nib.Nifti1Image:
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(array, header.get_best_affine(), header)
    image.set_data_dtype(array.dtype)
    image.header["cal_min"] = image.header["cal_max"] = 0
    image.header.set_intent("none")
    image.header.extensions.clear()
    for field in FREE_TEXT:
        if field in image.header:
            image.header[field] = b""
    return image


def to_nifti(array: np.ndarray, like: Scan, *, predicted: bool = False) -> nib.Nifti1Image:
    """`array` as an image on the grid of `like`, with its header if it had one, less any text that could name a person.

    `predicted` marks the image as the product's own, for `written_by_us`.
    """
    if like.header is None:
        image = nib.Nifti1Image(array, like.grid.affine)
        image.set_qform(like.grid.affine, 1)
        image.set_sform(like.grid.affine, 1)
        image.header.set_xyzt_units("mm")
    else:
        image = _with_header(array, like.header)
    if predicted:
        image.header["descrip"] = _mark(array)
    return image


def write_nifti(path: Path, image: nib.Nifti1Image) -> None:
    write_file(path, gzip.compress(image.to_bytes(), 1, mtime=0))
