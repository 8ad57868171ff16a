"""What a DICOM folder holds, and which of its series a bundle needs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from csam_monai.errors import fault
from csam_monai.geometry import PLANES
from csam_monai.io.scan import check_shape

# The standard's tag, then Siemens', Philips' and GE's private ones.
B_VALUE_TAGS = (0x00189087, 0x0019100C, 0x20011003, 0x00431039)
HIGH_B = 750
# Without a preamble a file opens with an early element of group 2 or 8, then its VR or a short length.
BARE_START = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00(UL|OB|CS|UI|DA|..\x00\x00)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Frame:
    """One image: a whole classic file, or one frame of an enhanced one."""

    path: Path
    header: pydicom.Dataset
    index: int

    def get(self, group: str, tag: str | int) -> Any:
        """An attribute, from this frame's functional groups, the shared ones or the top level."""
        per_frame = self.header.get("PerFrameFunctionalGroupsSequence")
        holders = [per_frame[self.index]] if per_frame else []
        holders += self.header.get("SharedFunctionalGroupsSequence") or []
        for holder in [*(item[group][0] for item in holders if item.get(group)), self.header]:
            if tag in holder and holder[tag].value not in (None, "", b""):
                return holder[tag].value
        return None

    @cached_property
    def position(self) -> Any:
        return self.get("PlanePositionSequence", "ImagePositionPatient")

    @cached_property
    def orientation(self) -> Any:
        return self.get("PlaneOrientationSequence", "ImageOrientationPatient")

    @cached_property
    def b_value(self) -> float | None:
        for tag in B_VALUE_TAGS:
            value = self.get("MRDiffusionSequence", tag)
            if number := re.match(
                r"\s*\[?(\d+(\.\d*)?)", value.decode("latin-1") if isinstance(value, bytes) else str(value)
            ):
                return float(number[1]) % 1e6  # GE adds a billion
        return None


@dataclass(frozen=True, eq=False)
class Series:
    frames: list[Frame]

    @property
    def header(self) -> pydicom.Dataset:
        return self.frames[0].header

    @property
    def description(self) -> str:
        return str(self.header.get("SeriesDescription") or self.header.get("ProtocolName") or "")

    @property
    def plane(self) -> str:
        cosines = np.array(self.frames[len(self.frames) // 2].orientation, float)
        return PLANES[np.abs(np.cross(cosines[:3], cosines[3:])).argmax()]

    def named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.description, re.IGNORECASE))

    @property
    def is_adc(self) -> bool:
        return "ADC" in (self.header.get("ImageType") or ()) or self.named("adc|apparent")

    @property
    def is_diffusion(self) -> bool:
        return self.is_adc or self.named("diff|dwi|hbv|bval") or any(frame.b_value for frame in self.frames)

    @property
    def is_ct(self) -> bool:
        return self.header.get("Modality") == "CT"

    def __str__(self) -> str:
        number, modality = self.header.get("SeriesNumber"), self.header.get("Modality")
        return f"series {number} '{self.description}' ({modality}, {self.plane}, {len(self.frames)} images)"


# Per kind of input, tests in order of preference.
WANTED: dict[str, list[Callable[[Series], bool]]] = {
    "t2": [lambda s: s.named("t2") and s.plane == "axial" and not s.is_diffusion],
    "adc": [lambda s: s.is_adc and not s.named("eadc|exp")],
    "hbv": [
        lambda s: not s.is_adc and s.named(r"calc.?b|hbv|high.?b|b.?[12]\d00"),
        lambda s: not s.is_adc and any((frame.b_value or 0) >= HIGH_B for frame in s.frames),
    ],
    "cine": [lambda s: s.named(r"sax|short.?axis|(^|[^a-z])sa([^a-z]|$)")],
    "ct": [lambda s: s.is_ct and s.plane == "axial"],
    "mr": [lambda s: not s.is_ct and not s.is_diffusion],
}


def looks_like_dicom(path: Path) -> bool:
    """By the file's ending or its first bytes. A DICOMDIR only lists other files, and does not count."""
    if path.name.upper() == "DICOMDIR":
        return False
    if path.suffix.lower() == ".dcm":
        return True
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or bool(BARE_START.match(start))


@dataclass(frozen=True)
class Identity:
    """Whose a file is. What the file does not say is empty."""

    study: str  # StudyInstanceUID
    patient: str  # PatientID
    date: str  # StudyDate, as YYYYMMDD
    modality: str


def identity_of(path: Path) -> Identity:
    keywords = ["StudyInstanceUID", "PatientID", "StudyDate", "Modality"]
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=keywords, force=True)
    if not header.get("StudyInstanceUID"):
        raise fault(path, found="a corrupt file (no StudyInstanceUID)", expected="DICOM", remedy="Copy it again.")
    return Identity(*(str(header.get(keyword) or "") for keyword in keywords))


def study_of(path: Path) -> str:
    return identity_of(path).study


def list_series(files: Iterable[Path], study: str | None) -> list[Series]:
    return _list_series(tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files), study)


@lru_cache(maxsize=2)  # a study is asked for one sequence after another
def _list_series(stamped: tuple[tuple[Path, int, int], ...], study: str | None) -> list[Series]:
    series: dict[str, dict[Any, Frame]] = defaultdict(dict)
    for path, _, _ in stamped:
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            uid = header.SeriesInstanceUID
            if "Rows" not in header and "Image Storage" in header.SOPClassUID.name:
                raise EOFError("it ends before its image")
        except Exception as error:  # pydicom raises many kinds for a damaged file
            raise fault(path, found=f"a corrupt file ({error})", expected="DICOM", remedy="Copy it again.") from None
        if "Rows" not in header or header.get("Modality") in ("SEG", "RTDOSE"):
            continue
        if study not in (None, header.get("StudyInstanceUID")):
            continue
        count = int(header.get("NumberOfFrames") or 1)
        check_shape(path, (header.Columns, header.Rows, count))
        for frame in (Frame(path, header, index) for index in range(count)):
            if frame.position and frame.orientation:
                # A second copy of a file is the same image, not another slice.
                series[uid][header.get("SOPInstanceUID"), frame.index, tuple(frame.position), frame.b_value] = frame
    return [Series(list(frames.values())) for frames in series.values()]


def pick_series(where: Path, available: list[Series], kind: str, chosen: str | None) -> Series:
    matches: list[Series] = []
    if chosen is not None:
        keys = ("SeriesNumber", "SeriesDescription", "SeriesInstanceUID")
        matches = [s for s in available if chosen.lower() in (str(s.header.get(key)).lower() for key in keys)]
    elif len({s.header.get("StudyInstanceUID") for s in available}) == 1:
        stacks = [s for s in available if len(s.frames) > 1 and not s.named("locali[sz]er|scout|survey")]
        for wanted in WANTED.get(kind, []):
            matches = matches or [s for s in stacks if wanted(s)]
        if not matches and len(available) == 1 and kind not in ("adc", "hbv"):
            matches = available
    if len(matches) != 1:
        raise fault(
            where,
            found=f"{len(matches) or 'no'} matching series among: {'; '.join(map(str, available)) or 'none'}",
            expected=f"one {kind} series of one study" if chosen is None else f"series {chosen}",
            remedy="Choose with --series NUMBER (several inputs: --series '{t2: 4, adc: 7}'), or give its own folder.",
        )
    return matches[0]
