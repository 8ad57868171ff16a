"""One DICOM image, and what it is, whichever maker's attributes say so."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from csam_monai.io.dicom_header import Attributes, Header, frame_attributes

COMPONENTS = {
    **dict.fromkeys(("P", "PHASE", "PHASE MAP", "VELOCITY MAP"), "phase"),
    **dict.fromkeys(("R", "REAL"), "real"),
    **dict.fromkeys(("I", "IMAGINARY"), "imaginary"),
}
GE_COMPONENTS = {1: "phase", 2: "real", 3: "imaginary"}
# Images that a scanner computes from others, and may store in their series: the image type's word, and ours.
MAPS = {
    **dict.fromkeys(("EADC", "EXP"), "exponential ADC"),
    **dict.fromkeys(("ADC", "DADC"), "ADC"),
    **dict.fromkeys(("FA", "ANISO"), "anisotropy"),
    **dict.fromkeys(("W", "WATER"), "water"),
    **dict.fromkeys(("F", "FAT"), "fat"),
    **dict.fromkeys(("OP", "OPP", "OUT"), "opposed phase"),
    "MAP": "map",
}


@dataclass(frozen=True, eq=False)
class Frame(Attributes):
    """One image: a whole classic file, or one frame of an enhanced one."""

    path: Path
    index: int
    header: Header

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @property
    def position(self) -> tuple[float, ...]:
        return self.all("ImagePositionPatient")

    @property
    def orientation(self) -> tuple[float, ...]:
        return self.all("ImageOrientationPatient")

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.number("Rows") or 0), int(self.number("Columns") or 0)

    @property
    def pixels(self) -> tuple[float, ...]:
        """The spacing of rows and of columns, and their numbers."""
        return *self.all("PixelSpacing"), *self.shape

    @property
    def image_type(self) -> tuple[str, ...]:
        return self.all("FrameType") or self.all("ImageType")

    @property
    def is_derived(self) -> bool:
        return self.image_type[:1] == ("DERIVED",)

    @property
    def content(self) -> str:
        """Empty for an ordinary magnitude image; else what it shows instead, such as phase or ADC."""
        component = self.text("ComplexImageComponent")
        return _content(self.image_type, component) or GE_COMPONENTS.get(int(self.number("GEComponent") or 0), "")

    @property
    def echo_time(self) -> float:
        return self.number("EffectiveEchoTime", "EchoTime") or 0

    @property
    def trigger_time(self) -> float:
        return self.number("NominalCardiacTriggerDelayTime") or self.number("TriggerTime") or 0

    @cached_property
    def b_value(self) -> float | None:
        """In s/mm2. Philips may leave the standard attribute 0 beside its own, and GE adds a billion."""
        keywords = ["DiffusionBValue", "SiemensBValue", "PhilipsBValue", "UIHBValue"]
        if "EP" in (self.all("ScanningSequence") or ["EP"]):  # GE's attribute means other things in other sequences
            keywords.append("GEBValue")
        stated = [value % 1e6 for value in map(self.number, keywords) if value is not None and value >= 0]
        if stated:
            return next(filter(None, stated), 0)
        in_name = re.search(r"ep_b(\d+)", self.text("SequenceName"))  # outlives the private tags of Siemens
        return float(in_name[1]) if in_name else None

    @property
    def is_trace(self) -> bool:
        """Whether a diffusion image already combines its directions."""
        gradient = self.all("DiffusionGradientOrientation")
        return (
            self.text("DiffusionDirectionality", "SiemensDirectionality", "PhilipsDirection") in ("ISOTROPIC", "I")
            or "TRACEW" in self.image_type
            or (bool(gradient) and not any(gradient))
        )

    @cached_property
    def acquired(self) -> str:
        """Date and time, as text that sorts."""
        if self.text("AcquisitionTime") and not self.text("FrameAcquisitionDateTime"):
            return self.text("AcquisitionDate", "StudyDate") + self.text("AcquisitionTime").replace(":", "")
        return self.text("FrameAcquisitionDateTime", "AcquisitionDateTime")

    @property
    def acquisition_order(self) -> tuple[str, float, float, int]:
        return self.acquired, self.number("AcquisitionNumber") or 0, self.number("InstanceNumber") or 0, self.index


@lru_cache(maxsize=256)
def _content(image_type: tuple[str, ...], component: str) -> str:
    details = image_type[2:]  # the first two say only original or derived, and primary or secondary
    words = {word for detail in details for word in re.split("[ _]", detail)}
    if "LOCALIZER" in words:
        return "localizer"
    for detail in (component, *details):
        if detail in COMPONENTS:
            return COMPONENTS[detail]
    if "SAT" in words:  # as in FAT_SAT
        words.discard("FAT")
    return next((content for word, content in MAPS.items() if word in words), "")


def frames_of(path: Path, header: Header) -> list[Frame]:
    """Those that have a place in the patient. Screenshots, for one, have none."""
    frames = [Frame(values, path, index, header) for index, values in enumerate(frame_attributes(path, header))]
    return [frame for frame in frames if (len(frame.position), len(frame.orientation), len(frame.pixels)) == (3, 6, 4)]
