"""What the benchmarks share."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from csam_monai.runtime import has_bfloat16, pick_device


def describe_machine() -> None:
    info, device = Path("/proc/cpuinfo"), pick_device()
    fields = dict(re.findall(r"(?m)^(model name|cpu family)\s*: (.*)", info.read_text())) if info.exists() else {}
    name = f"{fields.get('model name', platform.processor())}, family {fields.get('cpu family')}"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else name
    print(f"{name}; {torch.get_num_threads()} threads; bfloat16: {has_bfloat16(device)}; torch {torch.__version__}")


def side_by_side(forms: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Median seconds. The forms take turns, so that they meet the same conditions; the first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in forms}
    for _ in range(repeats + 1):
        for name, form in forms.items():
            started = time.perf_counter()
            form()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def measured(command: Sequence[Any], **keywords: Any) -> tuple[float, float, str]:
    """A process's seconds, its peak memory in GB and what it printed."""
    started = time.perf_counter()
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **keywords) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(words)} failed:\n{output[-3000:]}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output


def workflow(name: str, config: Path, **options: Any) -> list[Any]:
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return [sys.executable, "-m", "monai.bundle", "run", name, "--config_file", config, *flags]


def relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found.float() - expected).norm() / expected.norm())
