"""Which of a study's series an input needs: by what a series is, then by what it is called."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from csam_monai.errors import fault
from csam_monai.io.dicom_cine import WHOLE_STACK, join_stacks
from csam_monai.io.dicom_geometry import affine_of, degrees_between, normal_of
from csam_monai.io.dicom_series import SHORTEST_T2_ECHO_MS, Series

HIGH_B = 750
SHORT_AXIS = r"sax|short.?axis|(?<![a-z])sa(?![a-z])"
COMPUTED_B = r"calc.?b|hbv|high.?b|synth"
Test = Callable[[Series], bool]


def _highest_b(series: Series) -> float:
    """A computed image may keep its source's b-value, or have none, and bear its own only in its name."""
    stated = max(series.b_values, default=0)
    is_computed = series.named(COMPUTED_B) or "CALC_BVALUE" in series.first.image_type
    if stated and not is_computed:
        return stated
    named = map(float, re.findall(r"(?i)(?<![a-z])b[ _=-]?(\d{3,4})(?!\d)", series.description))
    return max(stated + 1, *named, HIGH_B) if is_computed else max(named, default=0)


def _is_plain_mr(series: Series) -> bool:
    return not series.is_ct and not series.is_diffusion and not series.content


def _is_fat_suppressed(series: Series) -> bool:
    frame = series.first
    return "FS" in frame.all("ScanOptions") or "FAT" in frame.text("SpectrallySelectedSuppression")


def _is_original(series: Series) -> bool:
    return not series.first.is_derived


# kind of input: what a series must be
MUST_BE: dict[str, Test] = {
    "mr": lambda s: not s.is_ct and not s.is_diffusion and s.content in ("", "water", "fat", "opposed phase"),
    "t2": lambda s: s.is_t2 and s.content in ("", "water"),
    "adc": lambda s: s.content == "ADC",
    "hbv": lambda s: not s.is_ct and not s.content and _highest_b(s) >= HIGH_B,
    "cine": lambda s: _is_plain_mr(s) and s.has_phases,
    "ct": lambda s: s.is_ct,
    "calibrated": lambda s: not s.is_ct and s.content != "phase",
}
KNOWN_BY = {
    "t2": f", with an echo time of at least {SHORTEST_T2_ECHO_MS} ms",
    "hbv": f", with a b-value of at least {HIGH_B}",
    "cine": ", a stack with phases",
}
# kind of input: what else is taken if it is the only series, and nothing in it speaks against it
MAY_BE: dict[str, Test] = {
    "mr": lambda s: not s.is_ct and s.content not in ("phase", "imaginary"),
    "t2": lambda s: _is_plain_mr(s) and not s.first.echo_time,
    "cine": lambda s: _is_plain_mr(s) and s.is_still,
}
# kind of input: preferences in order; one that no series meets is passed over
PREFERRED: dict[str, list[Test]] = {
    "t2": [
        lambda s: s.plane == "axial",
        lambda s: not s.is_inversion_recovery and "EP" not in s.first.all("ScanningSequence"),
        lambda s: not _is_fat_suppressed(s),
        _is_original,
        lambda s: s.letter <= "b",  # not a later echo of a relaxation map
    ],
    "adc": [lambda s: s.plane == "axial", lambda s: s.first.content == "ADC"],
    "hbv": [lambda s: s.plane == "axial"],
    "cine": [
        lambda s: len(s.slices) >= WHOLE_STACK,
        lambda s: s.is_gated,
        _is_original,
        lambda s: s.named(SHORT_AXIS),
        lambda s: not s.named(r"lax|long.?axis|[234].?ch|[hv]la"),
        lambda s: np.abs(normal_of(s.first)).max() < 0.97,  # oblique to the body, as a short axis is
    ],
    "ct": [lambda s: s.plane == "axial", _is_original],
}


def _is_repeat(series: Series, other: Series, kind: str) -> bool:
    """Whether they are one protocol run twice. CT, and MR of unknown contrast, may be run again after an injection."""
    a, b = series.first, other.first
    if kind in ("ct", "calibrated") or (kind == "mr" and not series.is_t2) or (kind == "cine" and series.is_still):
        return False
    if a.text("SeriesInstanceUID") == b.text("SeriesInstanceUID") or degrees_between(a, b) > 15:
        return False
    own, others = [(*f.all("PixelSpacing"), f.echo_time, f.number("SliceThickness") or 0) for f in (a, b)]
    return series.b_values == other.b_values and np.allclose(own, others, rtol=0.2)


def _best(matches: list[Series], kind: str) -> list[Series]:
    for preferred in PREFERRED.get(kind, []):
        matches = list(filter(preferred, matches)) or matches
    if kind == "hbv":
        matches = [series for series in matches if _highest_b(series) == max(map(_highest_b, matches))]
    if len(matches) > 1 and all(_is_repeat(matches[0], other, kind) for other in matches[1:]):
        most = max(len(series.slices) for series in matches)
        finished = [series for series in matches if len(series.slices) >= 0.75 * most]
        return [max(finished, key=lambda series: series.recency)]
    return matches


def _matching(available: list[Series], kind: str, insist: bool) -> list[Series]:
    usable = [series for series in available if not series.is_stray and series.content != "localizer"]
    matches = [s for s in usable if not s.is_localizer and MUST_BE.get(kind, _is_plain_mr)(s)]
    if kind == "cine":
        matches = join_stacks(matches)
    stacks = [series for series in matches if len(series.slices) > 1 or "MOSAIC" in series.first.image_type]
    if matches:
        return _best(stacks or matches, kind)
    if insist:
        return usable
    others = [series for series in usable if not series.is_localizer] or usable
    if kind == "cine":
        others = [series for series in others if series.named(SHORT_AXIS)] or others
    return others if len(others) == 1 and MAY_BE.get(kind, MUST_BE.get(kind, _is_plain_mr))(others[0]) else []


def _is_chosen(series: Series, chosen: str) -> bool:
    """By description, UID, or numbers such as 4, 4b or 5-16,18."""
    names = series.description, series.first.text("SeriesInstanceUID")
    if chosen.strip().lower() in (name.lower() for name in names):
        return True
    for word in re.split(r"[\s,;()\[\]]+", chosen.lower()):
        if numbers := re.fullmatch(r"(\d+)(?:\.0|-(\d+))?([a-z]{0,2})", word):
            first, last, letter = numbers.groups()
            is_list = not re.search(r"[a-z_]{3}", chosen.lower())
            if is_list and int(first) <= series.numbers[0] <= int(last or first) and letter in ("", series.letter):
                return True
    return False


def pick_series(where: Path, available: list[Series], kind: str, chosen: str | None) -> Series:
    pool = available if chosen is None else [series for series in available if _is_chosen(series, chosen)]
    studies = {series.first.text("StudyInstanceUID") for series in pool}
    matches = _matching(pool, kind, insist=chosen is not None)
    if len(matches) == 1 and len(studies) == 1:
        return matches[0]
    if pool and all(series.is_stray for series in pool):
        remedy = "Put each stack in a folder of its own."
        raise fault(where, found=f"mixed orientation within {pool[0]}", expected="parallel slices", remedy=remedy)

    if len(pool) == 1 and "MOSAIC" not in pool[0].first.image_type:
        affine_of(f"{where}, {pool[0]}", pool[0].slices)  # insisting on it would not mend its geometry

    matched = {frame for series in matches for frame in series.frames}
    others = [series for series in available if series.first not in matched]
    listed = "; ".join(map(str, [*matches, *others])) or "none"
    found = f"{len(studies)} studies" if len(studies) > 1 else f"{len(matches) or 'no'} matching series"
    raise fault(
        where,
        found=f"{found} among: {listed}",
        expected=f"one {kind} series of one study{KNOWN_BY.get(kind, '')}"
        if chosen is None
        else f"series {chosen}, once",
        remedy="Choose with --series NUMBER (several inputs: --series '{t2: 4, adc: 7}'), with a manifest's series "
        "column, or give the series' own folder.",
    )
