"""The frames of a cine: which can be trusted, and which of those are end-diastole and end-systole."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csam_monai.tasks.heart.measures import Function, judged_function
from csam_monai.tasks.heart.profile import WALL, Profile, dark_among, interruption, thinned

UNLIKE = 0.5  # of the usual frame's correlation with the whole cine
# Over the median frame's. In a sound cine the myocardium is drawn up to half as large again in systole, and the
# doubt is up to twice as high.
WRONG_MASS, ODD_MASS, WRONG_DOUBT, ODD_DOUBT = 1.7, 0.8, 3.5, 2.2
FEWEST_FRAMES_OF_A_CURVE = 13  # with fewer, a true curve bends sharply at each
JUMP = 0.25  # of the largest volume, beyond both neighbouring frames
BRIEF = 0.1  # of the cycle: the volume changes little in this time near its extremes


def _mean_correlations(columns: np.ndarray) -> np.ndarray:
    """Of each with all, itself included. `np.corrcoef` would wake BLAS threads, which then spin beside the network."""
    standardised = (columns - columns.mean(0, float)) / columns.std(0, float)
    return (standardised * standardised.mean(1, keepdims=True)).mean(0)


def frames_without_signal(cine: np.ndarray) -> dict[int, str]:
    """Frame -> its fault, from the image (X, Y, Z, T) alone."""
    pixels = thinned(cine).reshape(-1, cine.shape[3])
    if not np.isfinite(pixels).all():
        return {}  # reading the frame refuses it
    dark = dark_among(pixels)
    faults = dict.fromkeys(np.flatnonzero(dark).tolist(), "left out as blank or dark")
    lit = np.flatnonzero(~dark & (np.ptp(pixels, axis=0) > 0))
    if len(lit) > 2:
        likeness = _mean_correlations(pixels[:, lit]) - 1 / len(lit)
        unlike = lit[likeness < UNLIKE * np.median(likeness)]
        faults |= (
            dict.fromkeys(unlike.tolist(), "left out as unlike the rest of the cine") if len(unlike) < len(lit) else {}
        )
    return faults


def _over_median(values: Mapping[int, float]) -> dict[int, float]:
    usual = float(np.median(list(values.values())))
    return {frame: value / usual if usual else 1.0 for frame, value in values.items()}


@dataclass(frozen=True)
class Cycle:
    """A cine of `count` frames, of which those in `frames` have a mask."""

    frames: Mapping[int, Profile]
    count: int

    @cached_property
    def volumes(self) -> dict[int, float]:
        """Of the cavity that most frames have, by frame. NaN where it is absent."""
        leading = Counter(frame.leading for frame in self.frames.values()).most_common(1)[0][0]
        return {number: frame.volume(leading) for number, frame in self.frames.items()}

    def _beside(self, frame: int, values: Mapping[int, float]) -> list[float]:
        """The values of the two frames next to it, if both have one. The cycle closes on itself."""
        beside = [values.get((frame + step) % self.count, np.nan) for step in (-1, 1)]
        return beside if np.isfinite(beside).all() else []

    def _jumps(self, frame: int, volumes: Mapping[int, float]) -> bool:
        beside, jump = self._beside(frame, volumes), JUMP * max(volumes.values())
        return bool(beside) and not min(beside) - jump < volumes[frame] < max(beside) + jump

    def failed(self) -> list[int]:
        """Frames whose mask cannot be of the same heart as the others'."""
        failed = {number for number, volume in self.volumes.items() if np.isnan(volume)}
        interrupted = {number for number, frame in self.frames.items() if interruption(frame)}
        if len(interrupted) < len(self.frames) / 2:  # otherwise the stack is at fault, and all its volumes are refused
            failed |= interrupted
        volumes = {number: volume for number, volume in self.volumes.items() if number not in failed}
        if len(volumes) < 3:  # of two frames, neither is the odd one
            return sorted(failed)
        walls = _over_median({number: math.fsum(self.frames[number].ml.get(WALL, ())) for number in volumes})
        doubts = _over_median({number: self.frames[number].doubt for number in volumes})
        for number in volumes:
            is_wrong = not 1 / WRONG_MASS < walls[number] < WRONG_MASS or doubts[number] > WRONG_DOUBT
            # With few frames a true end-systole is a jump too, so a jump alone proves nothing.
            is_odd = walls[number] < ODD_MASS or doubts[number] > ODD_DOUBT
            if is_wrong or (is_odd and self._jumps(number, volumes)):
                failed.add(number)
        return sorted(failed)

    def ranked(self) -> list[int]:
        """The sound frames, from the fullest to the emptiest."""
        volumes, failed = self.volumes, self.failed()
        return sorted((number for number in volumes if number not in failed), key=lambda number: -volumes[number])

    def _may_be_hidden(self, extreme: int) -> bool:
        """Whether the true extreme may lie in the unsound frames next to this one."""
        sound, volumes = self.ranked(), self.volumes
        swing = volumes[sound[0]] - volumes[sound[-1]]
        for step in (-1, 1):
            gap = next(n for n in range(self.count) if (extreme + (n + 1) * step) % self.count in sound)
            beyond = volumes[(extreme + (gap + 1) * step) % self.count]
            if gap > BRIEF * self.count and (gap > 1 or abs(beyond - volumes[extreme]) < swing / 2):
                return True
        return False

    def _signs(self) -> dict[str, float]:
        """Of the whole curve: how far a frame strays from the mean of its neighbours, over the largest volume."""
        volumes = self.volumes
        sound = {number: volumes[number] for number in self.ranked()}
        # A cine that is triggered by the R wave stops short of the next, so its ends need not meet.
        inner = [number for number in sound if 0 < number < self.count - 1 and self._beside(number, sound)]
        if len(inner) < FEWEST_FRAMES_OF_A_CURVE:
            return {}
        strays = [abs(sound[number] - np.mean(self._beside(number, sound))) for number in inner]
        return {"rough_curve": float(max(strays) / max(sound.values()))}

    def function(self, all_frames_tried: bool) -> tuple[dict[str, int], Function]:
        """The frames of ED and ES, as far as they are known, and the function between them.

        Where a person drew only some frames, the others were passed over by choice and hide nothing.
        """
        ranked = self.ranked()
        if len(ranked) < 2:
            return {}, Function(refusals=["no volumes: fewer than two frames have a sound mask"])
        extremes = {"ED": ranked[0], "ES": min(ranked, key=lambda frame: self.volumes[frame])}  # of equals, the first
        hidden = [phase for phase, frame in extremes.items() if all_frames_tried and self._may_be_hidden(frame)]
        function = judged_function(*(None if phase in hidden else self.frames[extremes[phase]] for phase in extremes))
        function.refusals += [f"no ejection fraction: {phase} may be among the frames left out" for phase in hidden]
        function.signs |= self._signs()
        return {phase: frame for phase, frame in extremes.items() if phase not in hidden}, function
