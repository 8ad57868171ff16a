"""How data sets for one task are laid out and named."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """What a task adds to the general layouts."""
