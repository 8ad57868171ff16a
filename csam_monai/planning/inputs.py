"""What kind of scan each input is, and so how it is normalised."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from csam_monai.data import Case
from csam_monai.data.words import column_name, sequence_named
from csam_monai.errors import CsamError
from csam_monai.io import Scan, read_scan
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


def _kind(word: str, name: str, cases: Sequence[Case]) -> tuple[str, str]:
    """The kind, and why. Cases that are unlike most are refused when all are checked."""
    words = [*column_name(word).split("_"), column_name(word).replace("_", "")]
    named = next(filter(None, map(sequence_named, words)), None)
    votes = []
    for case in cases[:: -(-len(cases) // SCANS_TO_LOOK_AT)]:
        try:
            scan = read_scan(case.inputs[name], named if named in ("t2", "adc", "hbv", "ct") else "mr").volume(0)
        except (CsamError, KeyError):  # the check names it
            continue
        scan = replace(scan, array=np.nan_to_num(scan.array))
        votes.append((_shows_air(scan), named in ("ct", "adc") and _can_be(named, scan)))
    shows_air, has_usual_units = np.mean(votes, axis=0) >= 0.5 if votes else (False, True)
    if named in ("ct", "adc"):
        if has_usual_units:
            return named, f"its name says {named.upper()}, and its values fit"
        return "calibrated", f"its name says {named.upper()}, but its values are not in the usual units"
    if any(map(CALIBRATED_WORDS.fullmatch, words)):
        return "calibrated", "its name says that it is a map"
    if shows_air:
        return "ct", "it shows air near -1000, as Hounsfield units do"
    if named in UNCALIBRATED:
        return str(named), "its name says so"
    return "mr", "neither its name nor its values show a fixed scale"


def plan_kinds(words: Mapping[str, str], cases: Sequence[Case], has_frames: bool) -> tuple[dict[str, str], str]:
    """Each input's kind, from the data set's word for it and from its values, and the reasons."""
    found = {name: _kind(word, name, cases) for name, word in words.items()}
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
