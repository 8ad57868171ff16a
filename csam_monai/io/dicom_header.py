"""The attributes of a DICOM file that the product uses, parsed once per file.

pydicom finds the elements. Their values are decoded here, because most of them repeat from file to file, and
pydicom's conversion and validation of each costs more than reading the image. pydicom is slow to import, so the
DICOM modules import it only when they meet a DICOM file.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csam_monai.errors import CsamError, fault

if TYPE_CHECKING:
    from pydicom import Dataset

KEYWORDS = (
    *("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "StudyDate", "Modality"),
    *("Manufacturer", "PatientID", "PatientSize", "PatientWeight"),
    *("SeriesNumber", "SeriesDescription", "ProtocolName", "InstanceNumber", "AcquisitionNumber"),
    *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime", "FrameAcquisitionDateTime", "SeriesTime"),
    *("ImageType", "FrameType", "ComplexImageComponent", "AcquisitionContrast"),
    *("ScanningSequence", "ScanOptions", "SequenceName", "EchoPulseSequence", "SpectrallySelectedSuppression"),
    *("EchoTime", "EffectiveEchoTime", "InversionTime", "InversionRecovery"),
    *("TriggerTime", "NominalCardiacTriggerDelayTime", "TemporalPositionIdentifier", "TemporalPositionIndex"),
    *("HeartRate", "NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified"),
    *("DiffusionBValue", "DiffusionDirectionality", "DiffusionGradientOrientation"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "PixelRepresentation", "RescaleSlope", "RescaleIntercept", "RescaleType"),
    *("RealWorldValueSlope", "RealWorldValueIntercept", "ReferencedSegmentNumber"),
)
# Sequences whose first item is read as if it stood beside them. Most are an enhanced file's functional groups.
NESTED = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("MRImageFrameTypeSequence", "CTImageFrameTypeSequence", "MREchoSequence", "MRModifierSequence"),
    *("MRDiffusionSequence", "DiffusionGradientDirectionSequence", "CardiacSynchronizationSequence"),
    *("PixelValueTransformationSequence", "RealWorldValueMappingSequence", "SegmentIdentificationSequence"),
)
# tag: name, VR where the file gives none, and the start of the private creator that owns it
PRIVATE = {
    0x0019100C: ("SiemensBValue", "IS", "SIEMENS"),
    0x0019100D: ("SiemensDirectionality", "CS", "SIEMENS"),
    0x0043102F: ("GEComponent", "SS", "GEMS"),
    0x00431039: ("GEBValue", "IS", "GEMS"),
    0x00651009: ("UIHBValue", "FD", "IMAGE PRIVATE"),
    0x20011003: ("PhilipsBValue", "FL", "PHILIPS"),
    0x20011004: ("PhilipsDirection", "CS", "PHILIPS"),
    0x2005100E: ("PhilipsScaleSlope", "FL", "PHILIPS"),
}
PHILIPS_FRAME, UNITS, CHARACTER_SET = 0x2005140F, 0x004008EA, 0x00080005
FRAME_COUNT, FUNCTIONAL_GROUPS, FIRST_PIXEL_TAG, PIXEL_DATA = 0x00280008, 0x52009229, 0x7FE00008, 0x7FE00010
BINARY = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
PLAIN_SYNTAXES = (None, "1.2.840.10008.1.2", "1.2.840.10008.1.2.1")  # little endian, not compressed
DIRECTORY_CLASS = b"1.2.840.10008.1.3.10"
# Without a preamble a file opens with an early element of group 2 or 8, then its VR or a short length.
BARE_START = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00(UL|OB|CS|UI|DA|.\x00\x00\x00)", re.DOTALL)
REMEMBERED_FILES = 8192  # a large study; about 3 kB each


@dataclass(frozen=True)
class Attributes:
    """Values by keyword, each a tuple of numbers or of words. An empty attribute is absent."""

    values: Mapping[str, tuple[Any, ...]]

    def all(self, keyword: str) -> tuple[Any, ...]:
        return self.values.get(keyword, ())

    def text(self, *keywords: str) -> str:
        """The first of these that is present, or nothing."""
        for keyword in keywords:
            if keyword in self.values:
                return "\\".join(map(str, self.values[keyword]))
        return ""

    def number(self, *keywords: str) -> float | None:
        for keyword in keywords:
            if keyword in self.values and not isinstance(self.values[keyword][0], str):
                return self.values[keyword][0]
        return None


@dataclass(frozen=True)
class Header(Attributes):
    """A file's top-level attributes."""

    pixels_at: int | None = None  # the offset of its pixels, where they can be read as they lie
    has_pixels: bool = False


def looks_like_dicom(path: Path) -> bool:
    """By the file's ending or its first bytes. A DICOMDIR only lists other files, and does not count."""
    if path.name.upper() == "DICOMDIR":
        return False
    if path.suffix.lower() == ".dcm":
        return True
    with path.open("rb", buffering=0) as stream:
        start = stream.read(256)
    return DIRECTORY_CLASS not in start and (start[128:132] == b"DICM" or bool(BARE_START.match(start)))


def corrupt(path: Path, reason: object) -> CsamError:
    return fault(path, found=f"a truncated or corrupt file ({reason})", expected="DICOM", remedy="Copy it again.")


@cache
def _wanted() -> dict[int, tuple[str, str, str]]:
    from pydicom.datadict import dictionary_VR, tag_for_keyword

    tags = {keyword: tag_for_keyword(keyword) or 0 for keyword in (*KEYWORDS, *NESTED)}
    return {tag: (keyword, dictionary_VR(tag), "") for keyword, tag in tags.items()} | PRIVATE


@cache
def _top_level_tags() -> list[Any]:
    return [*_wanted(), *map(_creator_of, PRIVATE)]


def _creator_of(tag: int) -> int:
    return tag & 0xFFFF0000 | 0x10


@lru_cache(maxsize=4096)
def _decode(raw: bytes, vr: str, little_endian: bool, character_set: tuple[str, ...]) -> tuple[Any, ...]:
    if vr in BINARY:
        count = len(raw) // struct.calcsize(BINARY[vr])
        return struct.unpack_from(f"{'<' if little_endian else '>'}{count}{BINARY[vr]}", raw)
    if character_set and (not raw.isascii() or b"\x1b" in raw):
        from pydicom.charset import convert_encodings, decode_bytes

        text = decode_bytes(raw, convert_encodings(list(character_set)), set())
    else:
        text = raw.decode("latin-1")
    words = tuple(word.strip(" \0") for word in text.split("\\"))
    if not any(words):
        return ()
    try:
        return tuple(map(float, words)) if vr in ("DS", "IS") else words
    except ValueError:  # anonymisers write words over numbers
        return ()


def _value(element: Any, usual_vr: str, character_set: tuple[str, ...]) -> tuple[Any, ...]:
    if not element.value and element.value != 0:
        return ()
    if isinstance(element.value, bytes):
        vr = usual_vr if element.VR in (None, "UN", "OB") else element.VR
        return _decode(element.value, vr, getattr(element, "is_little_endian", True), character_set)
    return (element.value,) if isinstance(element.value, str | int | float) else tuple(element.value)  # pydicom's own


def values_of(dataset: Dataset) -> dict[str, tuple[Any, ...]]:
    """The wanted attributes of a file's top level, or of one item of its functional groups."""
    elements = {int(element.tag): element for element in dataset.values()}
    wanted, values = _wanted(), {}
    character_set = _value(elements[CHARACTER_SET], "CS", ()) if CHARACTER_SET in elements else ()
    for tag, element in elements.items():
        if tag == UNITS and dataset[tag].value:
            unit = dataset[tag].value[0]
            values["RealWorldUnits"] = (str(unit.get("CodeValue", "")), str(unit.get("CodeMeaning", "")))
        elif tag == PHILIPS_FRAME and dataset[tag].VR == "SQ" and dataset[tag].value:
            # Its other attributes, such as the position, contradict the standard ones.
            values |= {name: v for name, v in values_of(dataset[tag].value[0]).items() if name.startswith("Philips")}
        elif tag in wanted:
            name, vr, owner = wanted[tag]
            if vr == "SQ":
                for item in (dataset[tag].value or [])[:1]:
                    values = values_of(item) | values
                continue
            if owner and _creator_of(tag) in elements:
                creator = _value(elements[_creator_of(tag)], "LO", ())
                if creator and not str(creator[0]).upper().startswith(owner):
                    continue
            if value := _value(element, vr, character_set):
                values[name] = value
    return values


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def read_header(path: Path) -> Header:
    return _read_header(path, _stamp(path))


@lru_cache(maxsize=REMEMBERED_FILES)  # finding the cases, and each input of a case, ask for the same files
def _read_header(path: Path, stamp: tuple[int, ...]) -> Header:
    from pydicom.filereader import read_partial

    is_multi_frame, has_pixels, pixels_at = False, False, None

    def at_the_end(tag: int, vr: str | None, length: int) -> bool:
        nonlocal is_multi_frame, has_pixels, pixels_at
        tag = int(tag)
        if tag < FUNCTIONAL_GROUPS:
            is_multi_frame = is_multi_frame or tag == FRAME_COUNT
            return False
        has_pixels = tag >= FIRST_PIXEL_TAG or is_multi_frame  # its groups are large, and wait until they are needed
        if tag == PIXEL_DATA and length != 0xFFFFFFFF:
            pixels_at = stream.tell()
        return has_pixels

    with path.open("rb") as stream:
        try:
            dataset = read_partial(stream, at_the_end, force=True, specific_tags=_top_level_tags())
            syntax = dataset.file_meta.get_item(0x00020010)
            is_plain = (_value(syntax, "UI", ())[0] if syntax else None) in PLAIN_SYNTAXES
            return Header(values_of(dataset), pixels_at if is_plain else None, has_pixels)
        except Exception as error:  # pydicom raises many kinds for a damaged file
            raise corrupt(path, error) from None


def read_dataset(path: Path, *, pixels: bool) -> Dataset:
    """The whole file, as pydicom has it."""
    import pydicom

    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:  # as in a file without a preamble
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def frame_attributes(path: Path, header: Header) -> Iterable[Mapping[str, tuple[Any, ...]]]:
    """For each frame: its own functional groups, over the shared ones, over the top level."""
    return _frame_attributes(path, _stamp(path)) if "NumberOfFrames" in header.values else [header.values]


@lru_cache(maxsize=64)
def _frame_attributes(path: Path, stamp: tuple[int, ...]) -> list[dict[str, tuple[Any, ...]]]:
    header = _read_header(path, stamp)
    try:
        dataset = read_dataset(path, pixels=False)
        common = dict(header.values)
        for shared in dataset.get("SharedFunctionalGroupsSequence") or []:
            common |= values_of(shared)
        frames = [common | values_of(own) for own in dataset.get("PerFrameFunctionalGroupsSequence") or []]
    except Exception as error:  # pydicom raises many kinds for a damaged file
        raise corrupt(path, error) from None
    count = header.number("NumberOfFrames") or 1
    if frames and len(frames) != count:
        raise corrupt(path, f"it describes {len(frames)} of its {count:g} frames")
    return frames or ([common] if count == 1 else [])  # frames with no groups have no place in the patient
