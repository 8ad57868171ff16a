"""Abdominal CT. Half have a swollen, enhancing appendix on a few slices; half of those also have an abscess."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from csam_monai.data.canvas import Canvas, centred_grid, write_manifest

AIR, LUNG, FAT, FLUID, MUSCLE, ENHANCING, BONE = -1000, -820, -100, 15, 50, 190, 600


def insert_finding(canvas: Canvas, ct: np.ndarray, centre: np.ndarray, complicated: bool) -> list[int]:
    """Draw into `ct`, and return the slices (along the third axis) that show it."""
    size = canvas.random.uniform(8, 10)
    radius = canvas.radius(centre, (size, size, 12))
    stranding = (radius < 1.8) & (ct < 0) & (ct > -300)
    ct[stranding] += 60
    ct[radius < 1], ct[radius < 0.45] = ENHANCING, FLUID
    shown = radius < 1
    if complicated:
        angle = canvas.random.uniform(0, 2 * np.pi)
        abscess = canvas.radius(centre + 22 * np.array([np.cos(angle), np.sin(angle), 0]), (16, 16, 12))
        ct[abscess < 1], ct[abscess < 0.8], ct[abscess < 0.35] = ENHANCING, FLUID, AIR
        shown |= abscess < 1
    return list(np.flatnonzero(shown.any((0, 1))))


def draw_abdomen(canvas: Canvas, crest: float) -> np.ndarray:
    """A trunk with its iliac crest at height `crest`, and lungs where the canvas reaches that high."""
    random, trunk = canvas.random, np.array([canvas.random.uniform(135, 160), canvas.random.uniform(95, 115), np.inf])
    depth = canvas.radius((0, 0, 0), trunk)
    ct = np.where(depth < 1, np.where((depth > 0.8) & (depth < 0.9), MUSCLE, FAT), AIR).astype(np.float32)
    heights = canvas.world[2]
    for _ in range(12 + int(np.ptp(heights) / 12)):  # bowel, some of it with gas
        loop = canvas.radius(
            (*(random.uniform(-0.5, 0.5, 2) * trunk[:2]), random.uniform(heights.min(), heights.max())),
            random.uniform(9, 18, 3) * (1, 1, 2),
        )
        ct[loop < 1], ct[loop < 0.6] = random.uniform(40, 90), random.choice([FLUID, MUSCLE, AIR])
    for side in (-1, 1):
        ct[canvas.inside((side * 0.4 * trunk[0], -10, crest + 290), (48, 62, 130))] = LUNG
        ct[canvas.inside((side * 0.55 * trunk[0], -0.4 * trunk[1], crest - 60), (11, 30, 65))] = BONE
    ct[canvas.inside((0, -0.5 * trunk[1], 0), (19, 17, np.inf))] = BONE
    return ct


def answers(number: int) -> dict[str, Any]:
    return {"appendicitis": number % 2, "complicated": int(number % 4 == 3), "site": "north" if number % 3 else "south"}


def write_abdomens(folder: Path, patients: int, random: np.random.Generator) -> None:
    rows = []
    for number in range(1, patients + 1):
        name, row = f"phantom{number:03d}", answers(number)
        canvas = Canvas(centred_grid((136, 104, random.integers(20, 29)), (2.5, 2.5, 5)), random)
        ct, slices = draw_abdomen(canvas, crest=random.uniform(10, 40)), []
        if row["appendicitis"]:
            slices = insert_finding(canvas, ct, random.uniform((40, -5, -30), (75, 35, 30)), bool(row["complicated"]))
        image = canvas.save(folder / "images" / f"{name}.nii.gz", canvas.scanned(ct, 10))
        rows.append({"id": name, "image": image, **row, "positive_slices": " ".join(map(str, slices))})
    write_manifest(folder, rows)
