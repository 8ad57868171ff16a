"""Which label each stored value of a mask stands for: the user's word first, then its name, then its number."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from csam_monai.errors import CsamError, fault, listing
from csam_monai.io.mask_files import StoredMask
from csam_monai.io.mask_names import label_named, means_background, means_ignored, says_nothing, squashed
from csam_monai.io.mask_rules import IGNORED, MaskRules


def stated_values(label_values: Any, labels: Mapping[str, int]) -> dict[int | str, int]:
    """`--label_values`, checked: a stored value or a squashed name -> 0, a label or `IGNORED`."""
    if not isinstance(label_values or {}, Mapping):
        raise CsamError(f"--label_values is {label_values!r}; map stored values to labels, as in '{{255: 1}}'.")
    targets = {"background": 0, "ignore": IGNORED, **labels} | {str(value): value for value in (0, *labels.values())}
    stated: dict[int | str, int] = {}
    for stored, target in (label_values or {}).items():
        if str(target) not in targets:
            raise CsamError(
                f"--label_values {label_values} maps to a value that is not among {labels}, 0 or 'ignore': {target!r}."
            )
        is_number = str(stored).removeprefix("-").isdecimal()
        stated[int(stored) if is_number else squashed(str(stored))] = targets[str(target)]
    return stated


@dataclass(frozen=True)
class Legend:
    """All that decides what the values of one kind of mask mean.

    Args:
        labels: structure -> label.
        rules: the task's.
        stated: from `stated_values`; None for a mask that `--label_values` does not apply to.
    """

    labels: Mapping[str, int]
    rules: MaskRules = field(default_factory=MaskRules)
    stated: Mapping[int | str, int] | None = None

    def by_user(self, value: int, name: str) -> int | None:
        stated = self.stated or {}
        return stated.get(squashed(name), stated.get(value))

    def by_word(self, value: int, name: str) -> int | None:
        """What the user or the name says that a value is."""
        for label in (self.by_user(value, name), label_named(name, self.labels, self.rules)):
            if label is not None:
                return label
        if means_ignored(name):
            return IGNORED
        return 0 if means_background(name, self.rules) else None

    def left_out(self, mask: StoredMask) -> list[int]:
        """Structures stored by themselves beside all of the task's own, which they therefore cannot be."""
        meanings = {value: self.by_word(value, name) for value, name in mask.names.items()}
        complete = set(self.labels.values()) <= set(meanings.values())
        if not mask.separate or not complete or set(self.labels) & set(self.rules.repeated):
            return []
        return [value for value, label in meanings.items() if label is None]

    def meanings(self, mask: StoredMask, present: Collection[int]) -> dict[int, int]:
        """Stored value -> label, for the values that are present. Refuses those whose meaning is in doubt."""
        said = {value: self.by_word(value, mask.names.get(value, "")) for value in {*present, *mask.names} - {0}}
        said |= dict.fromkeys(self.left_out(mask), 0)
        named = {value for value, name in mask.names.items() if value and not says_nothing(name)}
        # A number means nothing once a name has given its label to another value.
        by_number = {label: label for label in set(self.labels.values()) - {said[value] for value in named}}
        if not named:
            by_number |= {value: self.labels[own] for value, own in self.rules.unnamed.items() if own in self.labels}
        meanings = {}
        for value in present:
            label = said[value]
            # Whoever states some values has looked at them all, and means the rest as they are.
            if label is None and (value not in named or (self.stated and not mask.separate)):
                label = by_number.get(value)
            if label is not None:
                meanings[value] = label
        if unknown := sorted(set(present) - set(meanings)):
            raise self._unknown(mask, unknown)
        return meanings | ({0: self.stated[0]} if self.stated and 0 in self.stated else {})

    def option(self, mask: StoredMask, changes: Mapping[int, int | str]) -> str:
        """`--label_values` as it should be typed: what was stated already, with these changes."""
        entries: dict[int | str, int | str] = dict(self.stated or {})
        for value, label in changes.items():
            name = mask.names.get(value, "")
            # Editors and folders number the same structure differently from case to case.
            by_name = (mask.separate or mask.from_editor) and not says_nothing(name)
            entries[squashed(name) if by_name or squashed(name) in entries else value] = label
        pairs = (
            f"{json.dumps(key, ensure_ascii=False)}: {'ignore' if to == IGNORED else to}" for key, to in entries.items()
        )
        return f"--label_values '{{{', '.join(pairs)}}}'"

    def _unknown(self, mask: StoredMask, values: list[int]) -> CsamError:
        described = (f"{value} ('{mask.names[value]}')" if value in mask.names else value for value in values)
        remedy = "Correct the mask's values or names."
        if self.stated is not None:
            option = self.option(mask, dict.fromkeys(values[:6], "LABEL"))
            remedy = f"Correct the mask, or say what each is with {option}, where LABEL is one of these or ignore."
        known = listing(["0 background", *(f"{value} {name}" for name, value in self.labels.items())], 20)
        return fault(mask.name, found=f"the label value {listing(described)}", expected=f"only {known}", remedy=remedy)
