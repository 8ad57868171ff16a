"""Words on a command line that must stay text. Fire reads each as Python, so `scans#2` would become `scans`."""

import re
from collections.abc import Iterator, Sequence

from csam_monai.bundle.entries import is_path

QUOTED = re.compile(r"""(['"]).*\1""")


def is_text(option: str, word: str) -> bool:
    """Whether `word` is to be taken as typed, and not as the Python value that it spells."""
    if word == "None" or QUOTED.fullmatch(word):
        return False
    spells_a_value = {
        "finetune": word.lower() in ("true", "false"),
        "ensemble": word.startswith("["),
        "series": word.startswith("{"),
        "test_site": False,
    }
    if option in spells_a_value:
        return not spells_a_value[option]
    return is_path(option) or option in ("manifest", "copy_to", "python")


def arguments(words: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """(option, value) in turn. A positional word has no option, and a bare flag no value."""
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if not _is_flag(word):
            yield None, word
        elif "=" in word:
            flag, _, value = word.partition("=")
            yield flag, value
        else:
            yield word, remaining.pop(0) if remaining and not _is_flag(remaining[0]) else None


def option_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def text_options(words: Sequence[str]) -> dict[str, str]:
    named = ((option_of(flag), value) for flag, value in arguments(words) if flag and value is not None)
    return {option: value for option, value in named if is_text(option, value)}


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--|-[A-Za-z]", word))
