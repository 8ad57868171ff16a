"""Time and peak memory at the usual size and at ten times the slices, pixels and cases, under a cap on memory."""

import resource
import sys
import tempfile
from pathlib import Path

import fire
import nibabel as nib
import numpy as np
from scipy import ndimage

from csam_monai.bundle.folders import find_bundle
from csam_monai.tasks.phantoms import write_phantoms
from scripts.benchmarks.timing import describe_machine, measured, workflow

NAME = "acdc_cardiac_segmentation"


def write_cases(source: Path, folder: Path, cases: int, slices: int = 1, pixels: int = 1) -> Path:
    """Noisy copies of one phantom, with its slices repeated and its view widened."""
    scan = next(source.rglob("*frame01.nii.gz"))
    header, random = nib.load(scan).header, np.random.default_rng(0)
    image, label = (np.asarray(nib.load(path).dataobj) for path in (scan, str(scan).replace(".nii", "_gt.nii")))
    margin = [(round(side * (pixels**0.5 - 1) / 2),) * 2 for side in image.shape[:2]] + [(0, 0)]
    image, label = (np.pad(ndimage.zoom(array, (1, 1, slices), order=0), margin) for array in (image, label))
    folder.mkdir()
    for case in range(cases):
        for ending, array in (("", image + random.integers(0, 9, image.shape, np.int16)), ("_gt", label)):
            nib.save(nib.Nifti1Image(array, None, header), folder / f"case{case:04d}{ending}.nii")
    return folder


def main(cap_gb: float = 4, cases: int = 100) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap_gb * 1e9),) * 2)

    describe_machine()
    configs = find_bundle(NAME) / "configs"
    sizes = {"usual": (3, 1, 1), "10x slices": (3, 10, 1), "10x pixels": (3, 1, 10)}
    sizes |= {f"{count} cases": (count, 1, 1) for count in (cases, 10 * cases)}
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_phantoms(NAME, root / "phantom", patients=1)
        for name, size in sizes.items():
            data = write_cases(root / "phantom", root / name, *size)
            # Many cases get a toy network, so that what is timed is the work per case around it.
            toy = {"features": [8, 16], "spacing": [3, 3], "window": [48, 48]} if "cases" in name else {}
            run = root / f"{name} run"
            trained = run / NAME / "configs" if toy else configs
            commands = {
                "check": [sys.executable, "-m", "csam_monai", "check", NAME, data],
                "an epoch": workflow(
                    "training", configs / "train.json", dataset_dir=data, output_dir=run, epochs=1, fold="all", **toy
                ),
                "evaluation": workflow(
                    "evaluation", trained / "evaluate.json", dataset_dir=data, output_dir=root / f"{name} scores"
                ),
            }
            figures = (
                "{} {:.1f} s, {:.2f} GB".format(verb, *measured(command, preexec_fn=cap))
                for verb, command in commands.items()
            )
            print(f"{name}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    fire.Fire(main)
