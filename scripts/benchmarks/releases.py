"""One job in an older checkout and in this one. Both are warm, and they take turns."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from scripts.benchmarks.timing import side_by_side

WORKER = Path(__file__).resolve().with_name("release_worker.py")


def _worker(checkout: Path, job: str, arguments: Mapping[str, Any]) -> subprocess.Popen[str]:
    command, pipe = [sys.executable, "-P", str(WORKER), job, json.dumps(arguments, default=str)], subprocess.PIPE
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    return subprocess.Popen(command, cwd=checkout, env=environment, stdin=pipe, stdout=pipe, text=True)


def _ask(worker: subprocess.Popen[str], answers: list[dict[str, Any]]) -> None:
    assert worker.stdin is not None and worker.stdout is not None
    print(file=worker.stdin, flush=True)
    answers.append(json.loads(worker.stdout.readline()))


def in_both(
    older: str, job: str, arguments: Mapping[str, Any], options: Mapping[str, Any] | None, repeats: int
) -> dict[str, dict[str, Any]]:
    """For `older` and `this`: the last answer, with the median of each number. `options` go to this checkout alone."""
    answers: dict[str, list[dict[str, Any]]] = {"older": [], "this": []}
    with (
        _worker(Path(older).resolve(), job, arguments) as old,
        _worker(WORKER.parents[2], job, {**arguments, **(options or {})}) as new,
    ):
        forms = {name: partial(_ask, worker, answers[name]) for name, worker in (("older", old), ("this", new))}
        seconds = side_by_side(forms, repeats)
    return {
        name: own[-1] | pd.DataFrame(own[1:]).median(numeric_only=True).to_dict() | {"seconds": seconds[name]}
        for name, own in answers.items()
    }


def print_comparison(figures: Mapping[str, Mapping[str, Any]], shown: Sequence[str]) -> None:
    table = pd.DataFrame(figures).loc[shown].astype(float)
    table["older / this"] = table["older"] / table["this"]
    print(table.round(4).to_string())
