"""What a bundle takes and gives."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from csam_monai.data.conventions import Conventions
from csam_monai.errors import CsamError, choose
from csam_monai.geometry import Grid, Stack
from csam_monai.io.mask_rules import IGNORED, MaskRules
from csam_monai.io.mask_values import Legend, stated_values
from csam_monai.io.scan import Scan

KINDS = ("mr", "cine", "t2", "hbv", "adc", "ct", "calibrated")


@dataclass
class Task:
    """A bundle's inputs and labels. A subclass adds what is particular to its organ; a user's own task needs none.

    Args:
        name: the bundle's.
        inputs: manifest column -> kind of scan (`KINDS`), in channel order. The first sets the grid.
        labels: structure -> value in the masks, 1 to N. Only a task that has `questions` may have none.
        label_values: value or name in the user's masks -> label, 0 or "ignore". It overrules what the masks say.
        series: the DICOM series to take, by number or description; a dict for several inputs.
        trained_on: what training saw (`pixel_mm`, `slice_mm`, `views`, `questions`). A run writes it into its bundle.
        spacing_tolerance: a scan whose spacing lies further than this factor outside the trained range is refused.
    """

    conventions: ClassVar[Conventions] = Conventions()
    mask_rules: ClassVar[MaskRules] = MaskRules()
    questions: ClassVar[tuple[str, ...]] = ()  # the yes-or-no labels of a task that classifies
    mask_inputs: ClassVar[Mapping[str, Mapping[str, int]]] = {}  # kinds of input that are masks, and their labels
    codes: ClassVar[Mapping[str, Any]] = {}  # structure -> its coded category and type, for DICOM SEG
    names_views: ClassVar[bool] = True  # False where a stack follows the organ, at any angle to the patient
    any_finer_spacing: ClassVar[bool] = False  # True where all three axes are averaged down to a fixed grid
    finest_pixel_mm: ClassVar[float] = math.inf  # scanners go this fine for the organ, whatever training saw

    name: str
    inputs: Mapping[str, str]
    labels: Mapping[str, int] = field(default_factory=dict)
    label_values: Mapping[Any, int | str] | None = None
    series: Any = None
    trained_on: Mapping[str, Any] | None = None
    spacing_tolerance: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Mapping) or not self.inputs:
            raise CsamError(f'--inputs is {self.inputs!r}; give columns and kinds, as in {{"image": "t2"}}.')
        for kind in self.inputs.values():
            choose("kind of input", kind, dict.fromkeys([*KINDS, *self.mask_inputs]))
        if not isinstance(self.labels, Mapping) or set(self.labels.values()) != set(range(1, len(self.labels) + 1)):
            raise CsamError(f'--labels is {self.labels!r}; number the structures from 1, as in {{"a": 1, "b": 2}}.')
        if not self.labels and not self.questions:
            raise CsamError("The task has no labels. Name at least one structure, as in --labels '{\"a\": 1}'.")
        if len(self.labels) >= IGNORED:
            raise CsamError(f"--labels names {len(self.labels)} structures; the limit is {IGNORED - 1}.")
        if self.inputs[self.first_input] in self.mask_inputs:
            raise CsamError(f"--inputs begins with the mask {self.first_input}; put an image first, to set the grid.")
        stated_values(self.label_values, self.labels)
        if isinstance(self.series, Mapping):
            for name in self.series:
                choose("input in --series", name, self.inputs)

    @property
    def in_channels(self) -> int:
        return len(self.inputs)

    @property
    def out_channels(self) -> int:
        return len(self.labels) + 1

    @property
    def classifies(self) -> bool:
        return bool(self.questions)

    @property
    def first_input(self) -> str:
        return next(iter(self.inputs))

    def legend(self, kind: str | None = None) -> Legend:
        """What the values mean in the task's masks, or in its mask inputs of this kind."""
        if kind is None:
            return Legend(self.labels, self.mask_rules, stated_values(self.label_values, self.labels))
        return Legend(self.mask_inputs[kind], self.mask_rules)

    def stack_of(self, grid: Grid) -> Stack:
        """The working orientation of a scan."""
        return Stack.of(grid)

    def view_of(self, grid: Grid) -> str:
        return grid.plane

    def check_input(self, name: str, scan: Scan) -> None:
        """Refuse an input that is sound for its kind but cannot serve this task."""

    def remedy_for_missing(self, name: str) -> str:
        return "Add it."

    def series_for(self, name: str) -> str | None:
        chosen = self.series if name == self.first_input else None
        if isinstance(self.series, Mapping):
            chosen = self.series.get(name)
        return None if chosen is None else str(chosen)
