"""One DICOM series as a scan. Whatever is not a regular stack is refused by name."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pydicom

from csam_monai.errors import CsamError, fault
from csam_monai.io.dicom_series import Frame, Series, list_series, looks_like_dicom, pick_series
from csam_monai.io.scan import LPS_TO_RAS, Scan, check_shape, make_scan

SAME_POSITION_MM = 0.05


def dicom_files(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    return [file for file in found if file.is_file() and not file.name.startswith(".") and looks_like_dicom(file)]


def _irregular(where: str, found: str, remedy: str) -> CsamError:
    return fault(where, found=found, expected="parallel, evenly spaced slices", remedy=remedy)


def _by_position(where: str, frames: list[Frame]) -> tuple[list[list[Frame]], np.ndarray]:
    """The frames at each position along the normal, and the stack's affine (LPS)."""
    cosines = np.array([frame.orientation for frame in frames], float)
    if np.abs(cosines - cosines[0]).max() > 1e-3:
        raise _irregular(where, "mixed orientation within the series", "Put each stack in a folder of its own.")
    pixels = np.array(
        [[*f.get("PixelMeasuresSequence", "PixelSpacing"), f.header.Rows, f.header.Columns] for f in frames]
    )
    if not np.allclose(pixels, pixels[0], rtol=1e-3):
        raise _irregular(where, "mixed pixel sizes within the series", "Put each stack in a folder of its own.")
    normal = np.cross(cosines[0, :3], cosines[0, 3:])
    positions = np.array([frame.position for frame in frames], float)
    order = np.argsort(positions @ normal, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(positions[order] @ normal) > SAME_POSITION_MM) + 1)
    if len(groups) < 2:
        raise _irregular(where, "a single slice", "Give the folder of the whole series.")
    corners = positions[[group[0] for group in groups]]
    gaps = np.diff(corners @ normal)
    steps = gaps / gaps.min()
    if steps.max() > 1.03:
        sizes = f"gaps of {gaps.min():.2f} to {gaps.max():.2f} mm, the widest after slice {gaps.argmax() + 1}"
        if np.abs(steps - steps.round()).max() < 0.05:
            raise _irregular(where, f"a missing slice ({sizes})", "Export the whole series again.")
        raise _irregular(where, f"uneven slice spacing ({sizes})", "Resample it to even spacing.")
    drift = np.linalg.norm(np.cross(corners - corners[0], normal), axis=1).max()
    if drift > 0.5 * pixels[0, :2].min():
        angle = np.degrees(np.arctan2(drift, gaps.sum()))
        raise _irregular(where, f"gantry tilt or shear of {angle:.1f} degrees", "Correct it first, as dcm2niix does.")
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [cosines[0, :3] * pixels[0, 1], cosines[0, 3:] * pixels[0, 0], normal * gaps.mean(), corners[0]]
    )
    return [[frames[index] for index in group] for group in groups], affine


def _time(frame: Frame) -> tuple[float, float, int]:
    delay = frame.get("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime")
    return float(delay or frame.header.get("TriggerTime") or 0), frame.header.get("InstanceNumber") or 0, frame.index


def _assemble(where: str, series: Series, kind: str) -> Scan:
    frames = series.frames
    if kind == "hbv":
        highest = max(frame.b_value or 0 for frame in frames)
        frames = [frame for frame in frames if (frame.b_value or 0) == highest]
    slices, affine = _by_position(where, frames)
    counts = sorted({len(group) for group in slices})
    if len(counts) > 1 or (counts[0] > 1 and kind != "cine"):
        found = (
            f"{' or '.join(map(str, counts))} images at each position (a missing image, or echoes, phases, b-values)"
        )
        raise _irregular(where, found, "Put one whole volume's files in a folder of their own.")
    check_shape(where, (series.header.Columns, series.header.Rows, len(slices), counts[0]))
    array = np.empty((counts[0], len(slices), series.header.Rows, series.header.Columns), np.float32)
    decoded_path, decoded = None, np.empty(0)
    for position, group in enumerate(slices):
        for time, frame in enumerate(sorted(group, key=_time)):
            try:
                if frame.path != decoded_path:
                    decoded_path, decoded = frame.path, pydicom.dcmread(frame.path).pixel_array
                image = decoded.reshape(int(frame.header.get("NumberOfFrames") or 1), *array.shape[2:])[frame.index]
            except Exception as error:  # each codec has its own
                found = f"truncated or corrupt pixels ({error})"
                raise fault(frame.path, found=found, expected="a grey image", remedy="Copy it again.") from None
            slope, intercept = (
                frame.get("PixelValueTransformationSequence", f"Rescale{x}") for x in ("Slope", "Intercept")
            )
            array[time, position] = image * np.float32(slope or 1) + np.float32(intercept or 0)
    files = list(dict.fromkeys(group[0].path for group in slices))
    return make_scan(where, array.T, LPS_TO_RAS @ affine, dicom_files=files, series=str(series))


def read_dicom(path: Path, kind: str, study: str | None = None, chosen: str | None = None) -> Scan:
    series = pick_series(path, list_series(dicom_files(path), study), kind, chosen)
    scan = _assemble(f"{path}, {series}", series, kind)
    if chosen is None and (series.is_ct != (kind == "ct") or (kind in ("t2", "cine") and series.is_diffusion)):
        remedy = "Give the right series, or insist on this one with --series NUMBER."
        raise fault(path, found=f"only {series}", expected=f"a {kind} series", remedy=remedy)
    return scan
