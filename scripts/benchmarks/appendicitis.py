"""Whether the appendicitis pipeline learns: findings drawn into phantoms, or into varied copies of one real CT.

The figures are no measure of accuracy.
"""

import json
from pathlib import Path
from typing import Any

import fire
import numpy as np
import pandas as pd

from csam_monai.bundle.folders import config_files
from csam_monai.bundle.runner import run_config
from csam_monai.data.canvas import Canvas, centred_grid, write_manifest
from csam_monai.geometry import Grid, Stack, resample
from csam_monai.io import read_scan
from csam_monai.tasks.appendicitis.landmarks import find_landmarks
from csam_monai.tasks.appendicitis.phantoms import AIR, answers, insert_finding
from csam_monai.tasks.phantoms import write_phantoms

NAME = "appendicitis_classification"


def write_copies(ct_file: str, folder: Path, patients: int, seed: int) -> None:
    """Each copy is turned, stretched, shifted, cut to 5 mm slices and given noise."""
    random, scan = np.random.default_rng(seed), read_scan(ct_file, "ct")
    stack = Stack.of(scan.grid, scan.grid.axial_axis)
    ct, spacing = stack.from_stored(scan.array).astype(np.float32), stack.grid.spacing
    marks = find_landmarks(ct, spacing)
    assert marks is not None and marks.iliac_crest is not None
    crest = np.append(np.median(marks.body_centre, 0), marks.iliac_crest)
    rows = []
    for number in range(1, patients + 1):
        angle, placed = np.radians(random.uniform(-8, 8)), np.eye(4)
        placed[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        placed[:3, :3] *= random.uniform(0.9, 1.1, 3)
        placed[:3, 3] = placed[:3, :3] @ (random.uniform(-10, 10, 3) - crest)
        canvas = Canvas(centred_grid((152, 128, random.integers(20, 29)), (2.5, 2.5, 5)), random)
        source = Grid(ct.shape, placed @ np.diag([*spacing, 1]))
        copy, row, slices = resample(ct, source, canvas.grid, nearest=False, fill=AIR), answers(number), []
        if row["appendicitis"]:
            centre = random.uniform((40, 5, -30), (75, 45, 30))
            slices = insert_finding(canvas, copy, centre, bool(row["complicated"]))
        image = canvas.save(folder / "images" / f"copy{number:03d}.nii.gz", canvas.scanned(copy, 10))
        rows.append({"id": f"copy{number:03d}", "image": image, **row, "positive_slices": " ".join(map(str, slices))})
    write_manifest(folder, rows)


def main(
    folder: str, ct: str | None = None, overlay: Any = "small", patients: int = 80, unseen: int = 60, **options: Any
) -> None:
    """Trains in FOLDER, continuing where it stopped. `--overlay []` gives the full-size default."""
    root = Path(folder)
    for name, count, seed in (("data", patients, 0), ("unseen", unseen, 1)):
        if not (root / name / "manifest.csv").exists():
            write_copies(ct, root / name, count, seed) if ct else write_phantoms(NAME, root / name, count, seed)
    run_config(
        config_files(NAME, "train.json", overlay),
        dataset_dir=root / "data",
        output_dir=root / "run",
        resume=True,
        **options,
    )
    if not (root / "scores").exists():
        run_config(
            [root / "run" / NAME / "configs/evaluate.json"], dataset_dir=root / "unseen", output_dir=root / "scores"
        )
    for question, figures in json.loads((root / "scores" / "summary.json").read_text())["questions"].items():
        print(f"{question}: AUC {figures['auc']:.3f} on {figures['cases']} unseen scans")
    truth = pd.read_csv(root / "unseen" / "manifest.csv", dtype=str, index_col="id")["positive_slices"].dropna()
    keys = pd.read_csv(root / "scores" / "cases.csv", dtype=str, index_col="id")["key_slices"]
    hits = sum(keys[case].split()[0] in slices.split() for case, slices in truth.items())
    print(f"The attention peak lies on the finding in {hits} of {len(truth)} scans.")


if __name__ == "__main__":
    fire.Fire(main)
