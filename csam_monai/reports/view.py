"""What a task adds to its reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """The parts of a report and of a model card that are particular to a task."""
