"""From the entries of train.json to a trainer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from csam_monai.bundle.config import Config, takes_entries
from csam_monai.bundle.entries import needed_by
from csam_monai.data import Split
from csam_monai.data.datasets import CaseDataset
from csam_monai.errors import CsamError
from csam_monai.networks.any_slices import accept_any_slices
from csam_monai.training.data import TrainingData
from csam_monai.training.objective import Objective
from csam_monai.training.run import Run
from csam_monai.training.samples import AuxiliaryData
from csam_monai.training.schedules import Rates
from csam_monai.training.start import Start
from csam_monai.training.trainer import Recipe, Trainer
from csam_monai.training.validator import Validator


@takes_entries
def build_trainer(
    *,
    config: Config,
    max_epochs: int | None,
    dataset: CaseDataset,
    inferer: Any,
    evaluator: Validator,
    handlers: Sequence[Any],
    split: Split,
    loss: Callable[..., Tensor],
    optimizer: torch.optim.Optimizer,
    schedule: Any = None,
    clip_norm: float | None = None,
    steps: int | None = None,
    batch_size: int = 1,
    val_interval: int | None = None,
    seed: int = 0,
    precision: str = "auto",
    num_workers: int | None = None,
    graphs: bool = False,
    output_dir: str | None = None,
    cache_dir: str | None = None,
    resume: bool = False,
    finetune: str | bool | None = None,
    pretrained: bool = False,
    pretrained_file: str | None = None,
    auxiliary_data: AuxiliaryData | None = None,
) -> Trainer:
    """train.json's `train#trainer`."""
    if not isinstance(evaluator, Validator) or not isinstance(dataset, CaseDataset):
        raise CsamError("`validate#evaluator` and `train#dataset` must stay ours: they check and split the cases.")
    analysis, entries = evaluator.analysis, config.snapshot()
    network = analysis.pipeline.network
    if not {id(p) for group in optimizer.param_groups for p in group["params"]} & set(map(id, network.parameters())):
        raise CsamError("`optimizer` holds none of the network's parameters. Give it `$@network.parameters()`.")
    accept_any_slices(network)
    data = TrainingData(
        train=dataset,
        validation=evaluator.dataset,
        analysis=analysis,
        split=None if isinstance(entries["train"]["dataset"]["data"], list) else split,
        settings=needed_by(entries, ["preprocessing"]) | {"series": analysis.task.series},
        cache_dir=cache_dir,
        auxiliary=auxiliary_data,
    )
    run = Run(config, data, Start(config.root, finetune, pretrained, pretrained_file), output_dir, resume)
    recipe = Recipe(max_epochs, steps, batch_size, val_interval, clip_norm, seed, num_workers, graphs)
    objective = Objective(analysis.task, network, inferer, loss, precision)
    return Trainer(run, recipe, objective, Rates(optimizer, schedule), evaluator, handlers)
