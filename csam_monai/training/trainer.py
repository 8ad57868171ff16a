"""The training engine of every bundle."""

from __future__ import annotations

import logging
import math
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.engines.utils import IterationEvents
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader

from csam_monai.errors import CsamError, blaming
from csam_monai.io.weights import load_weights
from csam_monai.runtime import dtype_of, rank, usable_cores, world_size
from csam_monai.training.format_1 import restore_rates
from csam_monai.training.graphed import GraphedStep, graphed_step
from csam_monai.training.logs import attach_logs
from csam_monai.training.objective import Objective
from csam_monai.training.run import STATE, Run
from csam_monai.training.samples import Batches, Sample, seed_from
from csam_monai.training.schedules import Rates
from csam_monai.training.validator import Validator

log = logging.getLogger(__name__)
MOST_WORKERS = 8
# Python's default, a fork server, would import the user's script again, and pickle every transform and cached case.
START_METHOD = "fork" if sys.platform == "linux" else None


@dataclass(frozen=True)
class Recipe:
    """The numbers of training.

    Attributes:
        epochs: passes over the cases. None takes as many as hold `steps` steps.
        val_interval: epochs between quick validations; None for one, half way. The last weights are scored in full.
        clip_norm: the largest norm of the gradient.
        num_workers: augmenting processes. The default is none on a CPU, whose cores the network needs.
        graphs: on a GPU, replay each step as a recorded graph where the config's parts allow it.
    """

    epochs: int | None
    steps: int | None
    batch_size: int
    val_interval: int | None
    clip_norm: float | None
    seed: int
    num_workers: int | None
    graphs: bool


class Trainer(SupervisedTrainer):
    """A step adds up the gradients of `batch_size` volumes, one at a time, so none is ever padded to another's size.

    Every random draw follows from (seed, epoch), and the state is saved after each epoch, so resuming is exact.
    Handlers find a dictionary per volume in `state.output`, with `image`, `label`, `pred` and the step's `loss`.
    """

    def __init__(
        self,
        run: Run,
        recipe: Recipe,
        objective: Objective,
        rates: Rates,
        evaluator: Validator,
        handlers: Sequence[Any],
    ) -> None:
        self.training_run, self.recipe, self.rates, self.evaluator, self.handlers = (
            run,
            recipe,
            rates,
            evaluator,
            handlers,
        )
        self.objective: nn.Module = objective
        self.graphed: GraphedStep | None = None
        self.seconds, self.losses = 0.0, list[Tensor]()
        device, network = run.data.analysis.pipeline.device, objective.network
        self.loss_scaler = torch.amp.GradScaler(
            device.type, enabled=dtype_of(device, objective.precision) == torch.float16
        )
        super().__init__(
            device,
            recipe.epochs or 1,
            [],
            network,
            rates.optimizer,
            objective.loss,
            inferer=objective.inferer,
            decollate=False,
        )
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        for handler in handlers:
            with blaming("train#handlers", handler, "have an `attach(engine)` method"):
                handler.attach(self)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._save)  # last, so that it has the handlers' state too

    def run(self) -> None:  # type: ignore[override]
        run, state = self.training_run, self.state
        with run.opened():
            self._set_length()
            saved = run.begin(self.network, state.max_epochs, state.max_epochs * state.epoch_length)
            if run.finished:
                log.info("%s is already finished.", run.folder)
                return
            if saved is not None:
                self._restore(saved)
            if state.epoch < state.max_epochs:
                self._get_ready()
                with (
                    blaming("train#handlers", self.handlers[0], "work on this engine")
                    if self.handlers
                    else nullcontext()
                ):
                    super().run()
                if self.should_terminate:  # a handler stopped it within an epoch
                    self._save()
            run.finish()

    def _set_length(self) -> None:
        recipe = self.recipe
        self.state.epoch_length = Batches(len(self.training_run.data.train), recipe.batch_size, 0, range(0)).per_epoch
        if recipe.epochs is None and recipe.steps is None:
            raise CsamError("Training has no length. Give --steps or --epochs.")
        self.state.max_epochs = recipe.epochs or math.ceil((recipe.steps or 0) / self.state.epoch_length)

    def _get_ready(self) -> None:
        data, state, recipe = self.training_run.data, self.state, self.recipe
        on_cpu = state.device.type == "cpu"
        usual_workers = 0 if on_cpu else min(usable_cores() - 1, MOST_WORKERS)
        workers = usual_workers if recipe.num_workers is None else recipe.num_workers
        state.iteration = state.epoch_length * state.epoch
        self.data_loader = DataLoader(
            data.samples,
            batch_sampler=Batches(
                len(data.train), recipe.batch_size, recipe.seed, range(state.epoch, state.max_epochs)
            ),
            collate_fn=_joined,
            num_workers=workers,
            multiprocessing_context=START_METHOD if workers else None,
            generator=torch.Generator(),  # of its own, so that it leaves the network's random stream alone
            pin_memory=not on_cpu,
        )
        self.evaluator.use(data.validation, data.cache.load)
        self.objective.has_ignored = data.cache.has_ignored  # type: ignore[assignment]
        if world_size() > 1:  # a head that the loss leaves out gets no gradient
            self.objective = DistributedDataParallel(self.objective, find_unused_parameters=True)
        elif recipe.graphs and recipe.batch_size == 1 and not self.handlers and self.rates.scheduler is None:
            self.graphed = graphed_step(self.objective, self.optimizer, recipe.clip_norm, state.device)
        if rank() == 0:
            attach_logs(self, self.training_run.folder)

    def _stateful(self) -> list[Any]:
        """What else changes from epoch to epoch."""
        of_handlers = [getattr(handler, "lr_scheduler", handler) for handler in self.handlers]
        return [
            part for part in (self.rates.scheduler, self.loss_scaler, *of_handlers) if hasattr(part, "load_state_dict")
        ]

    def _save(self) -> None:
        state = {"epoch": self.state.epoch, "seconds": self.seconds, "network": self.network.state_dict()}
        state |= {"optimizer": self.optimizer.state_dict(), "others": [part.state_dict() for part in self._stateful()]}
        self.training_run.save(self.network, state)

    def _restore(self, saved: dict[str, Any]) -> None:
        load_weights(self.network, saved["network"], self.training_run.folder / STATE)
        first_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.optimizer.load_state_dict(saved["optimizer"])
        if "schedule" in saved:
            restore_rates(self.rates, first_rates, saved["schedule"])
        for part, state in zip(self._stateful(), saved.get("others", ()), strict=False):
            if state:
                part.load_state_dict(state)
        self.state.epoch, self.seconds = saved["epoch"], saved["seconds"]
        self._save()  # a kill may have come between its files
        log.info("Resuming after epoch %d of %d.", self.state.epoch, self.state.max_epochs)

    def _start_epoch(self) -> None:
        torch.manual_seed(seed_from(self.recipe.seed, self.state.epoch, rank()))
        self.network.train()
        self.state.metrics, self.losses, self.epoch_started = {}, [], time.perf_counter()

    def _backward(self, sample: Sample, share: float, is_last: bool) -> dict[str, Tensor]:
        sample = tree_map(lambda tensor: tensor.to(self.state.device, non_blocking=True), sample)
        waits = isinstance(self.objective, DistributedDataParallel) and not is_last
        with self.objective.no_sync() if waits else nullcontext():  # type: ignore[operator]
            loss, prediction = self.objective(sample)
            loss = loss if share == 1 else loss * share
            self.loss_scaler.scale(loss).backward()
        return {"image": sample.image, "label": sample.target, "pred": prediction, "loss": loss.detach()}

    def _iteration(self, engine: Any, batchdata: Any) -> list[dict[str, Tensor]]:  # type: ignore[override]
        state = self.state
        if len(batchdata) > 1:  # several crops of one volume
            self.graphed = None
        if self.graphed is not None:
            with self.rates.for_step(state.iteration - 1, state.max_epochs * state.epoch_length):
                self.losses.append(self.graphed(batchdata[0]))
            return [{"loss": self.losses[-1]}]
        self.optimizer.zero_grad()
        outputs = [self._backward(sample, 1 / len(batchdata), sample is batchdata[-1]) for sample in batchdata]
        loss = sum((output["loss"] for output in outputs[1:]), outputs[0]["loss"])
        self.losses.append(loss)
        state.output = [output | {"loss": loss} for output in outputs]
        if loss.device.type == "cpu":  # a GPU is asked only at the end of the epoch, so that no step waits for it
            self._require_finite(bool(loss.isfinite()), "loss")
        for event in (
            IterationEvents.FORWARD_COMPLETED,
            IterationEvents.LOSS_COMPLETED,
            IterationEvents.BACKWARD_COMPLETED,
        ):
            self.fire_event(event)
        if self.recipe.clip_norm:
            self.loss_scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip_norm)
        with self.rates.for_step(state.iteration - 1, state.max_epochs * state.epoch_length):
            self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return state.output

    def _require_finite(self, finite: bool, what: str) -> None:
        if not finite:
            epoch = self.state.epoch
            kept = f"The weights of epoch {epoch - 1} are kept" if epoch > 1 else "No weights were saved"
            remedy = "Lower --learning_rate, or try --precision float32."
            raise CsamError(f"Non-finite {what} in epoch {epoch}. {kept}. {remedy}")

    def _end_epoch(self) -> None:
        state, loss = self.state, float(torch.stack(self.losses).mean())
        self._require_finite(math.isfinite(loss), "loss")
        totals = torch.stack([tensor.float().sum() for tensor in self.network.state_dict().values()])
        self._require_finite(bool(totals.isfinite().all()), "weights")
        self.seconds += time.perf_counter() - self.epoch_started
        state.metrics |= {"loss": loss, "learning_rate": float(self.rates.latest)}
        interval = self.recipe.val_interval
        if interval is None:
            interval = 1 if self.rates.follows_scores else math.ceil(state.max_epochs / 2)
        if interval and state.epoch % interval == 0 and state.epoch < state.max_epochs:
            self.evaluator.run(state.epoch)
            state.metrics |= self.evaluator.state.metrics
        self.rates.end_epoch(state.metrics.get(self.evaluator.name))


def _joined(crops_by_case: list[list[Sample]]) -> list[Sample]:
    return [sample for crops in crops_by_case for sample in crops]
