"""How the learning rate changes: by our one schedule, or by any of torch's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from csam_monai.errors import CsamError


@dataclass
class WarmupThenLinear:
    """Up from near zero over the first `warmup` share of the steps, then straight down to zero.

    Unlike torch's, it needs no number of steps in the config, where that is not yet known.
    """

    warmup: float = 0.05

    def factor(self, step: int, steps: int) -> float:
        return min((step + 1) / max(self.warmup * steps, 1), (steps - step) / ((1 - self.warmup) * steps), 1.0)


class Rates:
    """Applies a config's `schedule`.

    A torch scheduler steps after each epoch, as in MONAI; the two cyclic ones after each step; `ReduceLROnPlateau`
    after each validation. `WarmupThenLinear` scales the rates during a step only, so a handler may set them too.
    """

    def __init__(self, optimizer: Optimizer, schedule: Any) -> None:
        if not isinstance(schedule, WarmupThenLinear | LRScheduler | ReduceLROnPlateau | None):
            expected = "a torch.optim.lr_scheduler, csam_monai.training.WarmupThenLinear or null"
            raise CsamError(f"`schedule` is a {type(schedule).__name__}; expected {expected}. Correct it.")
        self.optimizer, self.latest = optimizer, optimizer.param_groups[0]["lr"]
        self.shape = schedule if isinstance(schedule, WarmupThenLinear) else None
        self.scheduler: Any = None if self.shape else schedule
        self.follows_scores = isinstance(schedule, ReduceLROnPlateau)
        self.follows_steps = isinstance(schedule, CyclicLR | OneCycleLR)

    @contextmanager
    def for_step(self, step: int, steps: int) -> Iterator[None]:
        groups, factor = self.optimizer.param_groups, self.shape.factor(step, steps) if self.shape else 1
        rates = [group["lr"] for group in groups]
        for group in groups:
            group["lr"] = group["lr"] * factor
        self.latest = groups[0]["lr"]
        yield
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        if self.follows_steps and step + 1 < steps:
            self.scheduler.step()

    def end_epoch(self, score: float | None) -> None:
        """`score` is the validation's, if there was one. Higher is better."""
        if self.follows_scores and score is not None:
            self.scheduler.step(score if self.scheduler.mode == "max" else 1 - score)
        elif self.scheduler is not None and not (self.follows_scores or self.follows_steps):
            self.scheduler.step()
