"""Segment a scan or an ACDC folder with the shipped weights; given neither, train, score and predict on phantoms."""

import argparse
import logging
import tempfile
from pathlib import Path

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build, run_config
from csam_monai.data import find_cases
from csam_monai.errors import print_errors_plainly
from csam_monai.startup import tune_our_process
from csam_monai.tasks.phantoms import write_phantoms

NAME = "acdc_cardiac_segmentation"
MOST_CASES = 20  # keeps the demo short


def on_phantoms(out: Path) -> None:
    write_phantoms(NAME, out / "phantoms")
    write_phantoms(NAME, out / "unseen", patients=2, seed=1)
    coarse = {"spacing": [3, 3], "window": [64, 64], "epochs": 6}  # enough for phantoms, and three times as quick
    training = find_bundle(NAME) / "configs" / "train.json"
    run_config([training], dataset_dir=out / "phantoms", output_dir=out / "run", **coarse)
    for config, folder in (("evaluate.json", "scores"), ("inference.json", "predictions")):
        run_config([out / "run" / NAME / "configs" / config], dataset_dir=out / "unseen", output_dir=out / folder)
    print("\nPhantom scores show that the pipeline learns. They are not accuracy.")
    print(f"Masks: {out / 'predictions'}\nReport: {out / 'scores' / 'report.html'}")


def on_scans(scans: Path, out: Path) -> None:
    config = find_bundle(NAME) / "configs" / "inference.json"
    cases = find_cases(scans, *build([config], ["task"]))
    if len(cases) > MOST_CASES:
        print(f"The demo takes the first {MOST_CASES} of {len(cases)} cases; `csam predict` takes all.")
        run_config([config], output_dir=out, **{"dataset#data": cases[:MOST_CASES]})
    else:
        run_config([config], dataset_dir=scans, output_dir=out)
    print(f"\nMasks: {out}\nReport: {out / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="?", type=Path, help="a short-axis cine scan, or a folder of them")
    scans = parser.parse_args().scans
    print_errors_plainly()
    tune_our_process()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("csam_monai").setLevel(logging.INFO)
    Path("runs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="demo-", dir="runs")).absolute()
    if scans is None:
        on_phantoms(folder)
    else:
        on_scans(scans, folder)
