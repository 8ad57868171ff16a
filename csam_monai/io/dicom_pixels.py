"""The values of DICOM images, on the scale that dcm2niix gives them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from csam_monai.errors import fault
from csam_monai.io.dicom_frame import Frame
from csam_monai.io.dicom_header import read_dataset
from csam_monai.io.dicom_series import grouped


def _stored(frames: list[Frame]) -> Iterator[np.ndarray]:
    """Of frames in one file. Plain pixels are taken from where the header ended, without parsing it again."""
    first, header = frames[0], frames[0].header
    allocated = int(header.number("BitsAllocated") or 0)
    if header.pixels_at is None or allocated not in (8, 16, 32):
        planes = read_dataset(first.path, pixels=True).pixel_array.reshape(-1, *first.shape)
        yield from (planes[frame.index] for frame in frames)
        return
    dtype = np.dtype(f"<{'i' if header.number('PixelRepresentation') else 'u'}{allocated // 8}")
    size = first.shape[0] * first.shape[1] * dtype.itemsize
    unused = allocated - int(header.number("BitsStored") or allocated)  # they may hold an overlay, or lack the sign
    with first.path.open("rb") as stream:
        for frame in frames:
            stream.seek(header.pixels_at + frame.index * size)
            plane = np.frombuffer(stream.read(size), dtype).reshape(first.shape)
            yield plane << unused >> unused if unused else plane


def _adc_factor(units: str) -> float | None:
    """From units such as "10^-3 mm^2/s" to 1e-6 mm2/s."""
    plain = re.sub(r"[\s^*]", "", units.lower().replace("²", "2").replace("\N{MICRO SIGN}", "u"))
    stated = re.search(r"(?:(?:10|1e)(-\d+)\.?)?([mu]?)m2/(m?)s", plain)
    if not stated:
        return None
    exponent, length, time = stated.groups()
    return 10.0 ** (int(exponent or 0) + {"u": 0, "m": 6, "": 12}[length] + 3 * bool(time))


def scale_of(frame: Frame, kind: str) -> tuple[float, float]:
    """The slope and intercept for the stored values."""
    slope, intercept = frame.number("RescaleSlope") or 1, frame.number("RescaleIntercept") or 0
    real_slope, real_intercept = frame.number("RealWorldValueSlope"), frame.number("RealWorldValueIntercept") or 0
    if kind == "adc":
        if real_slope and (factor := _adc_factor(frame.text("RealWorldUnits"))):
            return real_slope * factor, real_intercept * factor
        if factor := _adc_factor(frame.text("RescaleType")):
            return slope * factor, intercept * factor
    maker = frame.text("Manufacturer").upper()
    if real_slope and (slope, intercept) == (1, 0) and ("PHILIPS" in maker or kind in ("adc", "calibrated")):
        slope, intercept = real_slope, real_intercept
    scale_slope = frame.number("PhilipsScaleSlope") if "PHILIPS" in maker else None
    # With a slope this large, 12 bits cannot reach a tissue's ADC in 1e-6 mm2/s: only the displayed values have it.
    if not scale_slope or (kind == "adc" and scale_slope > 10):
        return slope, intercept
    return 1 / scale_slope, intercept / (slope * scale_slope)  # Philips' floating-point value


def read_pixels(frames: Sequence[Frame], kind: str) -> np.ndarray:
    """(frame, row, column). Each file is opened once."""
    array = np.empty((len(frames), *frames[0].shape), np.float32)
    place = {frame: index for index, frame in enumerate(frames)}
    for own in grouped(frames, lambda frame: frame.path):
        try:
            for frame, stored in zip(own, _stored(own), strict=True):
                array[place[frame]] = stored
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own
            found = f"truncated or corrupt pixels ({error})"
            raise fault(own[0].path, found=found, expected="a grey image", remedy="Copy it again.") from None
    for image, frame in zip(array, frames, strict=True):
        slope, intercept = scale_of(frame, kind)
        if (slope, intercept) != (1, 0):
            image[:] = image * np.float32(slope) + np.float32(intercept)
    if frames[0].text("PhotometricInterpretation") == "MONOCHROME1" and kind not in ("ct", "adc", "calibrated"):
        # That may only ask for a negative display. MR is mostly dark, so a mostly bright one was stored as a negative.
        low, high = array.min(), array.max()
        if np.median(array) > (low + high) / 2:
            array = high - array
    return array
