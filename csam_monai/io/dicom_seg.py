"""DICOM SEG out, through the optional highdicom. Reading is in `dicom_seg_reader`, and offered here too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from csam_monai import __version__
from csam_monai.errors import CsamError, fault
from csam_monai.files import replacing
from csam_monai.io.dicom_frame import Frame, frames_of
from csam_monai.io.dicom_header import read_dataset, read_header
from csam_monai.io.dicom_seg_reader import (
    MANUFACTURER,
    is_dicom_seg,
    read_dicom_seg,
    refuse_rtstruct,
    seg_written_by_us,
)
from csam_monai.io.scan import DicomImage, Scan

if TYPE_CHECKING:
    from pydicom import Dataset

__all__ = [
    "is_dicom_seg",
    "read_dicom_seg",
    "refuse_rtstruct",
    "require_highdicom",
    "seg_written_by_us",
    "write_dicom_seg",
]

Code = tuple[str, str, str]  # value, scheme, meaning
Codes = Mapping[str, tuple[Code, Code]]  # structure: category and type
ANATOMY = ("91723000", "SCT", "Anatomical Structure")
ABNORMAL = ("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = ("85756007", "SCT", "Tissue")
# The standard lets these be empty but not absent; anonymisers delete them all the same.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
LONGEST_NAME = 64


def require_highdicom() -> None:
    if find_spec("highdicom") is None:
        raise CsamError("--dicom_seg needs highdicom. Install it with: pip install highdicom")


def _patient_and_study(scan: Scan) -> Dataset:
    """The first image's header, less what an anonymiser made invalid and highdicom would refuse."""
    from pydicom.valuerep import DA, TM

    header = read_dataset(scan.dicom_images[0][0].path, pixels=False)
    if not header.get("FrameOfReferenceUID"):
        expected, remedy = "one, by which viewers place a DICOM SEG", "Export the series with it, or drop --dicom_seg."
        raise fault(scan.name, found="no FrameOfReferenceUID", expected=expected, remedy=remedy)
    for keyword in MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    for keyword, parse in ("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM):
        try:
            parse(header[keyword].value)
        except ValueError:
            header[keyword].value = ""
    if header.PatientSex not in ("M", "F", "O"):
        header.PatientSex = ""
    for keyword in ("NumberOfFrames", "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        header.pop(keyword, None)
    return header


def _stand_in(header: Dataset, frame: Frame, step: float) -> Dataset:
    """A slice as a classic image. highdicom refers only to whole files of one series; `_refer` then corrects that."""
    from pydicom import Dataset, uid
    from pydicom.valuerep import format_number_as_ds

    image = Dataset(dict(header.items()))
    image.file_meta = header.file_meta
    geometry = {key: frame.all(key) for key in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")}
    geometry |= {"SliceThickness": (frame.number("SliceThickness") or step,), "SpacingBetweenSlices": (step,)}
    for keyword, values in geometry.items():
        image.add_new(keyword, "DS", [format_number_as_ds(float(value)) for value in values])
    image.add_new("SOPClassUID", "UI", uid.MRImageStorage)
    image.add_new("SOPInstanceUID", "UI", uid.generate_uid())
    return image


def _refer(segmentation: Dataset, frames: Mapping[str, Frame]) -> None:
    """Point the references from the stand-ins, given by UID, to their frames."""
    from pydicom import Dataset

    def point(item: Dataset, frame: Frame) -> Dataset:
        item.ReferencedSOPClassUID = frame.text("SOPClassUID")
        item.ReferencedSOPInstanceUID = frame.text("SOPInstanceUID")
        return item

    per_frame = [groups.DerivationImageSequence[0] for groups in segmentation.PerFrameFunctionalGroupsSequence]
    items = [item for holder in [segmentation, *per_frame] for item in holder.get("SourceImageSequence") or []]
    referred = [frames[item.ReferencedSOPInstanceUID] for item in items]  # all first: frames may share an item
    for item, frame in zip(items, referred, strict=True):
        point(item, frame)
        if (frame.number("NumberOfFrames") or 1) > 1:
            item.ReferencedFrameNumber = frame.index + 1
    by_series: dict[str, dict[Path, Dataset]] = defaultdict(dict)
    for frame in frames.values():
        by_series[frame.text("SeriesInstanceUID")][frame.path] = point(Dataset(), frame)
    segmentation.ReferencedSeriesSequence = [Dataset() for _ in by_series]
    for item, (series, instances) in zip(segmentation.ReferencedSeriesSequence, by_series.items(), strict=True):
        item.SeriesInstanceUID, item.ReferencedInstanceSequence = series, list(instances.values())


def _frames(images: Sequence[DicomImage]) -> list[Frame]:
    paths = {image.path for image in images}
    known = {(path, frame.index): frame for path in paths for frame in frames_of(path, read_header(path))}
    return [known[image] for image in images]


def _segmentation(
    mask: np.ndarray, scan: Scan, labels: Mapping[str, int], model: str, codes: Codes, phase: str
) -> Dataset:
    import highdicom as hd
    from pydicom.sr import coding

    header, frames = _patient_and_study(scan), _frames(scan.dicom_images[0])
    sources = [_stand_in(header, frame, float(scan.grid.spacing[2])) for frame in frames]
    family = coding.Code("123110", "DCM", "Artificial Intelligence")
    algorithm = hd.AlgorithmIdentificationSequence(model[:LONGEST_NAME], family, __version__)
    segments, numbered = [], np.zeros(mask.shape, np.uint8, order="F")
    for number, name in enumerate(sorted(labels, key=labels.__getitem__), 1):  # the standard allows no gaps
        category, kind = (coding.Code(*code) for code in codes.get(name, (TISSUE, TISSUE)))
        segments.append(hd.seg.SegmentDescription(number, name[:LONGEST_NAME], category, kind, "AUTOMATIC", algorithm))
        numbered[mask == labels[name]] = number
    segmentation = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=numbered.T,
        segmentation_type="BINARY",
        segment_descriptions=segments,
        series_instance_uid=hd.UID(),
        series_number=1000 + int(frames[0].number("SeriesNumber") or 0),
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=model[:LONGEST_NAME],
        software_versions=__version__,
        device_serial_number="0",
        series_description=f"Automatic segmentation{phase and ' at ' + phase[:16]}, for research only",
        omit_empty_frames=False,
    )
    segmentation.SpecificCharacterSet = "ISO_IR 192"  # users name their structures in any script
    _refer(segmentation, {source.SOPInstanceUID: frame for source, frame in zip(sources, frames, strict=True)})
    return segmentation


def write_dicom_seg(
    path: Path,
    mask: np.ndarray,
    scan: Scan,
    labels: Mapping[str, int],
    model: str,
    codes: Codes | None = None,
    frames: Mapping[str, int] | Sequence[int] | None = None,
) -> list[Path]:
    """`mask`, on the grid of `scan`, with coded segments that refer to the source images. Gives the files written.

    Viewers show a SEG as one volume, so each of a 4D mask's `frames` (default all) gets a file: a_seg_ED.dcm for
    `{"ED": 0}`, and a_seg_frame01.dcm for `[0]`.
    """
    if not scan.dicom_images:
        raise fault(scan.name, found="no DICOM input", expected="DICOM for --dicom_seg", remedy="Drop that option.")
    if mask.shape != scan.array.shape:
        raise ValueError(f"A mask of {mask.shape} is not on a scan of {scan.array.shape}.")
    if mask.ndim == 3:
        frames = {"": 0}
    elif not isinstance(frames, Mapping):
        frames = {f"frame{index + 1:02d}": index for index in (range(mask.shape[3]) if frames is None else frames)}
    written = []
    for name, index in frames.items():
        volume = mask if mask.ndim == 3 else mask[..., index]
        segmentation = _segmentation(volume, scan.volume(index), labels, model, codes or {}, name)
        written.append(path.with_stem(f"{path.stem}_{name}") if name else path)
        with replacing(written[-1]) as temporary:
            segmentation.save_as(temporary)
    return written
