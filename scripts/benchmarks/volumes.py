"""A folder of single ACDC volumes, from files to masks, tables and report, in this checkout and in an older one.

python -m scripts.benchmarks.volumes OLDER_CHECKOUT ACDC [--count 100] [--repeats 3] [--options '{"mirror": False}']

The floor is the time that the passes' arithmetic alone would take, at the rate of a convolution that suits the machine.
The shipped weights were trained on these volumes, so the Dice compares two releases and is no estimate of accuracy.
"""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fire
import nibabel as nib
import numpy as np
import torch

from csam_monai.inference.mask_files import mask_path
from csam_monai.io.read import stem
from csam_monai.metrics.overlap import dice
from csam_monai.runtime import dtype_of, pick_device
from scripts.benchmarks.releases import in_both, print_comparison
from scripts.benchmarks.timing import describe_machine, side_by_side

STRUCTURES = (1, 2, 3)
SHOWN = ["seconds", "cpu_seconds", "mean_dice", "passes_per_volume", "gflop_per_volume", "floor_seconds", "over_floor"]


def chosen_volumes(acdc: Path, count: int) -> list[Path]:
    """Both phases of patients who are evenly spread, since ACDC numbers them by diagnosis."""
    patients = sorted(info.parent for info in acdc.rglob("Info.cfg"))
    spread = patients[:: max(2 * len(patients) // count, 1)]
    return [volume for patient in spread for volume in sorted(patient.glob("*_frame??.nii.gz"))][:count]


def mean_dice(volumes: Sequence[Path], output: Path) -> float:
    scores = []
    for volume in volumes:
        paths = mask_path(output, stem(volume)), volume.with_name(f"{stem(volume)}_gt.nii.gz")
        mask, truth = (np.asarray(nib.load(path).dataobj) for path in paths)
        scores += [dice(mask == value, truth == value) for value in STRUCTURES]
    return float(np.mean(scores))


@torch.no_grad()
def convolution_gflops() -> float:
    """Of a 3x3 convolution on all threads, in the precision and the layout that inference uses."""
    device, channels = pick_device(), 128
    layout = {"device": device, "dtype": dtype_of(device, "auto"), "memory_format": torch.channels_last}
    convolution = torch.nn.Conv2d(channels, channels, 3, padding=1, bias=False).to(**layout)
    slices = torch.randn(20, channels, 56, 56).to(**layout)
    seconds = side_by_side({"convolution": lambda: convolution(slices)}, repeats=30)["convolution"]
    return 2 * 9 * channels * slices.numel() / seconds / 1e9


def main(older: str, acdc: str, count: int = 100, repeats: int = 3, options: dict[str, Any] | None = None) -> None:
    describe_machine()
    volumes, rate = chosen_volumes(Path(acdc), count), convolution_gflops()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as results:
        for volume in volumes:
            shutil.copy(volume, folder)
        figures = in_both(older, "volumes", {"folder": folder, "results": results}, options, repeats)
        for own in figures.values():
            own["mean_dice"] = mean_dice(volumes, Path(own["output"]))
            own["passes_per_volume"] = own["passes"] / len(volumes)
            own["gflop_per_volume"] = own["gflop"] / len(volumes)
            own["floor_seconds"] = own["gflop"] / rate
            own["over_floor"] = own["seconds"] / own["floor_seconds"]
    print(f"{len(volumes)} volumes; convolutions run at {rate:.0f} GFLOP/s")
    print_comparison(figures, SHOWN)


if __name__ == "__main__":
    fire.Fire(main)
