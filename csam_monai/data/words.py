"""The words of a path, and what each says about the scan."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from csam_monai.data.case import folded
from csam_monai.data.conventions import Conventions


class Kind(Enum):
    PERSON = auto()  # P01, sub-01
    CASE = auto()  # case_001
    SITE = auto()  # siteA
    SUBSET = auto()  # train, batch2, positive
    VISIT = auto()  # ses-1, baseline
    COUNT = auto()  # scan2 or a date: a visit, unless nothing else tells people apart
    PHASE = auto()
    DETAIL = auto()  # which of an examination's images: a frame, a view
    SEQUENCE = auto()
    MASK = auto()
    FILLER = auto()  # images, nifti
    NUMBER = auto()  # any other word that has a digit
    NAME = auto()  # any other word


SEQUENCES = {
    "t2": r"t2w?i?",
    "adc": r"adc(map)?",
    "hbv": r"hbv|dwi|highb|b[12]\d00",
    "ct": r"ct|cect",
    "others": r"t1w?i?(c|ce|gd|n)?|t2f|t2star|flair|pdw?|dce|stir|swi|pet|suv",
}
PERSON_WORDS = "patient|pat|pt|subject|subj|sub|participant|person|volunteer|pid|mrn"
MASK_WORDS = r"gt|ground[-_ ]?truth|d?segs?|segmentations?|labels?(t[rs])?|labelmaps?|masks?|annotations?"
TRAINING, TESTING = r"train(ing)?(set|data)?|(images|labels)tr", r"test(ing)?(set|data)?|(images|labels)ts"

_GAP = r"[-_ .]?"
_CODE = r"[a-z]*\d[a-z\d]*"
_VISIT = "visit|session|ses|timepoint|time|tp|day|week|wk|month|year"
_COUNTED = "scan|study|exam|examination|series|acq|acquisition|run|rep|repeat|stack|mri|date"
_DATE = (
    r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])(t?\d{6})?(?!\d)|\d\d[-_.]\d\d[-_.](19|20)\d\d(?!\d)"
)
_UID = r"\d+(\.\d+){3,}"
_TOKEN = re.compile(rf"{_UID}|{_DATE}|[^\W_]+", re.IGNORECASE)
_UNKNOWN = (Kind.NUMBER, Kind.NAME)


@dataclass(frozen=True)
class Word:
    text: str  # in lower case, without separators or leading zeros
    kind: Kind
    level: int  # which of the path's names it is in
    start: int
    end: int


def sequence_named(word: str) -> str | None:
    return next((kind for kind, pattern in SEQUENCES.items() if re.fullmatch(pattern, word)), None)


@lru_cache(maxsize=16)
def _vocabulary(conventions: Conventions) -> re.Pattern[str]:
    """The first kind that fits wins."""
    masks = [conventions.label_words, conventions.other_masks, *conventions.mask_input_words.values()]
    patterns = {
        Kind.PHASE: "|".join(conventions.phases.values()) or "(?!)",
        Kind.MASK: "|".join([MASK_WORDS, *masks]),
        Kind.DETAIL: rf"(frame|phase|echo|slice){_GAP}\d+|4d|ax|axial|tra|transverse|sag|sagittal|cor|coronal"
        rf"|{conventions.own_scans}|{conventions.other_scans}",
        Kind.SEQUENCE: "|".join(SEQUENCES.values()),
        Kind.PERSON: rf"({PERSON_WORDS}|{conventions.person_words})(id)?{_GAP}[a-z]?\d+|sub-[a-z\d]+"
        rf"|({PERSON_WORDS}|{conventions.person_words})[-_ ]({_CODE}|[a-z])|p{_GAP}\d\d+",
        Kind.CASE: rf"(case|id){_GAP}\d+",
        Kind.SITE: r"(site|centre|center|hospital|institution|clinic)([-_ ]([a-z]+|\d{1,2})|[a-z]|\d{1,2})",
        Kind.FILLER: r"images?(t[rs])?|imgs?|volumes?|vol|scans|data|nifti|nii|dicom|dcm|anat|derivatives"
        r"|final|manual|expert|corrected|edited|desc|(reader|rater|observer|annotator)\d{0,2}",
        Kind.SUBSET: rf"{TRAINING}|{TESTING}|val|valid|validation|(batch|fold|part)[-_ ]?\d{{1,2}}|(un)?labell?ed"
        r"|positives?|negatives?|pos|neg|normals?|abnormal|controls?|healthy|benign|malignant",
        Kind.VISIT: rf"({_VISIT}){_GAP}\d{{1,2}}|(ses|visit)[-_][a-z]+\d*|baseline|bl|(follow[-_ ]?up|fu)\d{{0,2}}"
        r"|(pre|post)(op|treatment|contrast)?|before|after|rest|stress|retest|rescan|first|second",
        Kind.COUNT: rf"({_COUNTED}|{_VISIT}){_GAP}\d+|[vt]\d{{1,2}}|{_DATE}|{_UID}",
    }
    return re.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in patterns.items()))


@lru_cache(maxsize=4096)
def _kind(text: str, conventions: Conventions) -> Kind:
    if known := _vocabulary(conventions).fullmatch(text.lower()):
        return Kind[str(known.lastgroup)]
    return Kind.NUMBER if re.search(r"\d", text) else Kind.NAME


def _pieces(token: str, conventions: Conventions) -> list[str]:
    """The words of P01V2, ED01, smith2 or smithBaseline. A code such as A0S9V9 stays whole."""

    def is_known(piece: str) -> bool:
        return _kind(piece, conventions) not in _UNKNOWN

    if is_known(token):
        return [token]
    if token.isalpha():
        return re.split(r"(?<=[a-z]{3})(?=[A-Z])", token)
    if numbered := re.fullmatch(r"([^\W\d]+)(\d+)", token):
        word, number = numbered.groups()
        return [word, number] if is_known(word) or (len(word) >= 2 and len(number) <= 2) else [token]
    first, *rest = re.split(r"(?<=\d)(?=\D)", token)
    is_a_code = len(rest) > 1 and not re.search(r"\d\d", first)
    if rest and not is_a_code and all(is_known(piece) or piece.isalpha() for piece in rest):
        return [*_pieces(first, conventions), *rest]
    return [token]


def _spans(name: str, conventions: Conventions) -> Iterator[tuple[int, int]]:
    for token in _TOKEN.finditer(name):
        start = token.start()
        for piece in _pieces(token[0], conventions):
            yield start, start + len(piece)
            start += len(piece)


@lru_cache(maxsize=4096)  # folders recur
def _words_in(name: str, level: int, conventions: Conventions) -> tuple[Word, ...]:
    spans, words = list(_spans(name, conventions)), []
    while spans:
        start, end = spans.pop(0)
        if spans and _kind(name[start : spans[0][1]], conventions) not in _UNKNOWN:  # sub-01, visit_2
            end = spans.pop(0)[1]
        text = re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]+", "", folded(name[start:end])))
        words.append(Word(text, _kind(name[start:end], conventions), level, start, end))
    return tuple(words)


def words_of(names: Sequence[str], conventions: Conventions) -> list[Word]:
    """`names` are a path's folders, and its file name without the ending."""
    return [word for level, name in enumerate(names) for word in _words_in(name, level, conventions)]


def phase_named(word: str, conventions: Conventions) -> str | None:
    return next((phase for phase, names in conventions.phases.items() if re.fullmatch(names, word.lower())), None)


def column_name(text: str) -> str:
    """In lower case, with _ between words."""
    return re.sub(r"[\W_]+", "_", folded(text)).strip("_")
