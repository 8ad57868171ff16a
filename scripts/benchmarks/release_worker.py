"""Does one job for each line of its input, and answers with a line of figures.

It runs in this checkout and in older ones, so it uses only what release 0.2.0 has too.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import monai.bundle
import torch
from torch.utils.flop_counter import FlopCounterMode

from csam_monai import Model
from csam_monai.networks import SliceSegmenter

BUNDLE = "bundles/acdc_cardiac_segmentation"
Job = Callable[[], dict[str, Any]]


def cine(study: str, **options: Any) -> Job:
    model = Model(BUNDLE, **options)
    return lambda: model(study).values


def _flops_of_a_slice(options: dict[str, Any]) -> float:
    pipeline = Model(BUNDLE, **options).analysis.pipeline
    window = torch.randn(1, 1, *pipeline.inferer.window, 10, device=pipeline.device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        pipeline.network(window)
    return counter.get_total_flops() / window.shape[4]


def volumes(folder: str, results: str, **options: Any) -> Job:
    """The whole inference workflow, into a new folder under `results`."""
    flops, slices, forward = _flops_of_a_slice(options), [], SliceSegmenter.forward

    def counted(network: SliceSegmenter, windows: torch.Tensor) -> torch.Tensor:
        slices.extend([windows.shape[4]] * len(windows))
        return forward(network, windows)

    def job() -> dict[str, Any]:
        slices.clear()
        output = Path(tempfile.mkdtemp(dir=results))
        config = f"{BUNDLE}/configs/inference.json"
        monai.bundle.run("inference", config_file=config, dataset_dir=folder, output_dir=str(output), **options)
        return {"output": str(output), "passes": len(slices), "gflop": sum(slices) * flops / 1e9}

    SliceSegmenter.forward = counted
    return job


def main(name: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # MONAI logs to the standard output
    job = {"cine": cine, "volumes": volumes}[name](**json.loads(arguments))
    for _ in sys.stdin:
        started = time.process_time()
        figures = job() | {"cpu_seconds": time.process_time() - started}
        print(json.dumps(figures, default=float), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
