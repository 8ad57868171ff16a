"""A DICOM folder as a scan: the series that an input needs, with one image for each slice and phase."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from statistics import median

from csam_monai.errors import fault
from csam_monai.io.dicom_choice import pick_series
from csam_monai.io.dicom_cine import phases_of
from csam_monai.io.dicom_frame import Frame
from csam_monai.io.dicom_geometry import affine_of, by_position, irregular
from csam_monai.io.dicom_header import looks_like_dicom
from csam_monai.io.dicom_pixels import read_pixels
from csam_monai.io.dicom_seg_reader import is_dicom_seg, refuse_rtstruct
from csam_monai.io.dicom_series import Series, list_series
from csam_monai.io.scan import LPS_TO_RAS, DicomImage, Scan, check_shape, make_scan


def dicom_files(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"), key=str)
    return [file for file in found if not file.name.startswith(".") and file.is_file() and looks_like_dicom(file)]


def _facts(frames: list[Frame]) -> dict[str, float]:
    """Scanners write 0 for what nobody entered, and people enter centimetres for metres."""

    def typical(values: Iterable[float | None], low: float, high: float) -> float | None:
        plausible = [value for value in values if value and low <= value <= high]
        return round(median(plausible), 1) if plausible else None

    heights = [frame.number("PatientSize") or 0 for frame in frames]
    cycles = [f.number("NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified") for f in frames]
    facts = {
        "height_cm": typical((height * 100 if height < 3 else height for height in heights), 30, 250),
        "weight_kg": typical((frame.number("PatientWeight") for frame in frames), 1.5, 400),
        "heart_rate_bpm": typical((frame.number("HeartRate") for frame in frames), 20, 250)
        or typical((60000 / cycle for cycle in cycles if cycle), 20, 250),
    }
    return {name: value for name, value in facts.items() if value}


def _images_by_slice(series: Series, kind: str) -> list[list[Frame]]:
    """What each slice is made from: its phases, its diffusion directions, or its latest image."""
    if kind == "hbv" and series.b_values:
        highest = [frame for frame in series.frames if (frame.b_value or 0) >= 0.97 * max(series.b_values)]
        return [[frame for frame in group if frame.is_trace] or group for group in by_position(highest)]
    if kind == "cine" and not series.is_still:
        return [phases_of(group) for group in series.slices]

    def is_repeat(group: list[Frame]) -> bool:
        """One contrast, acquired at different times. Where every slice has that, only T2 is not a time series."""
        if len({(frame.b_value, frame.image_type, frame.number("InversionTime")) for frame in group}) > 1:
            return False
        is_told_apart = group[0].echo_time or len({frame.acquisition_order[:2] for frame in group}) == len(group)
        return series.is_still or (series.is_t2 and bool(is_told_apart))

    return [[max(g, key=lambda frame: frame.acquisition_order)] if is_repeat(g) else g for g in series.slices]


def _assemble(path: Path, series: Series, kind: str) -> Scan:
    if "MOSAIC" in series.first.image_type:
        found = f"a Siemens mosaic, {series}"
        raise fault(path, found=found, expected="one slice in each image", remedy="Convert it with dcm2niix.")
    slices = _images_by_slice(series, kind)
    used = Series([frame for group in slices for frame in group], series.letter)
    where = f"{path}, {series}"
    affine = affine_of(where, slices)
    counts = sorted({len(group) for group in slices})
    is_diffusion = kind == "hbv" and bool(series.b_values)
    if len(counts) > 1 or (counts[0] > 1 and kind != "cine" and not is_diffusion) or len(slices) < len(series.slices):
        numbers = " or ".join(map(str, [0] * (len(slices) < len(series.slices)) + counts))
        found = f"{numbers} images at each position (a missing image, or phases, b-values, time points)"
        raise irregular(where, found, "Export all of it again, or put one whole volume in a folder of its own.")
    check_shape(where, (*used.first.shape, len(slices), counts[0]))

    volumes = list(zip(*slices, strict=True))
    array = read_pixels([frame for volume in volumes for frame in volume], kind)
    array = array.reshape(len(volumes), len(slices), *used.first.shape)
    if is_diffusion and len(volumes) > 1:  # the trace image is the directions' geometric mean
        array, volumes = (array.clip(0) ** (1 / len(volumes))).prod(0, keepdims=True), volumes[:1]
    return make_scan(
        where,
        array.T,
        LPS_TO_RAS @ affine,
        dicom_files=list(dict.fromkeys(frame.path for frame in volumes[0])),
        dicom_images=[[DicomImage(frame.path, frame.index) for frame in volume] for volume in volumes],
        series=str(used) + (f" at b = {max(series.b_values):g}" if is_diffusion and len(series.b_values) > 1 else ""),
        facts=_facts(used.frames),
    )


def read_dicom(path: Path, files: list[Path], kind: str, study: str | None, chosen: str | None) -> Scan:
    """From `files`, the DICOM files under `path`."""
    available = list_series(files, study)
    if not available:
        refuse_rtstruct(files[0])
        if is_dicom_seg(files[0]):
            raise fault(path, found="a DICOM SEG", expected="an image", remedy="Give it as the label of its image.")
    return _assemble(path, pick_series(path, available, kind, chosen), kind)
