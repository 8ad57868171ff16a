"""What a loose file is, by its name: one of the task's inputs, its label, one structure's mask, or of no use."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from csam_monai.data.patients import Names, names_below
from csam_monai.data.task import Task
from csam_monai.data.words import MASK_WORDS, Kind, Word, column_name, sequence_named, words_of
from csam_monai.io.masks import label_named

LABEL, OTHER_MASK, OTHER_SCAN, UNNAMED = "<label>", "<other mask>", "<other scan>", "<unnamed>"
LONGEST_STRUCTURE = 5  # words


@dataclass(eq=False)
class Named:
    """A file or a DICOM study, with the role that its path gives it."""

    path: Path
    names: Names
    words: list[Word]
    role: str = UNNAMED  # an input's name, or one of the constants above
    role_words: Sequence[Word] = ()  # the words that say so
    structure: Sequence[Word] = ()  # the words that name the one structure that it shows
    is_explicit: bool = False  # named as this task's mask, not merely as a mask
    hints: set[Hashable] = field(default_factory=set)  # marks that make it a mask only if such files fit a scan

    def spelling(self, words: Sequence[Word]) -> str:
        return self.names[words[0].level][words[0].start : words[-1].end]


class Roles:
    """Reads paths for one task. `plain` holds the hints that have turned out to be ordinary words."""

    def __init__(self, root: Path, task: Task) -> None:
        self.root, self.task, self.conventions = root, task, task.conventions
        self.plain: set[Hashable] = set()
        self.label_named = cache(lambda name: label_named(name, task.labels, task.mask_rules))
        self.own_names = set(map(column_name, task.labels))
        self.scans = {name: kind for name, kind in task.inputs.items() if kind not in task.mask_inputs}
        spelt = {name: [word.text for word in words_of([name], self.conventions)] for name in self.scans}
        self.spellings = sorted(spelt.items(), key=lambda pair: -len(pair[1]))  # t1_post before t1
        kinds = list(self.scans.values())
        self.by_sequence = {sequence_named(column_name(name)): name for name in self.scans}
        self.by_sequence |= {sequence_named(kind): name for name, kind in self.scans.items() if kinds.count(kind) == 1}
        self.by_sequence.pop(None, None)

    def bare(self, path: Path) -> Named:
        names = names_below(self.root, path)
        return Named(path, names, words_of(names, self.conventions))

    def of(self, path: Path) -> Named:
        file = self.bare(path)
        if not self._as_mask(file):
            self._as_scan(file)
        return file

    def _structure(self, file: Named) -> tuple[Sequence[Word], int | None]:
        """The structure that ends the file's name, or else begins it, or else is its folder's name."""
        last = len(file.names) - 1
        own = [w for w in file.words if w.level == last and not re.fullmatch(MASK_WORDS, w.text)]
        longest = range(min(len(own), LONGEST_STRUCTURE), 0, -1)
        folder = [word for word in file.words if word.level == last - 1]
        for run in [*(own[-count:] for count in longest), *(own[:count] for count in longest), folder]:
            if not run or run[0].kind not in (Kind.NAME, Kind.MASK, Kind.SUBSET):
                continue
            # A number after the name is the structure's in P01_rib_2, but the case's in rib_7.
            others = [word for word in file.words if word not in run]
            is_numbered = any(word.kind in (Kind.PERSON, Kind.CASE, Kind.NUMBER, Kind.COUNT) for word in others)
            name = file.spelling(run)
            if run[-1].kind is not Kind.NUMBER or is_numbered or column_name(name) in self.own_names:
                label = self.label_named(name)
                if label is not None and label not in self.plain:
                    return run, label
        return (), None

    def _as_mask(self, file: Named) -> bool:
        marks, is_sure = [], False
        for word in (word for word in file.words if word.kind is Kind.MASK):
            in_folder = word.level < len(file.names) - 1
            hint = file.names[word.level].lower() if in_folder else word.text
            ends_the_name = word is file.words[-1] and not in_folder
            if ends_the_name or hint not in self.plain:
                marks.append(word)
                file.hints.add(hint)
                is_sure |= ends_the_name
        file.structure, label = self._structure(file)
        if not marks and not file.structure:
            return False
        file.hints = set() if is_sure else file.hints
        file.hints |= {label} if file.structure else set()
        file.role, file.role_words = LABEL, marks
        patterns = {
            name: self.conventions.mask_input_words.get(kind, "(?!)") for name, kind in self.task.inputs.items()
        }
        patterns |= {OTHER_MASK: self.conventions.other_masks, LABEL: self.conventions.label_words}
        for word in marks:  # the last one decides
            for role in (role for role, pattern in patterns.items() if re.fullmatch(pattern, word.text)):
                file.role, file.is_explicit = role, True
        if file.role != LABEL or (file.is_explicit and len(file.structure) == 1):
            file.structure = ()
        return True

    def _named_input(self, file: Named) -> tuple[str, Sequence[Word]] | None:
        """The last words that name an input, or another sequence."""
        texts = [word.text for word in file.words]
        for end in range(len(texts), 0, -1):
            for name, spelling in self.spellings if self.task.in_channels > 1 else ():
                if spelling and texts[max(end - len(spelling), 0) : end] == spelling:
                    return name, file.words[end - len(spelling) : end]
            word = file.words[end - 1]
            if word.kind is Kind.SEQUENCE and self.by_sequence:
                sequence = sequence_named(word.text)
                name = self.by_sequence.get(sequence, OTHER_SCAN)
                # All the less usual sequences are of one kind, so only the input's own name will do.
                return (OTHER_SCAN if sequence == "others" and column_name(name) != word.text else name), [word]
        return None

    def _as_scan(self, file: Named) -> None:
        unnamed = self.task.first_input if self.task.in_channels == 1 else UNNAMED
        file.role, file.role_words = self._named_input(file) or (unnamed, ())

    def other_views(self, scans: Sequence[Named]) -> set[Named]:
        """Those that the task cannot use, unless it has nothing else. In LA_007, the word may be a site's code."""

        def view_words(file: Named) -> list[Word]:
            return [
                w for w in file.words if w.kind is Kind.DETAIL and re.fullmatch(self.conventions.other_scans, w.text)
            ]

        def numbers(file: Named) -> tuple[str, ...]:
            return tuple(word.text for word in file.words if word.kind is Kind.NUMBER)

        def is_a_prefix(word: Word, file: Named) -> bool:
            after = [other for other in file.words if other.level == word.level][1:2]
            return word.start == 0 and bool(after) and after[0].kind is Kind.NUMBER and numbers(file) not in usable

        usable = {numbers(f) for f in scans if f.role in (self.task.first_input, UNNAMED) and not view_words(f)}
        return {file for file in scans if usable and not all(is_a_prefix(word, file) for word in view_words(file))}
