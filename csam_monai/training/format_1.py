"""Resuming a run of format 1, whose records held other things than today's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from csam_monai.data import Case, Task
from csam_monai.data.cache import hash_of
from csam_monai.io import Source
from csam_monai.io.masks import label_named
from csam_monai.io.read import digest
from csam_monai.training.schedules import Rates


def _source_forms(source: Source, labels: Mapping[str, int], task: Task) -> list[Any]:
    """A data set's names for its labels had been turned into values, unless --label_values was given."""
    named = {value: label_named(name, labels, task.mask_rules) for value, name in (source.names or {}).items() if value}
    return [
        [digest(source.path), source.index, source.study, values] for values in ([None, named] if named else [None])
    ]


def contents_of(case: Case, task: Task) -> Iterator[str]:
    """Each hash that format 1 may have stored for this case; which facts went into it depended on the layout."""
    sources = {
        name: _source_forms(source, task.mask_inputs.get(task.inputs.get(name, ""), {}), task)
        for name, source in case.inputs.items()
    }
    if case.label:
        sources["label"] = _source_forms(case.label, task.labels, task)
    optional = {
        "phase": case.phase,
        "site": case.site,
        "held_out": case.held_out,
        "positive_slices": case.positive_slices,
    }
    for forms in itertools.product(*sources.values()):
        for count in range(len(optional) + 1):
            for facts in itertools.combinations(optional.items(), count):
                yield hash_of([dict(zip(sources, forms, strict=True)), {**case.answers, **dict(facts)}])


def restore_rates(rates: Rates, first_rates: Sequence[float], schedule: Mapping[str, Any]) -> None:
    """The optimiser was saved with the rates of its last step, and the plateau schedule with a factor of its own."""
    for group, rate in zip(rates.optimizer.param_groups, first_rates, strict=True):
        group["lr"] = rate * schedule.get("factor", 1)
    if rates.follows_scores:
        rates.scheduler.best, rates.scheduler.num_bad_epochs = schedule["best"], schedule["waited"]
