"""Which paths belong to one person, judged from all of a data set's paths together.

Words that only tell one person's scans apart (visits, dates, views, phases) are set aside. The rest form a tree, which
is walked from its root until a level is reached that names people: by its wording, as in P01, or by its shape, which
is many branches with a few scans each. Where the shape fits people and groups of people alike, the branch is kept
together and marked as doubtful.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from statistics import median_high

from csam_monai.data.case import folded
from csam_monai.data.conventions import Conventions
from csam_monai.data.words import TESTING, Kind, Word, words_of
from csam_monai.errors import listing

FEW = 3  # scans that are taken for one person's on the shape alone, however few the branches
MANY = 10  # scans in a branch that are more likely a group of people than one person's
MANY_BRANCHES = 8  # more than a data set has diagnoses or scanners
NEARLY_ALL = 0.8
IDENTIFYING = (Kind.PERSON, Kind.CASE, Kind.NUMBER, Kind.NAME)


@dataclass(frozen=True)
class Person:
    key: Hashable  # equal for one person's paths
    name: str  # empty where the path names nobody
    doubt: str | None = None


@dataclass
class _Path:
    names: Sequence[str]
    words: list[Word]
    route: list[Word] = field(default_factory=list)  # the words that may identify a person
    shared: set[Word] = field(default_factory=set)  # those of them under which the same people recur
    depth: int = 0  # how many of them it takes to reach the person
    doubt: str | None = None

    def rest(self, depth: int) -> tuple[str, ...]:
        return tuple(word.text for word in self.route[depth:])

    def spelling(self, word: Word) -> str:
        return self.names[word.level][word.start : word.end]


class _Verdict(Enum):
    PERSON = auto()
    GROUP = auto()
    DOUBT = auto()


def _grouped(paths: Iterable[_Path], depth: int) -> list[list[_Path]]:
    branches = defaultdict(list)
    for path in paths:
        branches[path.route[depth].text].append(path)
    return list(branches.values())


def _choose_routes(paths: list[_Path]) -> None:
    """scan1 counts a person's scans in smith/scan1, but counts people in scan1 ... scan100."""
    alike = defaultdict(list)
    for path in paths:
        path.route = [word for word in path.words if word.kind in IDENTIFYING]
        alike[path.rest(0)].append(path)
    for members in alike.values():
        route = members[0].route
        counts = {tuple(w.text for w in path.words if w.kind in (Kind.COUNT, Kind.VISIT)) for path in members}
        too_many = len(counts) >= MANY and len(alike) < MANY_BRANCHES and all(w.kind is Kind.NAME for w in route)
        if route and len(alike) > 1 and not too_many:
            continue
        for path in members:
            counted = [w for w in path.words if w.kind is Kind.COUNT]
            counted = counted or [w for w in path.words if w.kind is Kind.VISIT and too_many and not route]
            path.route = [
                replace(w, kind=Kind.NUMBER) if w in counted else w
                for w in path.words
                if w.kind in IDENTIFYING or w in counted
            ]


def _marked_depth(path: _Path) -> int | None:
    """Where the wording names the person. After another number, p01 may as well be a phase."""
    for depth, word in enumerate(path.route):
        after_a_number = any(earlier.kind in (Kind.CASE, Kind.NUMBER) for earlier in path.route[:depth])
        if word.kind is Kind.PERSON and not (after_a_number and re.fullmatch(r"p\d+", word.text)):
            return depth + 1
    return None


def _size(branch: list[_Path], depth: int) -> int:
    return len({path.rest(depth + 1) for path in branch})


def _has_serial_numbers(branch: list[_Path], depth: int) -> bool:
    """Whether what lies below looks like identifiers (case_7, 007) more than like a count of scans (1, 2)."""
    return all(
        any(
            word.kind is Kind.CASE or len(re.findall(r"\d", path.spelling(word))) >= 3
            for word in path.route[depth + 1 :]
        )
        for path in branch
    )


def _recurring(branches: list[list[_Path]], depth: int) -> bool:
    """Whether the branches hold the same things, as a baseline's and a follow-up's folders do."""
    contents = sorted(({path.rest(depth + 1)[:1] for path in branch} for branch in branches), key=len)
    holders = Counter(item for content in contents for item in content)
    smaller = [item for content in contents[:-1] for item in content]
    return bool(smaller) and sum(holders[item] > 1 for item in smaller) >= NEARLY_ALL * len(smaller)


@dataclass(frozen=True)
class _Fork:
    """The branches of one form that part at one place and go on."""

    count: int
    usual_size: int
    total: int  # the scans in all branches of any kind
    recurring: bool
    holders: Counter[tuple[str, ...]]  # how many of them hold each remainder of a path

    @classmethod
    def of(cls, branches: list[list[_Path]], depth: int, total: int) -> _Fork:
        going_on = [branch for branch in branches if any(path.rest(depth + 1) for path in branch)]
        sizes = [_size(branch, depth) for branch in going_on] or [0]
        holders = Counter(rest for branch in going_on for rest in {path.rest(depth + 1) for path in branch})
        return cls(len(going_on), median_high(sizes), total, max(sizes) > 1 and _recurring(going_on, depth), holders)


def _is_a_prefix(branch: list[_Path], depth: int) -> bool:
    """Whether the word's name goes on, as in lung_007, rather than being a whole folder's or file's."""
    return any(word.level == path.route[depth].level for path in branch for word in path.route[depth + 1 : depth + 2])


def _hides_longer_numbers(branch: list[_Path], depth: int) -> bool:
    """In W28/101 and W30/101 the person may well be 101. A count of scans would stay small."""
    own = len(re.findall(r"\d", branch[0].spelling(branch[0].route[depth])))
    below = [path.rest(depth + 1)[:1] for path in branch]
    return all(rest and len(re.findall(r"\d", rest[0])) > max(own, 2) for rest in below)


def _verdict(branch: list[_Path], depth: int, fork: _Fork) -> _Verdict:
    word, contents = branch[0].route[depth], {path.rest(depth + 1) for path in branch}
    size = len(contents)
    if word.kind is Kind.CASE or (() in contents and size <= FEW):  # smith, and perhaps smith_2
        return _Verdict.PERSON
    if size > FEW and size >= NEARLY_ALL * fork.total:  # a prefix that nearly every path has
        return _Verdict.GROUP
    is_small = fork.usual_size <= max(FEW, fork.count) and size < max(MANY, fork.count + 1)
    if word.kind is not Kind.NAME:
        is_year = bool(re.fullmatch(r"(19|20)\d\d", word.text))
        if is_small and not (fork.recurring and _hides_longer_numbers(branch, depth)):
            return _Verdict.PERSON
        return _Verdict.GROUP if is_year else _Verdict.DOUBT
    is_prefix, is_serial = _is_a_prefix(branch, depth), _has_serial_numbers(branch, depth)
    if fork.count == 1 and (2 * size > fork.total or (is_prefix and is_serial)):
        return _Verdict.GROUP
    if size == 1 and not fork.recurring:  # nothing to divide, but the same person may be named elsewhere
        names_someone = is_serial and fork.holders[branch[0].rest(depth + 1)] == 1
        return _Verdict.GROUP if is_prefix or names_someone else _Verdict.PERSON
    if fork.count >= max(MANY_BRANCHES, fork.usual_size):
        return _Verdict.PERSON if is_small else _Verdict.DOUBT
    if all(any(word.kind is Kind.CASE for word in path.route[depth:]) for path in branch) and not fork.recurring:
        return _Verdict.GROUP
    if is_small:
        return _Verdict.DOUBT if is_serial else _Verdict.PERSON
    if fork.recurring:  # two or three visits of many people, or a few people with many frames
        is_clear = fork.count <= FEW and (is_serial or fork.usual_size >= MANY)
    else:
        is_clear = is_prefix or fork.usual_size >= 2 * fork.count
    return _Verdict.GROUP if is_clear else _Verdict.DOUBT


def _doubt(branch: list[_Path]) -> str:
    examples = listing(dict.fromkeys("/".join(path.names) for path in branch), 3)
    return f"{examples} may be one person's scans, or several people's"


def _settle(branch: list[_Path], depth: int, doubt: str | None = None) -> None:
    for path in branch:
        path.depth, path.doubt = depth, doubt


def _walk(paths: list[_Path], depth: int) -> None:
    _settle([path for path in paths if len(path.route) == depth], depth)
    branches = _grouped((path for path in paths if len(path.route) > depth), depth)
    total = sum(_size(branch, depth) for branch in branches)
    forms = defaultdict(list)
    for branch in branches:
        is_name = branch[0].route[depth].kind is Kind.NAME
        forms[is_name, is_name and _is_a_prefix(branch, depth)].append(branch)
    for alike in forms.values():
        fork = _Fork.of(alike, depth, total)
        for branch in alike:
            verdict = _verdict(branch, depth, fork)
            if verdict is not _Verdict.GROUP:
                _settle(branch, depth + 1, _doubt(branch) if verdict is _Verdict.DOUBT else None)
                continue
            for path in branch if fork.recurring else ():
                path.shared.add(path.route[depth])
            _walk(branch, depth + 1)


def _settle_marked(paths: list[_Path]) -> None:
    """P01 is a person. So is Patient_2019 by its wording, but not with fifty serial numbers after it."""
    people = defaultdict(list)
    for path in paths:
        path.shared.update(path.route[: path.depth - 1])
        people[path.route[path.depth - 1].text].append(path)
    for members in people.values():
        depth = members[0].depth
        if len({path.rest(path.depth) for path in members}) >= max(MANY, len(people)):
            if _has_serial_numbers(members, depth - 1):
                doubt = _doubt(members)
                for path in members:
                    path.doubt = doubt


def _doubt_running_numbers(paths: list[_Path]) -> None:
    """In 001_smith, 002_smith and 003_jones, the number counts scans and what follows it may be the person."""
    numbers_by_rest, rests_by_number = defaultdict(list), defaultdict(set)
    for path in (path for path in paths if path.depth):
        number = path.route[path.depth - 1]
        rest = tuple(word.text for word in path.route[path.depth :] if word.level == number.level)
        rests_by_number[number.text].add(rest)
        if number.kind is not Kind.NAME and len("".join(rest)) >= 2 and not re.fullmatch(r"\d\d", "".join(rest)):
            numbers_by_rest[rest].append(path)
    if len(numbers_by_rest) < FEW or any(len(rests) > 1 for rests in rests_by_number.values()):
        return
    if len(rests_by_number) <= (FEW + 1) * len(numbers_by_rest):  # a diagnosis would recur more often
        for members in numbers_by_rest.values():
            if len({path.route[path.depth - 1].text for path in members}) > 1:
                doubt = _doubt(members)
                for path in members:
                    path.doubt = doubt


def _person(path: _Path, apart: Sequence[Kind]) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    """The places that have their own numbering, the words that identify the person there, and the person's name."""
    if not path.depth:
        return (), (), ""
    last = path.route[path.depth - 1]
    before = [word for word in path.words if (word.level, word.start) < (last.level, last.start)]
    places = tuple(path.spelling(word) for word in before if word.kind in apart)
    if last.kind is Kind.CASE:
        own = [last]
    else:
        own = [word for word in path.route[: path.depth] if word.level == last.level and word not in path.shared]
    first = own[0]
    for word in reversed(before):  # the name keeps its prefix: img_001, Liver_P01
        if word.level == last.level and word.start < first.start:
            if word.kind not in (Kind.FILLER, Kind.SITE, Kind.SUBSET, Kind.NAME):
                break
            first = word
    return places, tuple(word.text for word in own), path.names[last.level][first.start : last.end]


def _numbered_afresh(paths: list[_Path]) -> bool:
    """Whether train/ and test/ both count from the same first number, so that equal numbers are not the same person."""
    parts: dict[bool, set[tuple[str, ...]]] = {True: set(), False: set()}
    for path in paths:
        if not path.depth or path.route[path.depth - 1].kind is Kind.PERSON:
            return False
        in_test = any(word.kind is Kind.SUBSET and re.fullmatch(TESTING, word.text) for word in path.words)
        parts[in_test].add(tuple(word.text for word in path.words if word.kind is not Kind.SUBSET))
    smaller, larger = sorted(parts.values(), key=len)
    starts_at_one = any(re.fullmatch(r"[a-z]*[01]", text) for words in smaller for text in words)
    return len(smaller) > 1 and smaller <= larger and starts_at_one


def people_of(names: Sequence[Sequence[str]], conventions: Conventions) -> list[Person]:
    """One for each path, which is given as its folders below the data set's root and its name without the ending."""
    paths = [_Path(parts, words_of(parts, conventions)) for parts in names]
    _choose_routes(paths)
    for path in paths:
        path.depth = _marked_depth(path) or 0
    marked, unmarked = [path for path in paths if path.depth], [path for path in paths if not path.depth]
    _settle_marked(marked)
    _walk(unmarked, 0)
    _doubt_running_numbers(unmarked)

    apart = (Kind.SITE, Kind.SUBSET) if _numbered_afresh(paths) else (Kind.SITE,)
    found = [_person(path, apart) for path in paths]
    spellings, bearers = defaultdict(set), defaultdict(set)
    for places, words, name in found:
        spellings[folded(places), words].add(name)
        bearers[folded(name)].add((folded(places), words))
    people = []
    for path, (places, words, name) in zip(paths, found, strict=True):
        key = folded(places), words
        if len({folded(spelling) for spelling in spellings[key]}) > 1:
            name = path.spelling(path.route[path.depth - 1])
        if len(bearers[folded(name)]) > 1:
            name = "_".join([*places, name])
        people.append(Person(key, name, path.doubt))
    return people
