"""What a task knows about its masks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from csam_monai.geometry import Grid

IGNORED = 255  # in a label array: not annotated, so neither structure nor background


@dataclass(frozen=True)
class Impossible:
    """Why a mask cannot be right, and the relabelling (label now -> label meant) that would make it so."""

    found: str
    expected: str
    mend: Mapping[int, int]


# Takes labels with their slices last, a grid of their spacing and directions, and the task's labels.
AnatomyCheck = Callable[[np.ndarray, Grid, Mapping[str, int]], Impossible | None]


@dataclass(frozen=True)
class MaskRules:
    """What a task adds to the general reading of masks.

    Rules go by a label's name, so one set serves the task's labels and its mask inputs. A pattern must match a whole
    name, written in lower case without separators.

    Args:
        synonyms: label -> a pattern for its other names.
        background: a pattern for structures that are known to be none of the labels.
        unnamed: stored value -> label, for values that have no name and are not a label's own.
        repeated: labels that a scan can hold several of, each under a name of its own.
        anatomy: finds masks that no patient could have.
    """

    synonyms: Mapping[str, str] = field(default_factory=dict)
    background: str | None = None
    unnamed: Mapping[int, str] = field(default_factory=dict)
    repeated: tuple[str, ...] = ()
    anatomy: AnatomyCheck | None = None
