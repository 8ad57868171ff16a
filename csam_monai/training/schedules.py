"""Learning-rate schedules. Each gives a factor on every parameter group's starting rate."""

from __future__ import annotations

from typing import Any


class Schedule:
    """Constant. All that a schedule remembers is in `state`, which is saved for resuming."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    def factor(self, step: int, steps: int) -> float:
        return 1.0

    def observe(self, score: float) -> None:
        """Called with each validation score."""


class WarmupThenLinear(Schedule):
    """Up from near zero over the first `warmup` share of the steps, then straight down to zero."""

    def __init__(self, warmup: float = 0.05) -> None:
        super().__init__()
        self.warmup = warmup

    def factor(self, step: int, steps: int) -> float:
        return min((step + 1) / max(self.warmup * steps, 1), (steps - step) / ((1 - self.warmup) * steps), 1.0)


class ReduceOnPlateau(Schedule):
    """Multiply by `reduction` once the validation score has not risen for more than `patience` validations."""

    def __init__(self, patience: int = 5, reduction: float = 0.5) -> None:
        self.patience, self.reduction = patience, reduction
        self.state = {"best": -1.0, "waited": 0, "factor": 1.0}

    def factor(self, step: int, steps: int) -> float:
        return float(self.state["factor"])

    def observe(self, score: float) -> None:
        state = self.state
        state.update({"best": score, "waited": 0} if score > state["best"] else {"waited": state["waited"] + 1})
        if state["waited"] > self.patience:
            state.update(waited=0, factor=state["factor"] * self.reduction)
