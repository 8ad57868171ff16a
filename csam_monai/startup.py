"""Settings for a process that one of our commands owns. Used as a library, the package touches none of them."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import re
import sys
import warnings

OBJECTS_BETWEEN_COLLECTIONS = 100_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system: faulting them in again costs a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def warn_once_per_kind() -> None:
    """pydicom both logs and warns, for every file and value. Keep the log's first line of each kind."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        kind = re.sub(r"'.*'|\d+", "", record.getMessage())[:60]
        was_seen = kind in seen
        seen.add(kind)
        return not was_seen

    logging.getLogger("pydicom").addFilter(is_new)
    warnings.filterwarnings("ignore", category=UserWarning, module="pydicom")
    warnings.filterwarnings("ignore", "The string .* is unlikely to represent the intended person name")  # a pseudonym


def skip_last_collection() -> None:
    """For `atexit`. Triton, which torch loads, would list what is not collected as leaks, on C's standard error."""
    gc.freeze()
    if "triton" in sys.modules and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        if nowhere := libc.fopen(os.fsencode(os.devnull), b"w"):
            ctypes.c_void_p.in_dll(libc, "stderr").value = nowhere  # Python's own stream stays open


def tune_our_process() -> None:
    warn_once_per_kind()
    keep_freed_memory()
    # Searching MONAI's imports for garbage, and again on exit, takes seconds.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(skip_last_collection)
