"""What a training step is given, and in which order. No random state carries over, so resuming is exact."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from monai.transforms import Randomizable
from torch import Tensor

from csam_monai.data import Case
from csam_monai.data.cache import CaseCache
from csam_monai.data.facts import Facts
from csam_monai.errors import blaming
from csam_monai.runtime import rank, world_size
from csam_monai.transforms.geometry import bare

Checked = list[tuple[Case, Facts]]
Augmented = list[Mapping[str, Tensor]]


class Sample(NamedTuple):
    """One volume and its target, with any further arguments of the network and of the loss."""

    image: Tensor
    target: Tensor
    network_arguments: tuple[Tensor, ...] = ()
    loss_arguments: tuple[Tensor, ...] = ()


class AuxiliaryData(Protocol):
    """Further data that a task trains on, beside its cases."""

    def prepare(self, seen: Checked, unseen: Checked, examine: Callable[[Case], Facts]) -> Checked:
        """Choose them, and return any further cases that the weights will have seen."""

    def added_to(self, sample: Sample, load: Callable[[Case, slice, int], Augmented], seed: int) -> Sample:
        """`load` gives these slices of a case, augmented with that seed."""


def seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Samples(torch.utils.data.Dataset[list[Sample]]):
    """Augmented samples by (case index, seed). A crop may give several of one case."""

    def __init__(
        self,
        cases: Sequence[Case],
        cache: CaseCache,
        augmentation: Any,
        target: Callable[[Case, Mapping[str, Tensor]], Tensor],
        auxiliary: AuxiliaryData | None,
    ) -> None:
        self.cases, self.cache, self.augmentation, self.target, self.auxiliary = (
            cases,
            cache,
            augmentation,
            target,
            auxiliary,
        )

    def _augmented(self, case: Case, slices: slice, seed: int) -> Augmented:
        if isinstance(self.augmentation, Randomizable):
            self.augmentation.set_random_state(seed)
        data = self.cache.load(case, slices)
        with blaming("augmentation", self.augmentation, "turn a dictionary with `image` and `label` into one or more"):
            results = data if self.augmentation is None else self.augmentation(data)
            crops = results if isinstance(results, list) else [results]
            augmented: Augmented = [{key: bare(torch.as_tensor(crop[key])) for key in data} for crop in crops]
            for crop in augmented:
                if len(sizes := {tensor.shape[1:] for tensor in crop.values()}) > 1:
                    raise ValueError(f"image and label end in different sizes, {[list(size) for size in sizes]}")
            for crop in crops:
                _require_aligned(crop)
        return augmented

    def __getitem__(self, key: tuple[int, int]) -> list[Sample]:
        case, seed = self.cases[key[0]], key[1]
        crops = self._augmented(case, slice(None), seed)
        samples = [Sample(crop["image"], self.target(case, crop)) for crop in crops]
        if self.auxiliary is None:
            return samples
        return [self.auxiliary.added_to(sample, self._augmented, seed) for sample in samples]


def _require_aligned(crop: Mapping[str, Any]) -> None:
    image, label = (getattr(crop.get(key), "affine", None) for key in ("image", "label"))
    if "label" in crop and image is not None and label is not None and not torch.allclose(image, label, atol=1e-3):
        raise ValueError("a step moved the image and not the label, so give it both as `keys`")


class Batches(torch.utils.data.Sampler[list[tuple[int, int]]]):
    """This rank's batches of `Samples` keys for `epochs`. Each epoch is a new order of all the cases."""

    def __init__(self, cases: int, batch_size: int, seed: int, epochs: range) -> None:
        self.cases, self.batch_size, self.seed, self.epochs = cases, batch_size, seed, epochs
        self.rank, self.ranks = rank(), world_size()
        self.per_rank = -(-cases // self.ranks)
        self.per_epoch = -(-self.per_rank // batch_size)

    def __len__(self) -> int:
        return self.per_epoch * len(self.epochs)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for epoch in self.epochs:
            order = np.random.default_rng([self.seed, epoch]).permutation(self.cases)
            # Ranks must take equally many steps, so the order wraps around to fill the last.
            filled = np.resize(order, self.per_rank * self.ranks)
            keys = [(int(case), seed_from(self.seed, epoch, place)) for place, case in enumerate(filled)]
            own = keys[self.rank :: self.ranks]
            yield from (own[start : start + self.batch_size] for start in range(0, len(own), self.batch_size))
