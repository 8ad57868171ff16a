"""MetaImage and NRRD."""

import re
import zlib
from pathlib import Path

import numpy as np

from csam_monai.io.scan import LPS_TO_RAS, Scan, check_shape, make_scan


def _verify_checksum(path: Path, size: int) -> None:
    """ITK returns whatever a damaged compressed MetaImage happens to inflate to."""
    header, *payload = re.split(rb"ElementDataFile\s*=\s*LOCAL\r?\n", path.read_bytes(), maxsplit=1)
    if payload and re.search(rb"CompressedData\s*=\s*True", header):
        stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
        stream.decompress(payload[0], size + 1)
        if not stream.eof:
            raise EOFError("its compressed data do not end where they should")


def read_itk(path: Path) -> Scan:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dims, components = reader.GetDimension(), reader.GetNumberOfComponents()
    check_shape(path, reader.GetSize() if dims < 3 else (*reader.GetSize(), components))
    image = reader.Execute()
    array = sitk.GetArrayFromImage(image).T
    if path.suffix.lower() == ".mha":
        _verify_checksum(path, array.nbytes)
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (dims, dims))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return make_scan(path, np.moveaxis(array, 0, -1) if components > 1 else array, LPS_TO_RAS @ affine)


def write_itk(path: Path, array: np.ndarray, affine: np.ndarray) -> None:
    """For viewers that ask for a mask in these formats. A fourth axis becomes the voxels' components."""
    import SimpleITK as sitk

    lps = LPS_TO_RAS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(np.swapaxes(array, 0, 2), isVector=array.ndim == 4)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
