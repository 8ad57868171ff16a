"""One decision of a plan, as its reader is told it."""

from typing import NamedTuple


class Choice(NamedTuple):
    topic: str
    value: str
    reason: str

    def __str__(self) -> str:
        return f"{self.topic}: {self.value}\n    {self.reason}"
