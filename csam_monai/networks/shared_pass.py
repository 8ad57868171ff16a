"""How many volumes lie end to end in the batch of slices that a backbone is given.

A backbone's layers pass one another nothing but the slices, so a norm that pools over a volume asks here. Each thread
has its own answer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_VOLUMES = ContextVar("volumes", default=1)


def volumes_in_pass() -> int:
    return _VOLUMES.get()


@contextmanager
def shared_by(volumes: int) -> Iterator[None]:
    token = _VOLUMES.set(volumes)
    try:
        yield
    finally:
        _VOLUMES.reset(token)
