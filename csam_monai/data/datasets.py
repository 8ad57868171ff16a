"""The data sets that the configs name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import Randomizable

from csam_monai.data.cache import CaseCache
from csam_monai.data.case import Case, as_case
from csam_monai.data.task import QUESTIONS
from csam_monai.runtime import rank, world_size


def seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class CaseDataset(Dataset):
    """Cases, not yet read. `transform` is the augmentation, where the set is trained on."""

    def __init__(self, data: Sequence[Case | Mapping[str, str]], transform: Callable[..., Any] | None = None) -> None:
        self.cases = [as_case(record) for record in data]
        super().__init__(self.cases, transform)

    def __getitem__(self, index: Any) -> Any:
        return self.cases[index]


def answers_of(case: Case) -> torch.Tensor:
    """Both questions, NaN where unknown."""
    return torch.tensor([case.answers.get(question, float("nan")) for question in QUESTIONS], dtype=torch.float32)


class Samples(torch.utils.data.Dataset[dict[str, Any]]):
    """Augmented samples by (case index, seed). No random state carries over, so workers and resuming change nothing."""

    def __init__(
        self, dataset: CaseDataset, cache: CaseCache, slices: Sequence[Sequence[tuple[Case, int]]], per_class: int
    ) -> None:
        self.dataset, self.cache, self.slices, self.per_class = dataset, cache, slices, per_class

    def _augmented(self, data: dict[str, Any], seed: int) -> dict[str, Any]:
        transform = self.dataset.transform
        if isinstance(transform, Randomizable):
            transform.set_random_state(seed)
        return {
            key: value.as_subclass(torch.Tensor) for key, value in transform(data).items() if torch.is_tensor(value)
        }

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        case, seed = self.dataset.cases[key[0]], key[1]
        sample = self._augmented(self.cache.load(case), seed)
        sample.setdefault("label", answers_of(case))
        if self.slices:
            random = np.random.default_rng(seed)
            picks = [members[i] for members in self.slices for i in random.integers(len(members), size=self.per_class)]
            images = [self.cache.load(owner, slice(index, index + 1)) for owner, index in picks]
            sample["slices"] = torch.cat(
                [self._augmented(data, seed_from(seed, n))["image"] for n, data in enumerate(images)], 3
            )
            sample["slice_labels"] = torch.arange(len(self.slices)).repeat_interleave(self.per_class)
        return sample


class Batches(torch.utils.data.Sampler[list[tuple[int, int]]]):
    """This rank's batches of `Samples` keys for `epochs`. Each epoch is a new order of all the cases."""

    def __init__(self, cases: int, batch_size: int, seed: int, epochs: range) -> None:
        self.cases, self.batch_size, self.seed, self.epochs = cases, batch_size, seed, epochs
        self.per_rank = -(-cases // world_size())
        self.per_epoch = -(-self.per_rank // batch_size)
        self.rank, self.ranks = rank(), world_size()

    def __len__(self) -> int:
        return self.per_epoch * len(self.epochs)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for epoch in self.epochs:
            # Ranks must take equally many steps, so the order wraps around to fill the last.
            order = np.resize(
                np.random.default_rng([self.seed, epoch]).permutation(self.cases), self.per_rank * self.ranks
            )
            keys = [(int(case), seed_from(self.seed, epoch, place)) for place, case in enumerate(order)][
                self.rank :: self.ranks
            ]
            yield from (keys[start : start + self.batch_size] for start in range(0, len(keys), self.batch_size))
