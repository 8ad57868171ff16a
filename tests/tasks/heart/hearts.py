"""Drawn hearts, and a network that reads their labels from their grey levels."""

from pathlib import Path

import numpy as np
import torch
from monai.transforms import Compose

from csam_monai.data import Case
from csam_monai.inference.engine import Finished, tabulate, whole_row
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inferers import FocusInferer
from csam_monai.io import Source
from csam_monai.io.scan import make_scan
from csam_monai.tasks.heart import HeartAnalysis, HeartTask
from csam_monai.transforms import ChooseLabelsd, LoadScansd, Resampled, RestoreGridd

LABELS = {"right_ventricle": 1, "myocardium": 2, "left_ventricle": 3}
AFFINE, VOXEL_ML = np.diag([-2.0, 2, 10, 1]), 0.04
WINDOW = (64, 64)


def heart(squeeze=0.0):
    """Nine slices from the base to the apex. `squeeze` runs from 0 at end-diastole to 1 at end-systole."""
    x, y, z = np.meshgrid(2.0 * np.arange(96) - 104, 2.0 * np.arange(88) - 84, np.arange(9), indexing="ij")
    taper, full = 1 - (z / 8.5) ** 2, 26**2
    cavity = full * (1 - 0.55 * squeeze) * taper
    outer = cavity + 500 * (0.3 + 0.7 * taper)
    mask = ((x + 28 - 9 * squeeze) ** 2 + y**2 < 1200 * (1 - 0.45 * squeeze) * taper).astype(np.uint8)
    mask[x**2 + y**2 < outer] = 2
    mask[x**2 + y**2 < cavity] = 3
    return mask


def beat(frames=8):
    return np.stack([heart(np.sin(np.pi * frame / frames) ** 2) for frame in range(frames)], 3)


def scanned(mask):
    """Label k lies near 100 k, on a shading that differs from no frame to the next."""
    x, y = np.indices(mask.shape[:2]).reshape(2, *mask.shape[:2], *[1] * (mask.ndim - 2))
    return (100.0 * mask + 30 * np.sin(x / 7) * np.cos(y / 9)).astype(np.float32)


def ml(mask, value):
    return (mask == value).sum() * VOXEL_ML


class ByGreyLevel(torch.nn.Module):
    def __init__(self, levels):
        super().__init__()
        self.levels, self.windows = torch.tensor([0.0, *levels]).view(1, -1, 1, 1, 1), 0

    def forward(self, x):
        self.windows += len(x)
        return -0.3 * (x - self.levels).abs()


def analysis(labels=LABELS, levels=(100, 200, 300), inferer=None, network=None, spacing=(2, 2)):
    task = HeartTask(name="heart", inputs={"image": "cine"}, labels=labels)
    before = Compose([LoadScansd(task=task), Resampled(spacing=spacing)])
    after = Compose([RestoreGridd(), ChooseLabelsd(keep_largest=True)])
    inferer = inferer or FocusInferer(window=WINDOW, precision="float32")
    return HeartAnalysis(Pipeline(task, network or ByGreyLevel(levels), before, inferer, after, "cpu", "float32"))


def source(array, name="scan", affine=AFFINE, **details):
    return Source(Path(name), scan=make_scan(name, array, affine, **details))


def case(name, mask, patient="p", **details):
    return Case(name, patient, {"image": source(scanned(mask), name)}, **details)


def tables_of(cases, model=None, masks=None, calibrating=False):
    model, finished = model or analysis(), []
    for one in cases:
        result = model.predict(one, (masks or {}).get(one.id))
        if one.label:
            model.score(one, result)
            del result.tables["voxel_uncertainty"]
        finished.append(Finished(whole_row(one, result.row), result.tables))
    return tabulate(model, finished, model.calibrate if calibrating else None)


def values_of(image, model=None, mask=None):
    model = model or analysis()
    return model.predict(Case("scan", "p", {"image": source(image)}), None if mask is None else source(mask)).row
