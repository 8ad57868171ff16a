"""How data sets for one task are laid out and named."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csam_monai.data.layouts.found import Found, Layout

NOTHING = "(?!)"  # a pattern that no word matches


@dataclass(frozen=True, eq=False)
class Conventions:
    """What a task adds to the general layouts. A pattern matches one whole word of a path, in lower case.

    Args:
        layouts: readers of the field's public data sets, by name. They are tried before the general ones.
        amend: completes what a layout found, from the files that lie beside the scans.
        mask_names: what the values of a mask mean, where its file name tells.
        phases: each phase that a scan may show -> a pattern for its names.
        phases_by_size: the phases of a series' labelled frames, from how many voxels each has labelled.
        person_words: what stands before a number that identifies a person, besides `patient` and the like.
        own_scans: words for a scan that the task takes.
        other_scans: words for a scan that it cannot use.
        label_words: words for the task's mask, besides `gt`, `seg` and the like.
        mask_input_words: each kind of input that is a mask -> its words.
        other_masks: words for masks that are neither.
    """

    layouts: Mapping[str, Layout] = field(default_factory=dict)
    amend: Callable[[Found], None] | None = None
    mask_names: Callable[[Path], Mapping[int, str] | None] | None = None
    phases: Mapping[str, str] = field(default_factory=dict)
    phases_by_size: Callable[[Sequence[int]], Sequence[str | None]] | None = None
    person_words: str = NOTHING
    own_scans: str = NOTHING
    other_scans: str = NOTHING
    label_words: str = NOTHING
    mask_input_words: Mapping[str, str] = field(default_factory=dict)
    other_masks: str = NOTHING
