"""Kill training at random moments, resume it each time, and compare its weights with an unbroken run's."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fire
import torch

from csam_monai.bundle.folders import WEIGHTS, find_bundle
from csam_monai.tasks.phantoms import write_phantoms

SMALL = {"features": [8, 16, 32], "spacing": [3, 3], "window": [48, 48]}


def saved_epoch(run: Path, name: str) -> int:
    """Loading fails if a kill has damaged either file."""
    if (run / name / WEIGHTS).exists():
        torch.load(run / name / WEIGHTS, weights_only=True)
    return torch.load(run / "resume.pt", weights_only=True)["epoch"] if (run / "resume.pt").exists() else 0


def kill_and_resume(name: str, data: Path, folder: Path, kills: int, options: Mapping[str, Any], seed: int = 0) -> None:
    """Raises if anything was lost."""

    def start(run: Path) -> subprocess.Popen[bytes]:
        """Returns once the imports are over and the run has its folder."""
        command = ["-m", "monai.bundle", "run", "training", "--config_file", find_bundle(name) / "configs/train.json"]
        for key, value in {**options, "dataset_dir": data, "output_dir": run, "resume": True}.items():
            command += [f"--{key}", value]
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=subprocess.PIPE)
        assert process.stderr is not None
        shown = b""
        while b"Checking" not in shown and (more := process.stderr.read1()):
            shown += more
        return process

    def finish(process: subprocess.Popen[bytes]) -> None:
        errors = process.communicate()[1]
        if process.returncode:
            raise RuntimeError(errors.decode())

    def require_equal_weights(run: Path) -> None:
        expected, found = (torch.load(path / name / WEIGHTS, weights_only=True) for path in (folder / "unbroken", run))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)

    with (folder / "log.txt").open("wb") as log:
        process, started = start(folder / "unbroken"), time.monotonic()
        finish(process)
        longest_wait, chance = (time.monotonic() - started) / 3, random.Random(seed)
        epoch = hits = runs = 0
        while hits < kills:
            run = folder / f"killed_{runs}"
            process = start(run)
            time.sleep(chance.uniform(0, longest_wait))
            if process.poll() is not None:  # it got through, so the next kills go to a new run
                finish(process)
                require_equal_weights(run)
                epoch, runs = 0, runs + 1
                continue
            process.kill()
            process.communicate()
            before, epoch, hits = epoch, saved_epoch(run, name), hits + 1
            if epoch < before:
                raise RuntimeError(f"The saved epoch went back from {before} to {epoch}.")
        finish(start(run))
    require_equal_weights(run)
    print(f"{hits} kills in {runs + 1} runs: each ended with the unbroken run's weights, bit for bit.")


def main(kills: int = 50, epochs: int = 40, seed: int = 0) -> None:
    name = "acdc_cardiac_segmentation"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_phantoms(name, folder / "data", patients=5)
        kill_and_resume(name, folder / "data", folder, kills, SMALL | {"epochs": epochs}, seed)


if __name__ == "__main__":
    fire.Fire(main)
