"""Finding the scan that a mask or a further sequence belongs to, by the words that their paths share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts.roles import Named
from csam_monai.data.words import Kind, Word

Key = tuple[str, ...]
Rank = tuple[int, int]  # the lower, the closer the match
MOST_NAMESAKES = 8  # scans that are still compared one by one


def key_of(words: Iterable[Word]) -> Key:
    """A folder's name that the file's name repeats counts once."""
    levels: dict[str, int] = {}
    kept = (word for word in words if word.kind is not Kind.FILLER)
    return tuple(word.text for word in kept if levels.setdefault(word.text, word.level) == word.level)


class Pairing:
    """An index of the cases' first scans, under ever looser readings of their paths."""

    def __init__(self, scans: Sequence[Named], conventions: Conventions) -> None:
        self.conventions = conventions
        self.folders = {scan.path.parent for scan in scans}
        self.index: dict[Key, dict[int, list[Named]]] = defaultdict(lambda: defaultdict(list))
        for scan in scans:
            for looseness, key in enumerate(self._scan_keys(scan)):
                if key is not None:
                    self.index[key][looseness].append(scan)

    def _without_sequence(self, file: Named, words: Sequence[Word]) -> list[Word]:
        def says_which_image(word: Word) -> bool:
            is_channel = word is file.words[-1] and re.search(r"_0000$", file.names[-1])  # as nnU-Net numbers them
            is_own = word.kind is Kind.DETAIL and re.fullmatch(self.conventions.own_scans, word.text)
            return word.kind is Kind.SEQUENCE or word in file.role_words or bool(is_channel or is_own)

        return [word for word in words if not says_which_image(word)]

    def _head(self, file: Named, words: Sequence[Word]) -> list[Word]:
        """Less what follows the sequence or the mask's word in the file's name: P01_t2_tse is P01."""
        last = len(file.names) - 1
        marks = [w.start for w in file.words if w.level == last and (w in file.role_words or w.kind is Kind.SEQUENCE)]
        return [word for word in words if word.level < last or word.start < min(marks, default=word.start + 1)]

    def _in_name(self, file: Named, words: Sequence[Word]) -> Key | None:
        """For files in separate trees."""
        key = key_of(word for word in words if word.level == len(file.names) - 1)
        return ("<name>", *key) if key else None

    def _scan_keys(self, scan: Named) -> list[Key | None]:
        short = self._without_sequence(scan, scan.words)
        readings = (scan.words, short, self._head(scan, short))
        folder = key_of(word for word in short if word.level < len(scan.names) - 1)
        return [*map(key_of, readings), folder, *(self._in_name(scan, words) for words in readings)]

    def _partner_keys(self, file: Named) -> Iterator[Key | None]:
        words = [word for word in file.words if word not in file.role_words and word not in file.structure]
        readings = [words, self._without_sequence(file, words)]
        # Unknown words after a mere `mask` may name another structure.
        if file.is_explicit or not any(word.kind is Kind.MASK for word in file.role_words):
            readings.append(self._head(file, readings[-1]))
        yield from map(key_of, readings)
        if file.path.parent not in self.folders:
            yield from (self._in_name(file, words) for words in readings)

    def _agrees(self, file: Named, scan: Named) -> bool:
        """A loose reading must not drop a visit, a phase, a site or a number that the scan lacks."""
        free = (Kind.NAME, Kind.MASK, Kind.FILLER, Kind.SEQUENCE)
        words = self._without_sequence(file, [word for word in file.words if word not in file.structure])
        ends = {(word.level, word.end) for word in file.words}
        telling = (
            w.text for w in words if (w.kind not in free and (w.level, w.start) not in ends) or w.kind is Kind.PHASE
        )
        return set(telling) <= {word.text for word in scan.words}

    def scans_for(self, file: Named) -> tuple[list[Named], Rank]:
        """The scans that fit best. More than one is an ambiguity."""
        for own_looseness, key in enumerate(self._partner_keys(file)):
            for looseness, scans in sorted(self.index.get(key, {}).items()) if key is not None else ():
                if len(scans) <= MOST_NAMESAKES:
                    scans = [scan for scan in scans if self._agrees(file, scan)]
                if scans:
                    return scans, (own_looseness, looseness)
        return [], (0, 0)
