"""What a trained model's CSAM gates do: how much each varies, and the Dice lost when it is held at its mean.

    python -m scripts.benchmarks.gates DATA RUN [RUN ...]

Each run is measured on its own validation cases, in one window centred on the organ. A gate that is held keeps its
mean over all scans, per channel for the semantic gate, so what is lost is all that it learns from a scan.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fire
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from csam_monai import Model
from csam_monai.data import find_cases
from csam_monai.metrics.overlap import dice
from csam_monai.networks.attention.gates import PositionalGate, SemanticGate, SliceGate
from csam_monai.transforms import RandWindowd

KINDS = {SemanticGate: "semantic", PositionalGate: "positional", SliceGate: "slice"}
STUCK = 0.01  # a gate whose values span less does nothing


def _windows(model: Model, data: str, run: str) -> Iterator[dict[str, Tensor]]:
    pipeline, validation = model.analysis.pipeline, set(pd.read_csv(Path(run, "cases.csv"))["id"])
    centred = RandWindowd(window=pipeline.inferer.window)  # type: ignore[attr-defined]
    for case in find_cases(data, model.task, labelled=True):
        if case.id in validation:
            yield centred(pipeline.preprocessing(case.data()))


@torch.no_grad()
def _dice(model: Model, windows: list[dict[str, Tensor]], hooks: dict[nn.Module, Callable[..., Any]]) -> list[float]:
    handles, scores = [gate.register_forward_hook(hook) for gate, hook in hooks.items()], []
    for window in windows:
        mask, truth = model.analysis.pipeline.logits(window["image"][None])[0].argmax(0), window["label"][0]
        values = range(1, model.task.out_channels)
        scores.append(float(np.mean([dice((mask == value).numpy(), (truth == value).numpy()) for value in values])))
    for handle in handles:
        handle.remove()
    return scores


def _measured(data: str, run: str) -> Iterator[dict[str, Any]]:
    model = Model(run, device="cpu", precision="float32")
    windows = list(_windows(model, data, run))
    gates = [gate for gate in model.analysis.pipeline.network.modules() if type(gate) in KINDS]
    values: dict[nn.Module, list[Tensor]] = defaultdict(list)
    as_trained = _dice(model, windows, dict.fromkeys(gates, lambda gate, _, output: values[gate].append(output)))

    def summary_of(gate: nn.Module, output: Tensor) -> Tensor:
        return output if isinstance(gate, SemanticGate) else output.mean()

    by_scan = {gate: torch.stack([summary_of(gate, output) for output in values[gate]]) for gate in gates}

    def held(gate: nn.Module, _: Any, output: Tensor) -> Tensor:
        return by_scan[gate].mean(0).expand_as(output)

    for name in (*KINDS.values(), "all"):
        own = [gate for gate in gates if name in (KINDS[type(gate)], "all")]
        spans = [torch.cat([output.flatten() for output in values[gate]]).aminmax() for gate in own]
        yield {
            "gates": name,
            "stuck": np.mean([float(span.max - span.min) < STUCK for span in spans]),
            "deviation within a scan": np.mean([float(output.std()) for gate in own for output in values[gate]]),
            "between scans": np.mean([float(by_scan[gate].std(0).mean()) for gate in own]),
            "Dice": np.mean(as_trained),
            "lost when held": np.mean(as_trained) - np.mean(_dice(model, windows, dict.fromkeys(own, held))),
        }


def main(data: str, *runs: str) -> None:
    rows = pd.DataFrame([row for run in runs for row in _measured(data, run)])
    print(rows.groupby("gates", sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    fire.Fire(main)
