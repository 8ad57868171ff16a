"""Keeping a command's fixed costs down."""

import atexit
import gc

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def spare_the_collector() -> None:
    """For a process of our own only. Searching MONAI's imports for garbage, and again on exit, takes seconds."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
