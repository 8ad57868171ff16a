"""The files that hold a case's mask."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from csam_monai.data import Task
from csam_monai.inference.segmentation import Segmentation
from csam_monai.io.dicom_seg import write_dicom_seg
from csam_monai.io.nifti import to_nifti, write_nifti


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


def write_masks(folder: Path, identifier: str, segmentation: Segmentation, task: Task, dicom_seg: bool = False) -> None:
    """All of them or none."""
    scan = segmentation.scan
    mask, uncertainty, dicom, *_ = files = list(mask_files(folder, identifier, task))
    try:
        if dicom_seg:
            write_dicom_seg(
                dicom, segmentation.mask, scan, task.labels, task.name, task.codes, segmentation.marks or None
            )
        for name, made in segmentation.made.items():
            write_nifti(folder / name / f"{identifier}_{name}.nii.gz", to_nifti(made.array, scan, predicted=True))
        if segmentation.uncertainty is not None:
            image = to_nifti(segmentation.uncertainty, scan)
            image.header.set_slope_inter(1 / 255, 0)
            write_nifti(uncertainty, image)
            write_nifti(mask, to_nifti(segmentation.mask, scan, predicted=True))
    except BaseException:
        for file in files if segmentation.uncertainty is not None else ():
            file.unlink(missing_ok=True)
        raise
