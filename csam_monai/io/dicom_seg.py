"""DICOM SEG out, through the optional highdicom."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from csam_monai import __version__
from csam_monai.errors import CsamError, fault
from csam_monai.files import replacing
from csam_monai.io.dicom_seg_reader import is_dicom_seg, read_dicom_seg, refuse_rtstruct, seg_written_by_us
from csam_monai.io.scan import Scan

__all__ = [
    "is_dicom_seg",
    "read_dicom_seg",
    "refuse_rtstruct",
    "require_highdicom",
    "seg_written_by_us",
    "write_dicom_seg",
]

ANATOMY = ("91723000", "SCT", "Anatomical Structure")
ABNORMAL = ("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = ("85756007", "SCT", "Tissue")
# structure: category and type
CODES = {
    "right_ventricle": (ANATOMY, ("53085002", "SCT", "Right ventricle")),
    "myocardium": (ANATOMY, ("74281007", "SCT", "Myocardium")),
    "left_ventricle": (ANATOMY, ("87878005", "SCT", "Left ventricle")),
    "peripheral_zone": (ANATOMY, ("279706003", "SCT", "Peripheral zone of the prostate")),
    "transition_zone": (ANATOMY, ("399384005", "SCT", "Transition zone of the prostate")),
    "placenta": (ANATOMY, ("78067005", "SCT", "Placenta")),
    "lesion": (ABNORMAL, ("52988006", "SCT", "Lesion")),
}
# The standard lets these be empty but not absent; anonymisers delete them all the same.
MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)


def require_highdicom() -> None:
    if find_spec("highdicom") is None:
        raise CsamError("--dicom_seg needs highdicom. Install it with: pip install highdicom")


def write_dicom_seg(path: Path, mask: np.ndarray, scan: Scan, labels: Mapping[str, int], model: str) -> None:
    """`mask`, on the grid of `scan`, with coded segments that refer to the source images."""
    import highdicom as hd
    import pydicom
    from pydicom.sr.coding import Code

    from csam_monai.io.dicom_series import Frame

    if not scan.dicom_files or mask.ndim != 3:
        found = "a 4D cine" if scan.dicom_files else "no DICOM input"
        raise fault(scan.name, found=found, expected="a 3D DICOM series for --dicom_seg", remedy="Drop that option.")
    sources = [pydicom.dcmread(file, stop_before_pixels=True) for file in scan.dicom_files]
    if not all(source.get("FrameOfReferenceUID") for source in sources):
        expected, remedy = "one, by which viewers place a DICOM SEG", "Export the series with it, or drop --dicom_seg."
        raise fault(scan.name, found="no FrameOfReferenceUID", expected=expected, remedy=remedy)
    frames = []
    for file, source in zip(scan.dicom_files, sources, strict=True):
        frames += [Frame(file, source, index) for index in range(int(source.get("NumberOfFrames") or 1))]
        for keyword in MAY_BE_EMPTY:
            source.setdefault(keyword, "")
        if "PerFrameFunctionalGroupsSequence" in source:  # highdicom looks for these among the shared groups only
            shared = (source.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()])[0]
            for group in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
                shared.setdefault(group, source.PerFrameFunctionalGroupsSequence[0].get(group))
            source.SharedFunctionalGroupsSequence = [shared]
    corners = np.array([[*frame.position, 1] for frame in frames], float) * (-1, -1, 1, 1)
    slice_of_frame = (corners @ np.linalg.inv(scan.grid.affine)[2]).round().astype(int)
    algorithm = hd.AlgorithmIdentificationSequence(model, Code("123110", "DCM", "Artificial Intelligence"), __version__)
    segments = [
        hd.seg.SegmentDescription(value, name, Code(*category), Code(*kind), "AUTOMATIC", algorithm)
        for name, value in sorted(labels.items(), key=lambda item: item[1])
        for category, kind in [CODES.get(name, (TISSUE, TISSUE))]
    ]
    segmentation = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=mask.T[slice_of_frame],
        segmentation_type="BINARY",
        segment_descriptions=segments,
        series_instance_uid=hd.UID(),
        series_number=1000 + int(sources[0].get("SeriesNumber") or 0),
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="csam_monai",
        manufacturer_model_name=model,
        software_versions=__version__,
        device_serial_number="0",
        series_description="Automatic segmentation, for research only",
        omit_empty_frames=False,
    )
    with replacing(path) as temporary:
        segmentation.save_as(temporary)
