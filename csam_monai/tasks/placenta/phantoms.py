"""Pregnancies, each scanned in three views. The placenta is a cap on the wall of a fluid-filled uterus."""

from pathlib import Path

import numpy as np

from csam_monai.data.canvas import Canvas, centred_grid, write_manifest

VIEWS = {"axial": (0, 1, 2), "sagittal": (1, 2, 0), "coronal": (0, 2, 1)}


def write_placentas(folder: Path, patients: int, random: np.random.Generator) -> None:
    rows = []
    for number in range(1, patients + 1):
        name, centre, radii = f"phantom{number:03d}", random.uniform(-6, 6, 3), random.uniform(52, 64, 3)
        direction = random.standard_normal(3)
        direction /= np.linalg.norm(direction)
        for view, axes in VIEWS.items():
            pixel = random.uniform(2, 2.5)
            canvas = Canvas(centred_grid((96, 96, 16), (pixel, pixel, 7), axes), random)
            values = np.where(canvas.inside((0, 0, 0), 100), 170, 10) + 25 * canvas.texture()
            uterus = canvas.inside(centre, radii)
            label = uterus & ~canvas.inside(centre - 45 * direction, 1.15 * radii)
            values[uterus] += 600
            values[canvas.inside(centre - 15 * direction, 24)] -= 520
            values[label] -= 340
            image = canvas.save(folder / "images" / f"{name}_{view}.nii.gz", canvas.scanned(values, 25))
            mask = canvas.save(folder / "labels" / f"{name}_{view}.nii.gz", label.astype(np.uint8))
            rows.append({"id": f"{name}_{view}", "patient": name, "image": image, "label": mask})
    write_manifest(folder, rows)
