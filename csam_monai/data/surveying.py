"""What a data set says about its inputs and labels, before there is a task to read it with."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts import dataset_json
from csam_monai.data.layouts.columns import RESERVED, renaming
from csam_monai.data.layouts.pairing import Key, key_of
from csam_monai.data.layouts.provenance import Provenance, label_names
from csam_monai.data.layouts.roles import LABEL, Named, Roles
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.tables import TABLE_ENDINGS, Row, header_of, read_rows
from csam_monai.data.task import Task
from csam_monai.data.words import MASK_WORDS, Kind, Word, column_name
from csam_monai.errors import CsamError, fault
from csam_monai.files import required_path
from csam_monai.io import read_scan
from csam_monai.io.read import ending

ANY_TASK = Task("survey", {"image": "mr"}, {"<anything>": 1})
MOST_CASES = 0.8  # must have a sequence for it to be an input
_CHANNEL_KINDS = (Kind.NAME, Kind.SEQUENCE, Kind.FILLER)


@dataclass(frozen=True)
class Survey:
    """
    Args:
        inputs: each input's name, for a `Task` -> the data set's own word for that channel.
        label_names: stored value -> name, where the layout gives them. Files of one structure each are numbered from 1.
    """

    inputs: Mapping[str, str]
    label_names: Mapping[int, str] = field(default_factory=dict)


def _inputs(words: Sequence[str]) -> dict[str, str]:
    return {"image": words[0] if words else "image"} if len(words) < 2 else {column_name(word): word for word in words}


def _is_binary(path: Path) -> bool:
    """One structure's mask, as no scan is."""
    try:
        array = read_scan(path).array if ending(path) else None
    except CsamError:  # the check names it
        return False
    return array is not None and bool(np.all((array == 0) | (array == array.max())))


def _names_of(masks: Sequence[Path]) -> Mapping[int, str]:
    origins = Provenance(Conventions())
    return next(filter(None, map(origins.names, masks)), {})


def _path_columns(rows: Sequence[Row]) -> dict[str, Path]:
    """The columns that name scans or DICOM folders, each with one that exists."""
    columns = {}
    for column in rows[0].cells if rows else ():
        paths = [path for row in rows if (path := row.path(column)) and path.exists()]
        may_name_folders = not re.fullmatch(r"id|site|split|visit|phase|.*(patient|subject|participant).*", column)
        if paths and (ending(paths[0]) or (may_name_folders and 2 * len(set(paths)) > len(rows))):
            columns[column] = paths[0]
    return columns


def _of_table(path: Path) -> Survey | None:
    rename = renaming(ANY_TASK)
    header = header_of(path, lambda names: len(names) > 1 and bool({"id", "image", "label"} & set(names)), rename)
    rows = read_rows(path, [name for name in ("id", "image", "label") if name in header], rename) if header else []
    columns = _path_columns(rows)
    mask = columns.pop("label", None)
    structures = [column for column, example in columns.items() if _is_binary(example)]
    scans = [c for c in columns if c not in (*structures, *RESERVED) and not re.search(rf"(^|_)({MASK_WORDS})(_|$)", c)]
    if not scans:
        return None
    names = _names_of([mask]) if mask else dict(enumerate(structures, 1))
    return Survey({column: column for column in scans}, names)  # a column is found by its input's name


def _channel_readings(file: Named) -> Iterator[tuple[Key, Sequence[Word]]]:
    """The ways to read a path as a case and a channel: the words that end its name, or any one word."""
    words = [word for word in file.words if word not in file.role_words]
    own = [word for word in words if word.level == len(file.names) - 1]
    runs = [own[start:] for start in range(len(own))] + [[word] for word in words[:-1] if word.kind is not Kind.FILLER]
    for run in runs:
        # A structure's name may hold anything, as in rib_left_1.
        goes_on = file.role == LABEL or all(word.kind in (*_CHANNEL_KINDS, Kind.VISIT) for word in run)
        if run[0].kind in _CHANNEL_KINDS and goes_on:
            yield key_of(word for word in words if word not in run), run


def _channels(files: Sequence[Named], cases: set[Key]) -> dict[str, Named]:
    """The words that nearly every case has a file for, each with an example."""
    holders: dict[str, set[Key]] = defaultdict(set)
    examples: dict[str, Named] = {}
    for file in files:
        for key, run in _channel_readings(file):
            if key in cases:
                holders[file.spelling(run).lower()].add(key)
                examples.setdefault(file.spelling(run), file)
                break
    most = max(map(len, holders.values()), default=0)
    common = {word for word, keys in holders.items() if len(keys) >= MOST_CASES * most}
    return dict({word.lower(): (word, file) for word, file in examples.items() if word.lower() in common}.values())


def _of_files(folder: Folder) -> Survey:
    roles = Roles(folder.root, ANY_TASK)
    files = [roles.of(path) for path in folder.scans]
    masks = [file for file in files if file.role == LABEL]
    scans = [file for file in files if file.role != LABEL]
    # A mask that names one sequence serves them all, unless each has its own.
    owners = Counter(key_of(w for w in mask.words if w.kind not in (Kind.MASK, Kind.SEQUENCE)) for mask in masks)
    scan_keys = {key_of(w for w in scan.words if w.kind is not Kind.SEQUENCE) for scan in scans}
    readings = Counter(key for scan in scans for key, _ in _channel_readings(scan))
    cases = {key for key, count in owners.items() if count == 1 and (key in readings or key in scan_keys)}
    if cases or any(key in scan_keys for key in owners):
        return Survey(_inputs(list(_channels(scans, cases))), _names_of([mask.path for mask in masks]))

    # No file is named as a case's whole mask, so some may be one structure each. Their voxels tell which.
    mask_readings = Counter(key for mask in masks for key, _ in _channel_readings(mask))
    cases = {
        key
        for key, count in (readings + mask_readings + Counter(scan_keys)).items()
        if count > 1 and (key or len(files) == count)
    }
    cases = {key for key in cases if key in readings or key in scan_keys}
    channels = _channels(scans, cases)
    structures = [word for word, file in channels.items() if _is_binary(file.path)]
    named = (next((run for key, run in _channel_readings(mask) if key in cases), None) for mask in masks)
    structures += dict.fromkeys(mask.spelling(run) for mask, run in zip(masks, named, strict=True) if run)
    inputs = [word for word in channels if word not in structures]
    return Survey(_inputs(inputs), dict(enumerate(sorted(structures), 1)))


def survey(dataset_dir: str | Path) -> Survey:
    """With a plain `Task` of these inputs, `find_cases` finds the data set's cases."""
    root = required_path("dataset_dir", dataset_dir)
    if not root.exists():
        raise fault(root, found="no such file or folder", expected="a data set", remedy="Correct the path.")
    folder = Folder(root)
    tables = [root] if root.suffix.lower() in TABLE_ENDINGS else [path for path in folder.tables if path.parent == root]
    for table in sorted(tables, key=lambda path: path.name.lower() != "manifest.csv"):
        if found := _of_table(table):
            return found
    if description := dataset_json.description_of(folder):
        channels, labels = dataset_json.channels_and_labels(description)
        names = dataset_json.input_names(channels) if len(channels) > 1 else dict.fromkeys(channels, "image")
        return Survey({names[number]: word for number, word in channels.items()}, label_names(description, labels))
    return _of_files(folder)
