"""Short-axis hearts at end-diastole and end-systole, in ACDC's layout."""

from pathlib import Path

import numpy as np

from csam_monai.data.canvas import Canvas, centred_grid
from csam_monai.files import write_file


def write_hearts(folder: Path, patients: int, random: np.random.Generator) -> None:
    for number in range(1, patients + 1):
        name, pixel = f"phantom{number:03d}", random.uniform(1.4, 1.8)
        canvas = Canvas(centred_grid((112, 124, random.integers(6, 9)), (pixel, pixel, random.uniform(8, 10))), random)
        centre, angle = np.array([*random.uniform(-18, 18, 2), -20]), random.uniform(0, 2 * np.pi)
        cavity, wall = random.uniform(20, 28), random.uniform(7, 10)
        body = np.where(canvas.inside((0, 0, 0), (80, 90, np.inf)), 220 + 60 * canvas.texture(), 10)
        for frame, squeeze in ((1, 1.0), (10, random.uniform(0.65, 0.85))):
            inner, outer = cavity * squeeze, cavity * squeeze + wall / squeeze
            beside = centre + 0.8 * outer * np.array([np.cos(angle), np.sin(angle), 0])
            label = canvas.inside(beside, (outer, outer, 60)).astype(np.uint8)
            label[canvas.inside(centre, (outer, outer, 72))] = 2
            label[canvas.inside(centre, (inner, inner, 62))] = 3
            path = folder / "training" / name / f"{name}_frame{frame:02d}"
            canvas.save(path.with_suffix(".nii.gz"), canvas.scanned(np.choose(label, (body, 520, 110, 600)), 20))  # type: ignore[arg-type]
            canvas.save(path.with_name(f"{path.name}_gt.nii.gz"), label)
        write_file(folder / "training" / name / "Info.cfg", "ED: 1\nES: 10\n")
