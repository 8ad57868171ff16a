"""A cine from DICOM to its table, in this checkout and in an older one. Both are warm, and they take turns.

python scripts/benchmarks/cine.py OLDER_CHECKOUT DICOM_FOLDER [--repeats 5]
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import fire
import pandas as pd
from timing import describe_machine, side_by_side

# Runs in either checkout, so it uses only what both have. It answers each line with one prediction.
WORKER = """
import json, sys, time
from csam_monai import Model
model = Model("bundles/acdc_cardiac_segmentation")
for _ in sys.stdin:
    started = time.process_time()
    values = model(sys.argv[1]).values
    print(json.dumps({**values, "cpu_seconds": time.process_time() - started}, default=float), flush=True)
"""
SHOWN = ["seconds", "cpu_seconds", "ed_frame", "es_frame", "lv_edv_ml", "lv_esv_ml", "lv_ef_percent"]
SHOWN += ["rv_edv_ml", "rv_esv_ml", "rv_ef_percent", "myocardial_mass_g"]


def _worker(checkout: Path, study: Path) -> subprocess.Popen[str]:
    command, environment = [sys.executable, "-c", WORKER, str(study)], {**os.environ, "PYTHONPATH": str(checkout)}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=checkout, env=environment, stdin=pipe, stdout=pipe, text=True)


def _ask(worker: subprocess.Popen[str], answers: list[dict[str, float]]) -> None:
    assert worker.stdin is not None and worker.stdout is not None
    print(file=worker.stdin, flush=True)
    answers.append(json.loads(worker.stdout.readline()))


def main(older: str, study: str, repeats: int = 5) -> None:
    describe_machine()
    folder = Path(study).resolve()
    answers: dict[str, list[dict[str, float]]] = {"older": [], "this": []}
    with _worker(Path(older).resolve(), folder) as old, _worker(Path(__file__).resolve().parents[2], folder) as new:
        forms = {name: partial(_ask, worker, answers[name]) for name, worker in (("older", old), ("this", new))}
        seconds = side_by_side(forms, repeats)
    table = pd.DataFrame({name: pd.DataFrame(own[1:]).median(numeric_only=True) for name, own in answers.items()})
    table.loc["seconds"] = pd.Series(seconds)
    table["older / this"] = table["older"] / table["this"]
    print(table.loc[SHOWN].round(3).to_string())


if __name__ == "__main__":
    fire.Fire(main)
