"""The files that hold a case's mask."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from csam_monai.data import Task
from csam_monai.errors import CsamError
from csam_monai.inference.segmentation import Segmentation
from csam_monai.io.dicom_seg import require_highdicom, write_dicom_seg
from csam_monai.io.nifti import to_nifti, write_nifti

log = logging.getLogger(__name__)


def mask_path(folder: Path, identifier: str) -> Path:
    return folder / f"{identifier}_seg.nii.gz"


def mask_files(folder: Path, identifier: str, task: Task) -> Iterator[Path]:
    """Every file that `write_masks` may write."""
    yield mask_path(folder, identifier)
    yield folder / "uncertainty" / f"{identifier}_uncertainty.nii.gz"
    yield from (folder / f"{identifier}_seg{frame}.dcm" for frame in ("", "_ED", "_ES"))
    yield from (
        folder / name / f"{identifier}_{name}.nii.gz" for name in task.inputs if task.inputs[name] in task.mask_inputs
    )


def _write_dicom_seg(path: Path, segmentation: Segmentation, task: Task, wanted: bool | str) -> None:
    """`auto` writes one where that can be done, and the case does not fail where it cannot."""
    if not wanted or (wanted == "auto" and not segmentation.scan.dicom_images):
        return
    try:
        require_highdicom()
        frames = segmentation.marks or None
        write_dicom_seg(path, segmentation.mask, segmentation.scan, task.labels, task.name, task.codes, frames)
    except CsamError as error:
        if wanted != "auto":
            raise
        log.warning("No DICOM SEG: %s", error)


def write_masks(
    folder: Path, identifier: str, segmentation: Segmentation, task: Task, dicom_seg: bool | str = False
) -> None:
    """All of them or none. A mask that was given is not written again, except as DICOM SEG."""
    scan, is_ours = segmentation.scan, segmentation.uncertainty is not None
    mask, uncertainty, dicom, *_ = files = list(mask_files(folder, identifier, task))
    try:
        _write_dicom_seg(dicom, segmentation, task, dicom_seg)
        for name, made in segmentation.made.items():
            write_nifti(folder / name / f"{identifier}_{name}.nii.gz", to_nifti(made.array, scan, predicted=True))
        if segmentation.uncertainty is not None:
            image = to_nifti(segmentation.uncertainty, scan)
            image.header.set_slope_inter(1 / 255, 0)
            write_nifti(uncertainty, image)
            write_nifti(mask, to_nifti(segmentation.mask, scan, predicted=True))
    except BaseException:
        for file in files if is_ours else ():
            file.unlink(missing_ok=True)
        raise
