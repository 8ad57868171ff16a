"""The structures that a data set's masks hold, under names that can head a column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from csam_monai.data import Case
from csam_monai.data.words import column_name
from csam_monai.errors import CsamError, listing, raise_all
from csam_monai.io import BLANK, Source
from csam_monai.io.mask_files import read_mask, values_in
from csam_monai.io.mask_names import means_background, means_ignored, says_nothing, squashed
from csam_monai.io.mask_rules import IGNORED, MaskRules
from csam_monai.planning.choice import Choice

Key = int | str  # a stored value; or a name, where masks number one structure differently from case to case
WHITE = (255, 65535)  # what some editors store for the only structure
EXAMPLE = """--labels '{"organ": [1, 2], "lesion": 3, "background": 4, "ignore": 5}'"""


@dataclass(frozen=True)
class Held:
    """What one mask holds: each structure's key -> its name there, which may be empty."""

    names: Mapping[Key, str]
    has_frames: bool = False
    as_files: bool = False  # one for each structure, which a task finds by its labels' names
    fault: str | None = None


@dataclass(frozen=True)
class Labels:
    """`labels` and `label_values`, as a `Task` takes them."""

    labels: dict[str, int]
    label_values: dict[Key, int | str] | None
    choice: Choice


def held_by(case: Case) -> Held:
    source: Source = case.label or BLANK
    if source == BLANK:
        return Held({})
    try:
        mask = read_mask(source)
    except CsamError as error:
        return Held({}, fault=str(error))
    names: dict[Key, str] = {}
    for value in sorted({value for layer in mask.layers for value in values_in(layer.array)}):
        name = "" if says_nothing(mask.names.get(value, "")) else mask.names[value]
        names[squashed(name) if name and (mask.separate or mask.from_editor) else value] = name
    return Held(names, any(layer.array.ndim == 4 for layer in mask.layers), as_files=bool(source.parts))


def _in_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: (isinstance(key, str), key))


def _column(name: str, key: Key) -> str:
    return column_name(name) or f"label_{key}".replace("-", "minus_")


def _named_by_data(masks: Sequence[Held]) -> dict[Key, str]:
    spellings: dict[Key, dict[str, str]] = {}
    for mask in masks:
        for key, name in mask.names.items():
            spellings.setdefault(key, {}).update({squashed(name): name} if name else {})
    names: dict[Key, str] = {}
    for key in _in_order(spellings):
        if len(spellings[key]) > 1:  # so the value means nothing, and each name stands for itself
            names |= {own: _column(name, key) for own, name in sorted(spellings[key].items())}
        else:
            name = _column(next(iter(spellings[key].values()), ""), key)
            # ER+ and ER- are two structures, though a column cannot show it.
            is_taken = isinstance(key, int) and any(
                isinstance(other, int) and squashed(own) == squashed(name) for other, own in names.items()
            )
            names[key] = f"{name}_{key}" if is_taken and _is_structure(name) else name
    unnamed = [key for key, known in spellings.items() if not known]
    if len(unnamed) == len(names) > 1 and set(unnamed) & set(WHITE) and all(len(mask.names) < 2 for mask in masks):
        values = _in_order(unnamed)
        raise CsamError(
            f"The masks hold the values {listing(values)}, but never two of them, so these may be one structure. "
            f"""If so, give --labels '{{"NAME": {values}}}'; otherwise name each, as in {EXAMPLE}."""
        )
    first_spelling: dict[str, str] = {}
    return {key: first_spelling.setdefault(squashed(name), name) for key, name in names.items()}


def _key(stored: Any) -> Key:
    return int(stored) if str(stored).removeprefix("-").isdecimal() else squashed(str(stored))


def names_in(stated: Any) -> list[str]:
    """The structures that `--labels` names, in any of its forms."""
    names = stated.split(",") if isinstance(stated, str) else stated
    return list(map(str, names)) if isinstance(names, list | tuple | Mapping) else []


def _named_by_user(stated: Any, masks: Sequence[Held]) -> dict[Key, str]:
    found = _in_order({key for mask in masks for key in mask.names})
    if isinstance(stated, str | list | tuple):
        stated = names_in(stated)
        if len(stated) != len(found) or len(set(stated)) < len(stated):
            raise CsamError(f"--labels is {stated!r}; give one name for each of {listing(found, 20)}, or {EXAMPLE}.")
        by_name = set(map(squashed, stated)) == set(found)
        stated = dict(zip(stated, stated if by_name else found, strict=True))
    if not isinstance(stated, Mapping):
        raise CsamError(f"--labels is {stated!r}; give names in the order of their values, or {EXAMPLE}.")
    names: dict[Key, str] = {}
    faults = []
    for name, stored in stated.items():
        for key in map(_key, stored if isinstance(stored, list | tuple) else [stored]):
            if key in names:
                faults.append(f"--labels gives {key} twice. Give it to one structure.")
            if key != 0:
                names[key] = _column(str(name), key)
            elif not _is_background(str(name)):
                faults.append(f"--labels gives 0 to {name}, but 0 is the background. Give the value that masks store.")
    held = {(key, squashed(name)) for mask in masks for key, name in mask.names.items()}
    unlisted = {key for key, name in held if key not in names and name not in names and not means_ignored(name)}
    if unlisted:
        faults.append(f"The masks hold {listing(_in_order(unlisted))}, which --labels leaves out. Add it: {EXAMPLE}.")
    present = {names[known] for pair in held for known in pair if known in names}
    if absent := [name for name in dict.fromkeys(names.values()) if name not in present and _is_structure(name)]:
        faults.append(f"No mask holds {listing(absent)} of --labels; they hold {listing(found, 20)}. Correct it.")
    files = {key for mask in masks if mask.as_files for key in mask.names if key in names}
    if renamed := [key for key in _in_order(files) if squashed(names[key]) != key and not _is_background(names[key])]:
        faults.append(f"--labels renames {listing(renamed)}, but such files are found by name. Rename the files.")
    raise_all(faults)
    return names


def _is_background(name: str) -> bool:
    return means_background(name, MaskRules())


def _is_structure(name: str) -> bool:
    return not means_ignored(name) and not _is_background(name)


def plan_labels(masks: Sequence[Held], stated: Any = None) -> Labels:
    """`stated` is `--labels`: names in the order of the stored values, or name -> what the masks store for it."""
    names = _named_by_data(masks) if stated is None else _named_by_user(stated, masks)
    structures = list(dict.fromkeys(filter(_is_structure, names.values())))
    if not structures:
        raise_all(mask.fault for mask in masks if mask.fault)
        raise CsamError(f"All {len(masks)} masks are empty, so there is nothing to learn. Export them again.")
    if len(structures) >= IGNORED:
        raise CsamError(
            f"The masks hold {len(structures)} values; the limit is {IGNORED - 1}. Check that they are masks, "
            f"resampled by nearest neighbour. If each object has a value of its own, join them, as in {EXAMPLE}."
        )
    labels = {name: label for label, name in enumerate(structures, 1)}
    meanings: dict[Key, int | str] = {
        key: labels.get(name, "ignore" if means_ignored(name) else 0) for key, name in names.items()
    }
    said = {key: squashed(name) for mask in masks for key, name in mask.names.items() if name}
    goes_without_saying = all(
        key == squashed(name)
        if isinstance(key, str)
        else key == meanings[key] and said.get(key, squashed(name)) == squashed(name)
        for key, name in names.items()
    )
    reason = "As --labels gives them." if stated is not None else "What the masks hold."
    if stated is None and any(key not in said for key in names if isinstance(key, int)):
        reason += " The data set does not name them all; --labels does."
    if not goes_without_saying:
        changes = (f"{key} as {meaning}" for key, meaning in meanings.items())
        reason += f" Masks are read with {listing(changes, 20)}."
    choice = Choice("labels", ", ".join(f"{label} {name}" for name, label in labels.items()), reason)
    return Labels(labels, None if goes_without_saying else meanings, choice)
