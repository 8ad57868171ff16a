"""What the name of a structure means."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping

from csam_monai.io.mask_rules import MaskRules

FILLERS = {"mask", "seg", "segmentation", "segment", "label", "roi", "gt", "contour", "of", "the"}
SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"}
# What editors and converters call a structure that nobody has named, once the fillers are gone.
PLACEHOLDER = re.compile(r"(class|region|structure|object|foreground|value|new|untitled|unnamed|labelmap)*\d*")
BACKGROUND = re.compile(r"background|bg|clear")


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return [word for word in re.findall(r"[^\W\d_]+|\d+", spaced.casefold()) if word not in FILLERS]


def squashed(name: str) -> str:
    """A name less its letter case and separators."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _in_any_spelling(words: list[str]) -> list[str]:
    """Alike for `Kidney_L` and `left kidneys`, and for British and American spelling."""
    american = (word.replace("our", "or").replace("ae", "e").replace("oe", "e") for word in words)
    return sorted(SIDES.get(word) or re.sub(r"(?<=\w{3})s$", "", word) for word in american)


def label_named(name: str, labels: Mapping[str, int], rules: MaskRules) -> int | None:
    """The label that `name` means, by the label's own name in any spelling or by the task's synonyms."""
    words = _words(name)
    unnumbered = words[:-1] if words and words[-1].isdecimal() else words  # the second of two is still one of its kind
    readings = (
        lambda own: own == name,
        lambda own: squashed(own) == squashed(name),
        lambda own: not says_nothing(name) and _means(words, own, rules),
        lambda own: not says_nothing(name) and _means(unnumbered, own, rules),
    )
    for fits in readings:
        if matches := [value for own, value in labels.items() if fits(own)]:
            return matches[0] if len(matches) == 1 else None
    return None


def _means(words: list[str], label: str, rules: MaskRules) -> bool:
    if "".join(words) == squashed(label) or _in_any_spelling(words) == _in_any_spelling(_words(label)):
        return True
    return label in rules.synonyms and bool(re.fullmatch(rules.synonyms[label], "".join(words)))


def says_nothing(name: str) -> bool:
    """Whether this is a default name, such as `Segment_1`."""
    return bool(PLACEHOLDER.fullmatch("".join(_words(name))))


def means_background(name: str, rules: MaskRules) -> bool:
    text = "".join(_words(name))
    return bool(BACKGROUND.fullmatch(text) or (rules.background and re.fullmatch(rules.background, text)))


def means_ignored(name: str) -> bool:
    """nnU-Net's name for voxels that nobody annotated."""
    return _words(name) in (["ignore"], ["ignored"])
