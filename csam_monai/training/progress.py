"""Showing and logging a run's progress."""

from __future__ import annotations

import sys
from typing import Any

from ignite.engine import Events
from tqdm import tqdm

from csam_monai.runtime import rank


class Progress:
    """A progress bar, and each epoch's figures in RUN/train.log and RUN/tensorboard."""

    def attach(self, engine: Any) -> None:
        if rank() == 0:
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.bar.update())
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._record)
            engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def _start(self, engine: Any) -> None:
        state = engine.state
        self.latest: dict[str, str] = {}
        self.bar = tqdm(
            desc="Training",
            total=state.max_epochs * state.epoch_length,
            initial=state.iteration,
            unit="step",
            mininterval=1 if sys.stderr.isatty() else 30,  # a log file keeps every update
        )

    def _record(self, engine: Any) -> None:
        from torch.utils.tensorboard import SummaryWriter

        state, folder = engine.state, engine.training_run.folder
        figures = {name: f"{value:.4f}" for name, value in state.metrics.items()}
        self.latest |= figures
        self.bar.set_postfix({"epoch": str(state.epoch), **self.latest}, refresh=False)
        with (folder / "train.log").open("a") as stream:
            print(
                f"epoch {state.epoch}/{state.max_epochs}",
                *(f"{name} {value}" for name, value in figures.items()),
                file=stream,
            )
        if not hasattr(self, "writer"):
            self.writer = SummaryWriter(str(folder / "tensorboard"))
            engine.add_event_handler(Events.COMPLETED, self.writer.close)
        for name, value in {**state.metrics, "learning_rate": engine.optimizer.param_groups[0]["lr"]}.items():
            self.writer.add_scalar(name, value, state.epoch)
        self.writer.flush()
