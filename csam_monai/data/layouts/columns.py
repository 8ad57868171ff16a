"""What the columns of a user's table hold."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from csam_monai.data.body import measure_named
from csam_monai.data.case import Case, identifier_key
from csam_monai.data.conventions import Conventions
from csam_monai.data.patients import PLACEHOLDER
from csam_monai.data.tables import Rename, Row
from csam_monai.data.task import Task
from csam_monai.data.words import MASK_WORDS, PERSON_WORDS, column_name

RESERVED = ("id", "patient", "label", "phase", "site", "visit", "series", "split", "positive_slices")
_NUMBER = r"_?(id|ids|no|nr|num|number|code|name|key|uid|identifier)"
_PATH = r"(_?(path|file|filename|file_name|dir|folder))?"
_ALIASES = {
    "id": rf"case({_NUMBER})?|(scan|image)_?id",
    "label": rf"({MASK_WORDS}){_PATH}",
    "visit": rf"(visit|session|time_?point)({_NUMBER})?",
    "site": r"site_?(id|name)|centre|center|hospital|institution",
}
_ONLY_IMAGE = rf"(images?|img|scan){_PATH}|(file_?)?path|file(_?name)?"
# Columns that describe a person or a scan. Their values repeat without naming anybody.
_DESCRIPTIVE = re.compile(
    r"(^|_)(age|sex|gender|site|centre|center|date|year|time|bmi|bsa|notes?|comments?|remarks?|description|diagnosis|pathology"
    r"|disease|grade|stage|score|class|category|group|cohort|arm|fold|split|scanner|vendor|manufacturer|model|field"
    r"|strength|sequence|protocol|modality|view|plane|orientation|phase|frame|slices?|quality|reader|rater|annotator"
    r"|volume|size|position|weeks?|days?|type|status|ml|mm|cm|kg)(_|$)"
)
MOST_SCANS = 4  # of a person on average, for a column of unknown meaning to be suspected of naming people


def person_columns(header: Sequence[str], conventions: Conventions) -> list[str]:
    """Those whose name says that they identify people. The best comes first, and people's own names last."""
    people = rf"({PERSON_WORDS}|individual|proband|donor|animal|{conventions.person_words})s?"
    prefix = r"((anon|anonymi[sz]ed|pseudo|study|dicom)_?)?"
    pattern = rf"{prefix}{people}({_NUMBER})?|pseudonym|ptid|eid|(nhs|medical_record){_NUMBER}"
    named = [column for column in header if re.fullmatch(pattern, column)]
    return sorted(named, key=lambda column: (column != "patient", "name" in column))


def renaming(task: Task) -> Rename:
    """Gives columns the names that the manual uses, unless the table has a column of that name as well."""
    inputs = {column_name(name): name for name in task.inputs}
    aliases = {name: rf"{re.escape(own)}{_PATH}" for own, name in inputs.items()}
    for name, kind in task.inputs.items():
        if task.in_channels == 1:
            aliases[name] += f"|{_ONLY_IMAGE}"
        elif kind == "hbv":
            aliases[name] += "|dwi"

    def rename(header: list[str]) -> list[str]:
        names = [inputs.get(column, column) for column in header]
        for name, pattern in (aliases | _ALIASES).items():
            if name not in names:
                names = [name if old not in task.inputs and re.fullmatch(pattern, old) else old for old in names]
        return names

    return rename


def misspelt(column: str, absent: Sequence[str]) -> str | None:
    if _DESCRIPTIVE.search(column) or measure_named(column):
        return None
    return next(iter(get_close_matches(column, absent, n=1, cutoff=0.72)), None)


def people_in(rows: Sequence[Row], column: str) -> list[str]:
    """A key for each row; empty where the cell names nobody."""
    keys = (identifier_key(row.identifier(column)) for row in rows)
    return ["" if key != "0" and PLACEHOLDER.fullmatch(key) else key for key in keys]


def may_name_people(column: str, cases: Sequence[Case]) -> bool:
    """Whether a column of unknown meaning ties a few rows at a time together, which are now different patients."""
    is_birthday = bool(re.fullmatch(r"(patient_?)?(dob|birth_?(date|day)|date_of_birth)", column))
    if _DESCRIPTIVE.search(column) and not is_birthday:
        return False
    is_named_so = is_birthday or re.search(rf"(^|_)({PERSON_WORDS}|id|no|nr|number|code|name)(_|$)|id$", column)
    values = [identifier_key(case.columns.get(column, "")) for case in cases]
    counts = Counter(filter(None, values))
    if len(counts) < 2 or any(re.fullmatch(r"-?\d*[.,]\d+", value) for value in counts):
        return False
    if not is_named_so:
        if "" in values or len(counts) < max(3, len(values) / MOST_SCANS):
            return False
        # Small numbers are usually measurements, which repeat by chance. A person's rows follow one another.
        runs = 1 + sum(value != after for value, after in zip(values, values[1:], strict=False))
        is_regular = len(set(counts.values())) == 1
        if all(re.fullmatch(r"\d{1,3}", value) for value in counts) and runs > len(counts) and not is_regular:
            return False
    patients = defaultdict(set)
    for value, case in zip(values, cases, strict=True):
        patients[value].add(case.patient)
    return any(len(patients[value]) > 1 for value in counts)
