"""Prostate MRI, with a manifest. ADC and high-b lie on a coarser grid than T2, as in real studies."""

from pathlib import Path

import numpy as np

from csam_monai.data.canvas import Canvas, centred_grid, write_manifest

# Outside, peripheral zone, transition zone, lesion; then the blotches and the noise.
CONTRASTS = {
    "t2": ((260, 640, 400, 200), 50, 25),
    "adc": ((1150, 1750, 1350, 650), 110, 50),
    "hbv": ((30, 40, 50, 140), 5, 5),
}


def _tissues(
    canvas: Canvas, centre: np.ndarray, radii: np.ndarray, lesion: tuple[np.ndarray, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    zones = canvas.inside(centre, radii).astype(np.uint8)
    zones[(zones > 0) & canvas.inside(centre + (0, 0.3 * radii[1], 0), 0.72 * radii)] = 2
    return zones, zones if lesion is None else np.where(canvas.inside(*lesion), 3, zones)


def write_prostates(folder: Path, patients: int, random: np.random.Generator, *, cancer: bool) -> None:
    rows = []
    for number in range(1, patients + 1):
        name, pixel, slices = f"phantom{number:03d}", random.uniform(0.55, 0.7), random.integers(10, 13)
        fine = Canvas(centred_grid((144, 144, slices), (pixel, pixel, 3)), random)
        coarse = Canvas(centred_grid((56, 60, slices), (2, 2, 3)), random)
        centre, radii = np.array([*random.uniform(-10, 10, 2), 0]), random.uniform(0.85, 1.15, 3) * (24, 19, 13)
        lesion = (
            (centre + random.uniform(-0.4, 0.4, 3) * radii, random.uniform(6, 9)) if cancer and number % 3 else None
        )
        row = {"id": name, "patient": name}
        for sequence in CONTRASTS if cancer else ["t2"]:
            canvas, (levels, blotches, noise) = fine if sequence == "t2" else coarse, CONTRASTS[sequence]
            values = np.take(levels, _tissues(canvas, centre, radii, lesion)[1]) + blotches * canvas.texture()
            row[sequence if cancer else "image"] = canvas.save(
                folder / "images" / f"{name}_{sequence}.nii.gz", canvas.scanned(values, noise)
            )
        zones, tissues = _tissues(fine, centre, radii, lesion)
        row["zones" if cancer else "label"] = fine.save(folder / "labels" / f"{name}_zones.nii.gz", zones)
        if cancer:
            row["label"] = fine.save(folder / "labels" / f"{name}_lesion.nii.gz", (tissues == 3).astype(np.uint8))
        rows.append(row)
    write_manifest(folder, rows)
