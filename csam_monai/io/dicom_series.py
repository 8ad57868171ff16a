"""What a DICOM folder holds: whose it is, its series, and what each of them is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from os.path import commonprefix
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np

from csam_monai.geometry import PLANES
from csam_monai.io.dicom_frame import Frame, frames_of
from csam_monai.io.dicom_geometry import by_position, degrees_between, normal_of
from csam_monai.io.dicom_header import corrupt, looks_like_dicom, read_header
from csam_monai.io.scan import check_shape

__all__ = ["Identity", "Series", "identity_of", "list_series", "looks_like_dicom", "study_of"]

SHORTEST_T2_ECHO_MS = 50
LONGEST_CYCLE_MS = 2500
IMAGE_CLASSES = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.[24](\.1)?")  # CT and MR, classic and enhanced


@dataclass(frozen=True)
class Identity:
    """Whose a file is. What the file does not say is empty."""

    study: str  # StudyInstanceUID
    patient: str  # PatientID
    date: str  # StudyDate, as YYYYMMDD
    modality: str


def identity_of(path: Path) -> Identity:
    header = read_header(path)
    if not header.text("StudyInstanceUID"):
        raise corrupt(path, "it has no StudyInstanceUID")
    return Identity(*map(header.text, ("StudyInstanceUID", "PatientID", "StudyDate", "Modality")))


def study_of(path: Path) -> str:
    return identity_of(path).study


@dataclass(frozen=True, eq=False)
class Series:
    """Images of one kind in one plane: a DICOM series, a part of one that holds several, or several joined."""

    frames: list[Frame]
    letter: str = ""  # tells apart the parts of one DICOM series
    is_stray: bool = False  # one of the images in another plane that a series holds

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @cached_property
    def slices(self) -> list[list[Frame]]:
        return by_position(self.frames)

    @cached_property
    def numbers(self) -> list[int]:
        return sorted({int(frame.number("SeriesNumber") or 0) for frame in self.frames})

    @cached_property
    def description(self) -> str:
        names = list({frame.text("SeriesDescription", "ProtocolName") for frame in self.frames})
        return names[0] if len(names) == 1 else commonprefix(names).rstrip("0123456789") + "*"  # noqa: RUF071

    @property
    def plane(self) -> str:
        return PLANES[np.abs(normal_of(self.first)).argmax()]

    def named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.description, re.IGNORECASE))

    @cached_property
    def recency(self) -> tuple[Any, ...]:
        """Sorts later scans last. Of one scan that Siemens saved twice, the copy marked ND is not undistorted."""
        first, start = self.first, min(frame.acquired for frame in self.frames)
        return start, "ND" not in first.image_type, first.text("SeriesTime"), self.numbers

    @cached_property
    def b_values(self) -> set[float]:
        return {frame.b_value for frame in self.frames if frame.b_value is not None}

    @cached_property
    def content(self) -> str:
        """As `Frame.content`. Some makers mark a diffusion map by its name alone."""
        is_weighted = len(self.b_values) > 1 or "TRACEW" in self.first.image_type
        is_unmarked = self.first.content in ("", "map") and not is_weighted and not self.letter
        if (is_unmarked or self.first.content == "ADC") and self.named("(?<![a-z])e.?adc|exponential|exp.?adc"):
            return "exponential ADC"
        if is_unmarked and self.named("adc|apparent"):
            return "ADC"
        return self.first.content

    @property
    def is_ct(self) -> bool:
        return self.first.text("Modality") == "CT"

    @property
    def is_localizer(self) -> bool:
        return self.content == "localizer" or (self.named("locali[sz]er|scout|survey") and not self.is_gated)

    @property
    def is_diffusion(self) -> bool:
        if "ADC" in self.content or "DIFFUSION" in self.first.image_type or any(self.b_values):
            return True
        return not self.is_ct and self.named("diff|dwi|hbv|bval")

    @property
    def is_inversion_recovery(self) -> bool:
        return "IR" in self.first.all("ScanningSequence") or self.first.text("InversionRecovery") == "YES"

    @property
    def is_t2(self) -> bool:
        """By its echo time where that is known: a dual echo's proton density bears the same name."""
        if self.is_ct or self.is_diffusion:
            return False
        if self.first.echo_time:
            return self.first.echo_time >= SHORTEST_T2_ECHO_MS
        return self.first.text("AcquisitionContrast") == "T2" or self.named("t2")

    @cached_property
    def _triggers(self) -> list[float]:
        return [frame.trigger_time for frame in max(self.slices, key=len)]

    @property
    def is_gated(self) -> bool:
        """Whether one position's images run through a cycle, unlike those of a perfusion or relaxation series."""
        earliest, latest = min(self._triggers), max(self._triggers)
        inversions = {frame.number("InversionTime") for frame in max(self.slices, key=len)}
        return 2 * earliest < latest <= LONGEST_CYCLE_MS and len(inversions) == 1 and not self.is_inversion_recovery

    @property
    def is_still(self) -> bool:
        """One image at most positions; the others were repeated."""
        return 2 * sum(len(group) > 1 for group in self.slices) < len(self.slices)

    @property
    def has_phases(self) -> bool:
        return self.is_gated or (not self.is_still and not any(self._triggers))

    def __str__(self) -> str:
        runs = [[n for _, n in run] for _, run in groupby(enumerate(self.numbers), lambda pair: pair[1] - pair[0])]
        numbers = ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
        details = [self.first.text("Modality"), self.first.content]
        if self.letter and self.first.echo_time:
            details.append(f"TE {self.first.echo_time:g} ms")
        if self.is_gated:  # a cine follows its organ's axes, not the body's
            count = len(self.slices)
            details += [f"{count} slice{'s' * (count > 1)}", f"{len(self._triggers)} phases"]
        else:
            details += [self.plane, f"{len(self.frames)} images"]
        name = f" '{self.description}'" if self.description else ""
        return f"series {numbers}{self.letter}{name} ({', '.join(filter(None, details))})"


def grouped(frames: Iterable[Frame], key: Callable[[Frame], Any]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_plane(frames: list[Frame]) -> list[list[Frame]]:
    """Slices that differ by a few degrees stay together, to be refused as one stack and not read as part of it."""
    planes: list[list[Frame]] = []
    for alike in grouped(frames, lambda frame: frame.orientation):
        plane = next((plane for plane in planes if degrees_between(plane[0], alike[0]) < 15), None)
        if plane is None:
            planes.append(alike)
        else:
            plane += alike
    return planes


def _by_echo(frames: list[Frame]) -> list[list[Frame]]:
    """One echo's time may vary a little from slice to slice; several echoes meet at one position."""
    times = np.unique([frame.echo_time for frame in frames])
    starts = times[1:][times[1:] > 1.03 * times[:-1]]
    if not starts.size:
        return [frames]

    def echo(frame: Frame) -> int:
        return int(np.searchsorted(starts, frame.echo_time, "right"))

    slices = by_position(frames)
    if 2 * sum(len(set(map(echo, group))) > 1 for group in slices) <= len(slices):
        return [frames]
    return grouped(sorted(frames, key=echo), echo)


def _parts(frames: list[Frame]) -> list[Series]:
    parts = []
    for content in sorted(grouped(frames, lambda frame: frame.content), key=lambda group: group[0].content):
        planes = _by_plane(content)
        for plane in planes:
            is_stray = len(planes) > 1 and len(by_position(plane)) < 3
            parts += [Series(echo, is_stray=is_stray) for echo in _by_echo(plane)]
    stacks = [part for part in parts if not part.is_stray and part.first.content != "localizer"]
    if len(stacks) < 2:
        return parts
    lettered = [Series(stack.frames, ascii_lowercase[i % 26] * (i // 26 + 1)) for i, stack in enumerate(stacks)]
    return lettered + [part for part in parts if part not in stacks]


def list_series(files: Iterable[Path], study: str | None) -> list[Series]:
    """By series number. A damaged file is refused, since it may be the end slice of any of them."""
    series: dict[tuple[str, str], dict[Any, Frame]] = defaultdict(dict)
    for path in files:
        header = read_header(path)
        own_study, uid = header.text("StudyInstanceUID"), header.text("SeriesInstanceUID")
        if study and own_study and own_study != study:
            continue
        if not uid or (not header.has_pixels and IMAGE_CLASSES.fullmatch(header.text("SOPClassUID"))):
            raise corrupt(path, "it ends before its image")
        is_grey = (header.number("SamplesPerPixel") or 1) == 1
        if not (header.number("Rows") and header.has_pixels and is_grey) or header.text("Modality") in (
            "SEG",
            "RTDOSE",
        ):
            continue
        check_shape(path, [int(header.number(key) or 1) for key in ("Columns", "Rows", "NumberOfFrames")])
        for frame in frames_of(path, header):
            # A second copy of a file is the same image. Anonymisers may give different images one UID.
            image = frame.text("SOPInstanceUID"), frame.index, frame.position, frame.image_type, frame.b_value
            series[own_study, uid][*image, frame.trigger_time, frame.echo_time, frame.all("InstanceNumber")] = frame
    parts = [part for frames in series.values() for part in _parts(list(frames.values()))]
    return sorted(parts, key=lambda part: part.numbers)
