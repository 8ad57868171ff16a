"""Small folders of results, as the engines write them."""

import numpy as np
import pandas as pd

from csam_monai.files import write_file, write_record, write_table
from csam_monai.geometry import Grid, Stack
from csam_monai.inference.preview import segmentation_preview
from csam_monai.tasks.heart.agreement import TITLES

LABELS = {"wall": 1, "cavity": 2}


def stack_of(array):
    return Stack.of(Grid(array.shape[:3], np.diag([2.0, 2, 8, 1])))


def beating_square(frames=6, slices=5):
    """An image and its mask, (40, 40, slices, frames): a square that is largest in the middle slice and first frame."""
    mask = np.zeros((40, 40, slices, frames), np.uint8)
    for z, t in np.ndindex(slices, frames):
        half = 14 - abs(z - slices // 2) - t
        mask[20 - half : 20 + half, 20 - half : 20 + half, z, t] = 1
        mask[23 - half : 17 + half, 23 - half : 17 + half, z, t] = 2
    return 100.0 * mask, mask


def cine_preview():
    image, mask = beating_square()
    return segmentation_preview(stack_of(mask), {"image": image}, mask, mask * 100, marks={"ED": 0, "ES": 5})


def write_results(folder, cases, previews=None, summary=None, **tables):
    summary = {"bundle": "toy", "kind": "segmentation", "scored": False, "labels": LABELS} | (summary or {})
    cases = pd.DataFrame(cases)
    write_table(folder / ("cases.csv" if summary["scored"] else "results.csv"), cases.assign(**{
        name: default for name, default in (("patient", cases["id"]), ("warnings", "")) if name not in cases
    }))  # fmt: skip
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", pd.DataFrame(table))
    for identifier, files in (previews or {}).items():
        for name, content in files.items():
            write_file(folder / "previews" / identifier / name, content)
    write_record(folder / "summary.json", summary | {"tables": ["cases", *tables]})
    return folder


def patients_table(count=20, bias=5.0, seed=0):
    random = np.random.default_rng(seed)
    names = [f"p{number:03}" for number in range(count)]
    table = pd.DataFrame({"patient": names, "visit": "", "id": names, "warnings": ""})
    for measure in TITLES:
        table[f"true_{measure}"] = random.normal(100, 20, count)
        table[measure] = table[f"true_{measure}"] + bias + random.uniform(-2, 2, count)
    return table
