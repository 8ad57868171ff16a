"""What a task knows about its masks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MaskRules:
    """What a task adds to the general reading of masks."""
