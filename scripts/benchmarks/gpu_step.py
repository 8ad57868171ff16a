"""A heart training step on a GPU, launched kernel by kernel and replayed as a graph, and how busy each keeps it."""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch.profiler import ProfilerActivity, profile

from csam_monai.bundle.folders import config_files
from csam_monai.bundle.runner import build
from csam_monai.training.graphed import GraphedStep
from csam_monai.training.objective import Objective
from csam_monai.training.samples import Sample

GPU, STEPS, PROFILED = torch.device("cuda", 0), 100, 5


def _milliseconds(step: Callable[[], object], count: int) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - started) / count


def _step(as_a_graph: bool) -> Callable[[], object]:
    ids = ["task", "network", "train#inferer", "loss", "optimizer"]
    task, network, inferer, loss, optimizer = build(config_files("heart", "train.json"), ids)
    objective = Objective(task, network.to(GPU), inferer, loss, "auto")
    sample = Sample(torch.randn(1, 112, 112, 10, device=GPU), torch.randint(4, (1, 112, 112, 10), device=GPU))
    if as_a_graph:
        return partial(GraphedStep(objective, optimizer, 1.0, GPU), sample)

    def plain() -> None:
        objective(sample)[0].backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return plain


def main() -> None:
    print(torch.cuda.get_device_name(GPU), torch.__version__)
    steps = {"kernel by kernel": _step(as_a_graph=False), "as a graph": _step(as_a_graph=True)}
    for step in steps.values():
        _milliseconds(step, 3)
    times = {name: _milliseconds(step, STEPS) for name, step in steps.items()}
    for name, step in steps.items():  # after the timing, which the profiler would slow
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            _milliseconds(step, PROFILED)
        kernels = [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]
        busy = sum(event.device_time for event in kernels) / 1000 / PROFILED
        print(f"{name}: {times[name]:.2f} ms, {len(kernels) // PROFILED} kernels, busy {busy / times[name]:.0%}")


if __name__ == "__main__":
    main()
