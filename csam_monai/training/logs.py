"""Showing and logging a run's progress."""

from __future__ import annotations

import logging
import time
from datetime import timedelta
from pathlib import Path

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from monai.handlers import TensorBoardStatsHandler

log = logging.getLogger(__name__)
WARM_UP_STEPS, TIMED_STEPS = 3, 10
BAR = "{desc} {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"


def attach_logs(engine: Engine, folder: Path) -> None:
    """A progress bar, the time to expect, and each epoch's figures in train.log and tensorboard/."""
    bar = ProgressBar(desc="Training", bar_format=BAR, disable=None)  # only in a terminal
    bar.attach(engine, "all", event_name=Events.EPOCH_COMPLETED, closing_event_name=Events.COMPLETED)
    board = TensorBoardStatsHandler(log_dir=str(folder / "tensorboard"), iteration_log=False)
    board.attach(engine)
    engine.add_event_handler(Events.COMPLETED, board.close)
    state, first = engine.state, engine.state.iteration + WARM_UP_STEPS
    clock: list[float] = []

    @engine.on(Events.ITERATION_COMPLETED(once=[first, first + TIMED_STEPS]))
    def announce_the_time() -> None:
        clock.append(time.perf_counter())
        if len(clock) == 2 and state.max_epochs and state.epoch_length:
            steps = state.max_epochs * state.epoch_length
            seconds = (steps - state.iteration) * (clock[1] - clock[0]) / TIMED_STEPS
            left = timedelta(seconds=round(seconds))
            log.info("%d steps in %d epochs. Expect about %s more (h:mm:ss).", steps, state.max_epochs, left)

    @engine.on(Events.EPOCH_COMPLETED)
    def write_a_line() -> None:
        figures = (f"{name} {value:.4g}" for name, value in state.metrics.items() if isinstance(value, float))
        with (folder / "train.log").open("a") as stream:
            print(f"epoch {state.epoch}/{state.max_epochs}", *figures, file=stream)
