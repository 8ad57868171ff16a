"""The training engine of all five bundles."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from csam_monai.data.datasets import Batches, seed_from
from csam_monai.errors import CsamError
from csam_monai.evaluation.evaluator import Scorer
from csam_monai.io.weights import load_weights
from csam_monai.runtime import autocast, gather, pick_device, rank, world_size
from csam_monai.training.run import STATE, Run
from csam_monai.training.schedules import Schedule

log = logging.getLogger(__name__)


class Objective(nn.Module):
    """One sample's loss, as a module for DistributedDataParallel to wrap."""

    def __init__(self, network: Any, inferer: Inferer, loss: Callable[..., Tensor], precision: str) -> None:
        super().__init__()
        self.network, self.inferer, self.loss, self.precision = network, inferer, loss, precision

    def forward(self, sample: dict[str, Tensor]) -> Tensor:
        image, has_slices = sample["image"][None], "slices" in sample
        with autocast(image.device, self.precision):
            outputs = self.inferer(
                image, self.network.training_outputs, *([sample["slices"][None]] if has_slices else [])
            )
        return self.loss(outputs, sample["label"][None].float(), *([sample["slice_labels"]] if has_slices else []))


class Trainer(SupervisedTrainer):
    """A step adds up the gradients of `batch_size` volumes, one at a time, so none is ever padded to another's size.

    Every random draw follows from (seed, epoch), and the state is saved after each epoch, so resuming is exact.

    Args:
        val_interval: epochs between quick validations. The last weights are always scored in full.
        clip_norm: the largest norm of the gradient.
        num_workers: augmenting processes. The default is none on a CPU, whose cores the network needs.
    """

    def __init__(
        self,
        *,
        max_epochs: int,
        run: Run,
        network: nn.Module,
        inferer: Inferer,
        loss_function: Callable[..., Tensor],
        optimizer: torch.optim.Optimizer,
        evaluator: Scorer,
        schedule: Schedule | None = None,
        batch_size: int = 1,
        val_interval: int = 0,
        clip_norm: float | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
        num_workers: int | None = None,
        train_handlers: Sequence[Any] | None = None,
    ) -> None:
        self.training_run, self.evaluator, self.schedule = run, evaluator, schedule or Schedule()
        self.batch_size, self.val_interval, self.clip_norm, self.seed = batch_size, val_interval, clip_norm, seed
        target = pick_device(device)
        self.num_workers = (
            num_workers
            if num_workers is not None
            else 0
            if target.type == "cpu"
            else min((os.cpu_count() or 1) // world_size(), 8)
        )
        self.objective: nn.Module = Objective(network.to(target), inferer, loss_function, precision)
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.seconds = 0.0
        self.losses: list[float] = []
        super().__init__(target, max_epochs, [], network, optimizer, loss_function, inferer=inferer, decollate=False)
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        # The run has already loaded what MONAI Label's CheckpointLoader names; that would skip misfits silently.
        self._register_handlers(
            [h for h in train_handlers or () if not (run.updates_source and hasattr(h, "load_path"))]
        )

    def run(self) -> None:  # type: ignore[override]
        run = self.training_run
        with run.opened():
            saved = run.begin(self.network, self.state.max_epochs)
            if run.finished:
                log.info("%s is already finished.", run.folder)
                return
            if saved is not None:
                self._restore(saved)
            if self.state.epoch < self.state.max_epochs:
                self._attach_data()
                if world_size() > 1:
                    # Without auxiliary slices, the classifier's 2D module gets no gradient.
                    self.objective = DistributedDataParallel(
                        self.objective, find_unused_parameters=run.data.task.classifies
                    )
                super().run()
            run.finish(self.evaluator)

    def _attach_data(self) -> None:
        data = self.training_run.data
        batches = Batches(len(data.train), self.batch_size, self.seed, range(self.state.epoch, self.state.max_epochs))
        self.state.epoch_length, self.state.iteration = batches.per_epoch, batches.per_epoch * self.state.epoch
        # With a generator of its own, the loader leaves the network's random stream alone.
        self.data_loader = DataLoader(
            data.samples,
            batch_sampler=batches,
            collate_fn=list,
            num_workers=self.num_workers,
            generator=torch.Generator(),
            pin_memory=self.state.device.type == "cuda",
        )

    def _snapshot(self) -> dict[str, Any]:
        return {
            "epoch": self.state.epoch,
            "seconds": self.seconds,
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "schedule": self.schedule.state,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        load_weights(self.network, saved["network"], self.training_run.folder / STATE)
        self.optimizer.load_state_dict(saved["optimizer"])
        self.state.epoch, self.seconds, self.schedule.state = saved["epoch"], saved["seconds"], saved["schedule"]
        self.training_run.save(self.network, self._snapshot())  # a kill may have come between its files
        log.info("Resuming after epoch %d of %d.", self.state.epoch, self.state.max_epochs)

    def _start_epoch(self) -> None:
        torch.manual_seed(seed_from(self.seed, self.state.epoch, rank()))
        self.network.train()
        self.state.metrics, self.losses, self.epoch_started = {}, [], time.perf_counter()

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, float]:
        factor = self.schedule.factor(self.state.iteration - 1, self.state.max_epochs * self.state.epoch_length)
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        self.optimizer.zero_grad()
        total = torch.zeros((), device=self.state.device)
        for sample in batchdata:
            waits = isinstance(self.objective, DistributedDataParallel) and sample is not batchdata[-1]
            with self.objective.no_sync() if waits else nullcontext():  # type: ignore[operator]
                loss = self.objective(
                    {key: value.to(self.state.device, non_blocking=True) for key, value in sample.items()}
                )
                (loss / len(batchdata)).backward()
            total += loss.detach() / len(batchdata)
        if self.clip_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.clip_norm)
        self.losses.append(float(total))
        self._require_finite(math.isfinite(self.losses[-1]), "loss")
        self.optimizer.step()
        return {"loss": self.losses[-1]}

    def _require_finite(self, finite: bool, what: str) -> None:
        if not finite:
            kept = (
                f"The weights of epoch {self.state.epoch - 1} are kept"
                if self.state.epoch > 1
                else "No weights were saved"
            )
            raise CsamError(
                f"Non-finite {what} in epoch {self.state.epoch}. {kept}. "
                "Lower --learning_rate, or try --precision float32."
            )

    def _end_epoch(self) -> None:
        self._require_finite(all(tensor.isfinite().all() for tensor in self.network.state_dict().values()), "weights")
        self.seconds += time.perf_counter() - self.epoch_started
        self.state.metrics["loss"] = sum(self.losses) / len(self.losses)
        if (
            self.val_interval
            and self.state.epoch % self.val_interval == 0
            and self.state.epoch < self.state.max_epochs
            and self.evaluator.cases
        ):
            self._validate()
        self.training_run.save(self.network, self._snapshot())

    def _validate(self) -> None:
        analysis, cache = self.evaluator.analysis, self.training_run.data.cache
        self.network.eval()
        shares = gather([analysis.observe(case, cache.load(case)) for case in self.evaluator.share])
        score = analysis.monitor([observation for share in shares for observation in share])
        if score is not None:
            self.state.metrics[f"validation_{analysis.monitored}"] = score
            self.schedule.observe(score)
