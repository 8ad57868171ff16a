"""Settings for a process that one of our commands owns. Used as a library, the package touches none of them."""

import atexit
import ctypes
import gc
import platform

OBJECTS_BETWEEN_COLLECTIONS = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system: faulting them in again costs a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def tune_our_process() -> None:
    keep_freed_memory()
    # Searching MONAI's imports for garbage, and again on exit, takes seconds.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
