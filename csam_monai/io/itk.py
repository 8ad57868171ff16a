"""MetaImage and NRRD."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from csam_monai.errors import fault
from csam_monai.io.scan import LPS_TO_RAS, Scan, check_shape, make_scan


def _verify_checksum(path: Path, size: int) -> None:
    """ITK returns whatever a damaged compressed MetaImage happens to inflate to."""
    header, *payload = re.split(rb"ElementDataFile\s*=\s*LOCAL\r?\n", path.read_bytes(), maxsplit=1)
    if payload and re.search(rb"CompressedData\s*=\s*True", header):
        stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
        stream.decompress(payload[0], size + 1)
        if not stream.eof:
            raise EOFError("its compressed data do not end where they should")


@dataclass(frozen=True)
class Segment:
    """A structure in a segmentation that 3D Slicer saved."""

    name: str
    layer: int
    value: int


def _opened(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _segments(reader: Any) -> list[Segment]:
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.startswith("Segment")}
    numbers = sorted({int(found[1]) for key in fields if (found := re.match(r"Segment(\d+)_", key))})
    # Before version 4.11, Slicer gave each segment a binary layer of its own and named neither layer nor value.
    return [
        Segment(
            fields.get(f"Segment{number}_Name", ""),
            int(fields.get(f"Segment{number}_Layer", number)),
            int(fields.get(f"Segment{number}_LabelValue", 1)),
        )
        for number in numbers
    ]


def segments_in(path: Path) -> list[Segment]:
    return _segments(_opened(path))


def read_segmentation(path: Path) -> Scan:
    """Slicer's layers, along the fourth axis if there are several."""
    return _scan(path, _opened(path))


def read_itk(path: Path) -> Scan:
    reader = _opened(path)
    if any(segment.layer for segment in _segments(reader)):  # they would pass for the frames of a cine
        remedy = "Give it as the case's mask."
        raise fault(path, found="a 3D Slicer segmentation in layers", expected="an image", remedy=remedy)
    return _scan(path, reader)


def _scan(path: Path, reader: Any) -> Scan:
    import SimpleITK as sitk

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
