"""Two pieces of work at a time on a CPU, each on half of torch's threads.

Small networks, and the Python and NumPy around them, leave cores idle that a second piece of work can use. The rounding
of torch's sums depends on its number of threads, so a piece gets the same half whether or not another runs beside it.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

LANES = 2
MOST_UNDER_WAY = 2 * LANES  # so that one slow item does not stop the other lane


@dataclass(frozen=True)
class _Lane:
    threads: int
    has_neighbour: bool


class _Current(threading.local):
    lane: _Lane | None = None


_current = _Current()


@cache
def _openmp() -> ThreadpoolController:
    """Its limit holds for the calling thread alone. torch's own setting would reach other threads too."""
    return ThreadpoolController().select(user_api="openmp")


def _run_in[Item, Value](lane: _Lane, function: Callable[[Item], Value], item: Item) -> Value:
    torch.get_num_threads()  # torch sets up a new thread at its first use, which would undo the limit
    outer, _current.lane = _current.lane, lane
    try:
        with _openmp().limit(limits=lane.threads):
            return function(item)
    finally:
        _current.lane = outer


def _threads_of_a_free_lane() -> int | None:
    """None where both lanes are taken, or where torch's threads cannot be halved."""
    if _current.lane is not None:
        return None if _current.lane.has_neighbour else _current.lane.threads
    threads, left_over = divmod(torch.get_num_threads(), LANES)
    return None if left_over else threads


def in_lanes[Item, Value](function: Callable[[Item], Value], items: Iterable[Item]) -> Generator[Value]:
    """As `map`, with results and errors in order. Closing it waits for the items that have begun, and drops the rest.

    Calls may nest: the outermost that has several items takes the lanes. `function` must set its own gradient mode
    and autocast, since those belong to a thread.
    """
    threads, waiting = _threads_of_a_free_lane(), iter(items)
    if threads is None:
        yield from map(function, waiting)
        return
    first = list(itertools.islice(waiting, MOST_UNDER_WAY))
    lane = _Lane(threads, has_neighbour=len(first) > 1)
    if not lane.has_neighbour:
        yield from (_run_in(lane, function, item) for item in first)
        return
    pool = ThreadPoolExecutor(LANES)
    try:
        under_way = deque(pool.submit(_run_in, lane, function, item) for item in first)
        while under_way:
            value = under_way.popleft().result()
            under_way.extend(pool.submit(_run_in, lane, function, item) for item in itertools.islice(waiting, 1))
            yield value
    finally:
        pool.shutdown(cancel_futures=True)
