"""The data sets that the configs name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from monai.data import Dataset

from csam_monai.data.case import Case
from csam_monai.data.records import as_cases
from csam_monai.data.task import Task


class CaseDataset(Dataset):
    """Cases, not yet read. `transform` is the augmentation, where the set is trained on.

    `data` may also hold records of paths, such as {"image": ..., "label": ...}.
    """

    def __init__(self, data: Sequence[Case | Mapping[str, str]], transform: Callable[..., Any] | None = None) -> None:
        super().__init__(list(data), transform)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def cases_for(self, task: Task) -> list[Case]:
        return as_cases(self.data, task)
