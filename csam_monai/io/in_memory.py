"""Images that a program already holds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch

from csam_monai.errors import fault
from csam_monai.io.nifti import world_affine
from csam_monai.io.scan import LPS_TO_RAS, Scan, Source, check_shape, make_scan

ACCEPTED = "a path, a nibabel or SimpleITK image, a MetaTensor, or an array with its spacing"


def _from_meta_tensor(image: Any, name: str) -> Scan:
    """MONAI puts channels first, where files have volumes last."""
    array, affine = image.as_subclass(torch.Tensor).float().numpy(force=True), image.affine.numpy(force=True)
    if array.ndim not in (3, 4) or affine.shape != (4, 4):
        expected = "one image, (X, Y, Z) or (channels, X, Y, Z), with a 4x4 affine"
        raise fault(
            name, found=f"a MetaTensor of {list(array.shape)}", expected=expected, remedy="Leave out the batch."
        )
    if np.array_equal(affine, np.eye(4)):
        remedy = "Set its affine, or give `spacing`."
        raise fault(name, found="a MetaTensor whose affine was never set", expected="its spacing", remedy=remedy)
    if array.ndim == 4:
        is_as_read = list(array.shape[:3]) == np.ravel(image.meta.get("spatial_shape", [])).tolist()[:3]
        array = array if is_as_read else np.moveaxis(array, 0, -1)
    return make_scan(name, array, LPS_TO_RAS @ affine if image.meta.get("space") == "LPS" else affine)


def _from_array(array: np.ndarray, spacing: Any, name: str) -> Scan:
    if spacing is None or np.shape(spacing) != (3,) or not all(size > 0 for size in spacing):
        remedy = "Give the millimetres along each axis, as in model(array, spacing=(1.5, 1.5, 8))."
        raise fault(name, found=f"an array with the spacing {spacing}", expected="three positive sizes", remedy=remedy)
    check_shape(name, array.shape)
    return make_scan(name, array, np.diag([*spacing, 1.0]), oriented=False)


def scan_of_itk(name: str, image: Any) -> Scan:
    import SimpleITK as sitk

    dims, array = image.GetDimension(), sitk.GetArrayFromImage(image).T
    check_shape(name, image.GetSize())
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (dims, dims))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return make_scan(name, np.moveaxis(array, 0, -1) if array.ndim > dims else array, LPS_TO_RAS @ affine)


def _scan_of(image: Any, spacing: Sequence[float] | None, name: str) -> Scan:
    has_affine = isinstance(image, torch.Tensor) and hasattr(image, "affine")
    if has_affine and (spacing is None or not np.array_equal(image.affine, np.eye(4))):
        scan = _from_meta_tensor(image, name)
    elif isinstance(image, torch.Tensor):
        return _from_array(image.as_subclass(torch.Tensor).float().numpy(force=True), spacing, name)
    elif isinstance(image, np.ndarray):
        return _from_array(image, spacing, name)
    elif isinstance(image, nib.Nifti1Pair):
        image.update_header()
        oriented = bool(image.header["sform_code"] or image.header["qform_code"])
        affine = world_affine(Path(name), image.header)
        scan = make_scan(name, np.asanyarray(image.dataobj), affine, header=image.header, oriented=oriented)
    elif isinstance(image, nib.spatialimages.SpatialImage):
        scan = make_scan(name, np.asanyarray(image.dataobj), image.affine)
    elif hasattr(image, "GetSpacing") and hasattr(image, "GetPixelID"):
        scan = scan_of_itk(name, image)
    else:
        raise fault(name, found=f"a {type(image).__name__}", expected=ACCEPTED, remedy="Give one of those.")
    check_shape(name, scan.array.shape)
    if spacing is not None:
        raise fault(name, found="a spacing of its own", expected="`spacing` only with an array", remedy="Drop it.")
    return scan


def source_of(image: Any, spacing: Sequence[float] | None, name: str) -> Source:
    if not isinstance(image, str | os.PathLike):
        return Source(Path(name), scan=_scan_of(image, spacing, name))
    if spacing is not None:
        raise fault(image, found="a file", expected="`spacing` only with an array", remedy="Drop it.")
    return Source(Path(image))
