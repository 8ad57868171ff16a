"""Reading a mask as it is stored: one label map, Slicer's layers, a file per structure, or DICOM SEG."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from csam_monai.errors import fault, listing
from csam_monai.io.itk import Segment, read_segmentation, segments_in
from csam_monai.io.mask_names import says_nothing
from csam_monai.io.read import ending, read_scan, reading
from csam_monai.io.scan import Scan, Source

ROUNDING = 0.01  # how far from a whole number a value stored as a float may lie


@dataclass(frozen=True)
class StoredMask:
    """Volumes of whole numbers, which may overlap and lie on different grids. A value means the same in all."""

    name: str
    layers: list[Scan]
    names: Mapping[int, str]
    separate: bool = False  # each structure was stored by itself, so none took voxels from another
    from_editor: bool = False  # its format crops a mask and records where


Needed = Callable[[StoredMask], Iterable[int]]  # given the names alone, the values that are worth reading


def values_in(array: np.ndarray) -> list[int]:
    return [int(value) for value in np.unique(array[array != 0])]


def _whole_numbers(scan: Scan) -> Scan:
    if scan.array.dtype.kind == "b":
        return replace(scan, array=scan.array.astype(np.uint8))
    if scan.array.dtype.kind != "f":
        return scan
    stored = np.unique(scan.array[scan.array != 0])
    whole = np.isclose(stored, np.rint(stored), rtol=0, atol=ROUNDING) & (np.abs(stored) < 2**31)
    if not whole.all():
        raise fault(
            scan.name,
            found=f"the label value {listing(f'{value:g}' for value in stored[~whole])}",
            expected="whole numbers",
            remedy="Threshold probabilities, and resample masks by nearest neighbour.",
        )
    return replace(scan, array=np.rint(scan.array).astype(np.int32))


def _numbered(names: Iterable[str]) -> dict[int, str]:
    """By sorted name. Default names, such as `Segment 3`, keep the numbers that they bear."""
    ordered = sorted(set(names))
    borne = {int(found[0]): name for name in ordered if says_nothing(name) and (found := re.search(r"\d+", name))}
    return borne if len(borne) == len(ordered) and 0 not in borne else dict(enumerate(ordered, 1))


def _structure(scan: Scan, number: int) -> Scan:
    scan = _whole_numbers(scan)
    if len(values := values_in(scan.array)) > 1:
        raise fault(
            scan.name,
            found=f"the values {listing(values)} in the file of one structure",
            expected="0 and one other value",
            remedy="Make it binary, or give it alone as the mask.",
        )
    return replace(scan, array=(scan.array != 0) * np.uint16(number))


def _read_parts(source: Source, parts: Mapping[str, Path], needed: Needed | None) -> StoredMask:
    unread = StoredMask(str(source), [], _numbered(parts), separate=True)
    numbers = sorted(needed(unread) if needed else unread.names)
    layers = [_structure(read_scan(Source(parts[unread.names[number]], source.index)), number) for number in numbers]
    return replace(unread, layers=layers)


def _read_dicom_seg(source: Source) -> StoredMask | None:
    from csam_monai.io.dicom_seg_reader import is_dicom_seg, read_dicom_seg, refuse_rtstruct  # pydicom loads slowly

    refuse_rtstruct(source.path)
    if not is_dicom_seg(source.path):
        return None
    segments = read_dicom_seg(source.path)
    names = _numbered(name for name, _ in segments)
    numbers = {name: number for number, name in names.items()}
    layers = [_structure(scan, numbers[name]) for name, scan in segments]
    return StoredMask(str(source), layers, names, separate=True, from_editor=True)


def _read_slicer(source: Source, segments: list[Segment]) -> StoredMask:
    scan = _whole_numbers(read_segmentation(source.path))
    numbers = [segment.value for segment in segments]
    if len(set(numbers)) < len(numbers):  # each layer counts from 1; Slicer exports such segments in their order
        numbers = list(range(1, len(segments) + 1))
    layers = []
    for index in range(scan.array.shape[3] if scan.array.ndim == 4 else 1):
        layer = scan.volume(index)
        table = {s.value: number for s, number in zip(segments, numbers, strict=True) if s.layer == index}
        if strays := set(values_in(layer.array)) - set(table):
            found, remedy = f"the value {listing(sorted(strays))} in no segment", "Save it again from 3D Slicer."
            raise fault(source, found=found, expected="a segment for each value", remedy=remedy)
        layers.append(replace(layer, array=relabelled(layer.array, table, np.int32)))
    names = dict(source.names or {})
    for segment, number in zip(segments, numbers, strict=True):
        if number not in names or not says_nothing(segment.name):
            names[number] = segment.name
    return StoredMask(str(source), layers, names, from_editor=True)


def relabelled(array: np.ndarray, table: Mapping[int, int], dtype: type = np.uint8) -> np.ndarray:
    """Each value replaced as `table` says, which must hold all but 0."""
    result: np.ndarray = np.full_like(array, table.get(0, 0), dtype)
    marked, stored = array != 0, sorted(table)
    result[marked] = np.array([table[value] for value in stored], dtype)[np.searchsorted(stored, array[marked])]
    return result


def read_mask(source: Scan | Source | Path | str, needed: Needed | None = None) -> StoredMask:
    """Of a mask stored as one file per structure, only those that are `needed` are read."""
    if isinstance(source, Scan):
        return StoredMask(source.name, [_whole_numbers(source)], {})
    source = source if isinstance(source, Source) else Source(Path(source))
    if source.parts:
        return _read_parts(source, source.parts, needed)
    if source.scan is None and source.path.exists():
        with reading(source):
            if ending(source.path) is None and (mask := _read_dicom_seg(source)):
                return mask
            if ending(source.path) in (".nrrd", ".nhdr") and (segments := segments_in(source.path)):
                return _read_slicer(source, segments)
    scan = read_scan(source)
    return StoredMask(scan.name, [_whole_numbers(scan)], source.names or {})
