"""What kind of scan each input is, and so how it is normalised."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from csam_monai.data import Case
from csam_monai.data.task import KINDS
from csam_monai.data.words import column_name, sequence_named
from csam_monai.errors import CsamError
from csam_monai.io import Scan, Source, read_scan
from csam_monai.planning.choice import Choice
from csam_monai.planning.measuring import Measures
from csam_monai.transforms.normalise import UNCALIBRATED
from csam_monai.transforms.plausible import check_intensities

SCANS_TO_LOOK_AT = 9
CALIBRATED_WORDS = re.compile(r"pet|pt|suv\w*|nonorm|\w*map|ktrans|pdff|fa|md|qsm|cbf|cbv|dose")
AIR_HU, LEAST_AIR = (-1100, -800), 0.02
LEAST_AIR_OVER_MIRROR = 5  # a phase image or a subtraction is as often far above zero as far below it
ROOM = 0.5  # kept on each side of the structures' values, as a share of their range
DEVIATIONS = 8  # that the kept range spans after normalisation


def _can_be(kind: str, scan: Scan) -> bool:
    try:
        check_intensities(scan, kind)
    except CsamError:
        return False
    return True


def _shows_air(scan: Scan) -> bool:
    sample = scan.array[::3, ::3, ::3]
    air, opposite = (np.mean((values > AIR_HU[0]) & (values < AIR_HU[1])) for values in (sample, -1.0 * sample))
    return bool(air > max(LEAST_AIR, LEAST_AIR_OVER_MIRROR * opposite)) and _can_be("ct", scan)


def _read(source: Source, kinds: Sequence[str]) -> tuple[Scan, str] | None:
    """With the first kind that it can be read as: DICOM says what it is, and is refused as anything else."""
    for kind in kinds:
        with suppress(CsamError):  # the check names a file that cannot be read at all
            scan = read_scan(source, kind).volume(0)
            return replace(scan, array=np.nan_to_num(scan.array)), kind
    return None


def _kind_of_one(source: Source, word: str) -> tuple[str, str] | None:
    words = [*column_name(word).split("_"), column_name(word).replace("_", "")]
    named = next((kind for kind in map(sequence_named, words) if kind in KINDS), "mr")
    if (read := _read(source, [named, "mr", "ct"])) is None:
        return None
    scan, kind = read
    if kind != named:
        return kind, "its DICOM header says so"
    if named in ("ct", "adc"):
        if _can_be(named, scan):
            return named, f"its name says {named.upper()}, and its values fit"
        return "calibrated", f"its name says {named.upper()}, but its values are not in the usual units"
    if any(map(CALIBRATED_WORDS.fullmatch, words)):
        return "calibrated", "its name says that it is a map"
    if _shows_air(scan):
        return "ct", "it shows air near -1000, as Hounsfield units do"
    return named, "neither its name nor its values show a fixed scale" if named == "mr" else "its name says so"


def _kind(word: str, sources: Sequence[Source]) -> tuple[str, str]:
    """The kind of most of the scans, and why. Those that cannot be of it are refused when all are checked."""
    step = len(sources) // SCANS_TO_LOOK_AT + 1
    votes = Counter(filter(None, (_kind_of_one(source, word) for source in sources[::step])))
    return max(votes, key=votes.__getitem__, default=("mr", "no scan could be read"))


def plan_kinds(words: Mapping[str, str], cases: Sequence[Case], has_frames: bool) -> tuple[dict[str, str], str]:
    """Each input's kind, from the data set's word for it and from its values, and the reasons."""
    found = {name: _kind(word, [c.inputs[name] for c in cases if name in c.inputs]) for name, word in words.items()}
    if has_frames:
        first = next(iter(found))
        found[first] = "cine", "its masks have frames, and each labelled frame is a case"
    reasons = " ".join(f"{name}: {reason}." for name, (_, reason) in found.items())
    return {name: kind for name, (kind, _) in found.items()}, f"{reasons} --inputs overrules this."


def plan_scales(inputs: Mapping[str, str], cases: Sequence[Measures]) -> tuple[dict[str, list[float]], Choice]:
    """[low, high, centre, span] for each input whose values mean the same in every scan."""
    scales, told = {}, []
    for channel, (name, kind) in enumerate(inputs.items()):
        if kind in UNCALIBRATED:
            told.append(f"{name} by each scan's own mean and deviation")
            continue
        marked = [case for case in cases if case.structures]
        low, high = np.percentile([s.values[channel] for case in marked for s in case.structures.values()], [0.5, 99.5])
        # A uniform structure must still stand out from what surrounds it.
        around = np.median([case.values_around[channel] for case in marked])
        low, high = min(low, around), max(high, around)
        room = ROOM * (high - low) or 1.0
        low, high = low - room, high + room
        digits = 3 - int(np.floor(np.log10(high - low)))
        scales[name] = [round(float(x), digits) for x in (low, high, (low + high) / 2, (high - low) / DEVIATIONS)]
        told.append(f"{name} on one scale, from {scales[name][0]:g} to {scales[name][1]:g}")
    reasons = ["MR has no absolute scale."] * (len(scales) < len(inputs))
    reasons += ["Calibrated values keep their meaning: the range is the structures' own, with room."] * bool(scales)
    return scales, Choice("normalisation", "; ".join(told), " ".join(reasons))
