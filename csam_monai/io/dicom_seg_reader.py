"""DICOM SEG in, with pydicom alone."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np

from csam_monai.errors import CsamError, fault
from csam_monai.io.dicom_frame import Frame, frames_of
from csam_monai.io.dicom_geometry import depths_of, normal_of, on_lattice, same_orientation, same_pixels, stack_affine
from csam_monai.io.dicom_header import corrupt, looks_like_dicom, read_dataset, read_header
from csam_monai.io.scan import LPS_TO_RAS, Scan, check_shape, make_scan

MANUFACTURER = "csam_monai"


def _the_file(path: Path) -> Path:
    """Archives keep each object in a folder of its own, which then stands for it."""
    inside = [file for file in path.iterdir() if not file.name.startswith(".")] if path.is_dir() else []
    return inside[0] if len(inside) == 1 else path


def _stated(path: Path, keyword: str) -> str:
    path = _the_file(path)
    try:
        return read_header(path).text(keyword) if path.is_file() and looks_like_dicom(path) else ""
    except CsamError:  # reading it names the damage
        return ""


def is_dicom_seg(path: Path) -> bool:
    return _stated(path, "Modality") == "SEG"


def seg_written_by_us(path: Path) -> bool:
    """Whether it is a prediction. A viewer that saves a corrected copy names itself as the maker."""
    return is_dicom_seg(path) and _stated(path, "Manufacturer") == MANUFACTURER


def refuse_rtstruct(path: Path) -> None:
    if _stated(path, "Modality") == "RTSTRUCT":
        remedy = "Convert it to a mask first, for example with 3D Slicer or plastimatch."
        raise fault(path, found="an RTSTRUCT (contours)", expected="voxels: NIfTI, NRRD or DICOM SEG", remedy=remedy)


def _slice_step(first: Frame, depths: np.ndarray) -> float | None:
    """Writers omit empty frames, so the gaps between frames may be any multiples of the step."""
    gaps = np.diff(np.sort(depths))
    gaps = gaps[gaps > 0.05]
    stated = [abs(first.number(keyword) or 0) for keyword in ("SpacingBetweenSlices", "SliceThickness")]
    if not gaps.size:
        return stated[0] or stated[1] or 1.0
    for guess in filter(None, [*stated, *(gaps.min() / parts for parts in range(1, 9))]):
        counts = (gaps / guess).round()
        if counts.all() and on_lattice(gaps, 0, guess).all():
            step = float(gaps.sum() / counts.sum())  # the positions are more exact than a rounded attribute
            if on_lattice(depths, depths.min(), step).all():
                return step
    return None


def _place(path: Path, frames: list[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's slice on a regular grid, and that grid's affine (RAS)."""
    if not frames:
        raise fault(path, found="no frames with a position", expected="a 3D DICOM SEG", remedy="Export it again.")
    normal = normal_of(frames[0])
    depths = depths_of(frames, normal)
    first = frames[depths.argmin()]
    step = _slice_step(first, depths)
    offsets = np.array([frame.position for frame in frames]) - first.position
    shifted = np.linalg.norm(np.cross(offsets, normal), axis=1).max() > 0.5 * min(first.all("PixelSpacing"))
    if step is None or shifted or not all(same_orientation(f, first) and same_pixels(f, first) for f in frames):
        remedy = "Export it again on its image's grid."
        raise fault(path, found="frames on no one grid", expected="parallel, evenly spaced frames", remedy=remedy)
    return ((depths - depths.min()) / step).round().astype(int), LPS_TO_RAS @ stack_affine(first, step)


def read_dicom_seg(path: Path) -> list[tuple[str, Scan]]:
    """Each segment's name and its mask of 0 and 1. A fractional segment counts from one half."""
    refuse_rtstruct(path)
    path = _the_file(path)
    header = read_header(path)
    if header.text("Modality") != "SEG":
        found = f"DICOM of modality '{header.text('Modality')}'"
        raise fault(path, found=found, expected="a DICOM SEG", remedy="Give the segmentation's file.")
    frames = frames_of(path, header)
    slices, affine = _place(path, frames)
    shape = (slices.max() + 1, *frames[0].shape)
    check_shape(path, (*shape[1:], len(frames)))
    try:
        dataset = read_dataset(path, pixels=True)
        planes = dataset.pixel_array.reshape(-1, *shape[1:])
        encoding, segments = dataset.SegmentationType, dataset.SegmentSequence
    except Exception as error:  # each codec has its own
        raise corrupt(path, error) from None
    check_shape(path, (*shape, len(segments)))
    threshold = (dataset.get("MaximumFractionalValue") or 255) / 2 if encoding == "FRACTIONAL" else 1

    # A label map's frames hold all segments, and name none.
    frames_by_segment: dict[float | None, dict[int, int]] = defaultdict(dict)
    for frame, position in zip(frames, slices, strict=True):
        own = frames_by_segment[None if encoding == "LABELMAP" else frame.number("ReferencedSegmentNumber") or 1]
        if own.setdefault(position, frame.index) != frame.index:
            found = "several frames of one segment at one position"
            raise fault(path, found=found, expected="one volume", remedy="Export one DICOM SEG for each phase.")

    masks = []
    for segment in segments:
        number = segment.SegmentNumber
        if encoding == "LABELMAP" and number == dataset.get("PixelPaddingValue", 0):  # the background
            continue
        mask = np.zeros(shape, np.uint8)
        for position, index in frames_by_segment[None if encoding == "LABELMAP" else number].items():
            mask[position] = planes[index] == number if encoding == "LABELMAP" else planes[index] >= threshold
        codes = segment.get("SegmentedPropertyTypeCodeSequence") or [{}]
        name = str(segment.get("SegmentLabel") or codes[0].get("CodeMeaning") or f"segment {number}")
        masks.append((name, make_scan(f"{path}, segment '{name}'", mask.T, affine)))
    return masks
