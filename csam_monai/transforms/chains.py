"""Running a config's lists of transforms so that every voxel's place in the world stays known."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, InvertibleTransform, RandomizableTrait, Transposed
from scipy import stats

from csam_monai.errors import CsamError, blaming
from csam_monai.geometry import Grid
from csam_monai.transforms.geometry import bare, grid_of, moved, placed
from csam_monai.transforms.load_scans import LoadScansd

Data = dict[str, Any]  # what MONAI's dictionary transforms pass along
Step = Callable[..., Any]
KEEP_THE_AFFINE_TRUE = ("monai.transforms.spatial", "monai.transforms.croppad")
LEAVE_VOXELS_IN_PLACE = ("monai.transforms.intensity",)
PROBES, LEAST_CORRELATION = 4096, 0.9


def steps_of(chain: Step) -> list[Step]:
    return list(chain.flatten().transforms) if type(chain) is Compose else [chain]


def _is_ours(step: Step) -> bool:
    return type(step).__module__.startswith("csam_monai.")


def _cannot_be_undone(step: Step, reason: str) -> CsamError:
    name = getattr(step, "__name__", type(step).__name__)
    return CsamError(
        f"`preprocessing` has {name}, which {reason}, so no mask could be put back on the scan. Remove it."
    )


def run_step(entry: str, step: Step, data: Mapping[str, Any]) -> Data:
    if _is_ours(step):
        return step(data)
    with blaming(entry, step, "take and give one dictionary, whose `image` is (channels, height, width, slices)"):
        return {**Compose([step], map_items=False)(data)}  # type: ignore[dict-item]


def _lies_where_it_says(before: MetaTensor, after: MetaTensor) -> bool:
    """Whether bright and dark voxels are still at the same places in the world."""
    voxels = np.random.default_rng(0).integers(after.shape[1:], size=(PROBES, 3))
    origins = np.rint(grid_of(before).indices_of(grid_of(after), voxels)).astype(int)
    inside = ((origins >= 0) & (origins < before.shape[1:])).all(1)
    old, new = bare(before)[0].numpy()[*origins[inside].T], bare(after)[0].numpy()[*voxels[inside].T]
    return bool(inside.any() and abs(stats.spearmanr(old, new).statistic) > LEAST_CORRELATION)


def _tracked(step: Step, before: MetaTensor, after: Any) -> MetaTensor:
    """The image that a foreign step gave, with an affine that holds."""
    if not isinstance(after, torch.Tensor | np.ndarray) or after.ndim != 4:
        raise _cannot_be_undone(step, "does not leave an image of (channels, height, width, slices)")
    if isinstance(step, Transposed) and "image" in step.keys:
        axes = [axis - 1 for axis in step.transform.indices[1:]]  # type: ignore[index]
        return placed(torch.as_tensor(after), Grid(tuple(after.shape[1:]), grid_of(before).affine[:, [*axes, 3]]))
    image = after if isinstance(after, MetaTensor) else MetaTensor(torch.as_tensor(after), affine=before.affine)
    trusted = type(step).__module__.startswith(KEEP_THE_AFFINE_TRUE + LEAVE_VOXELS_IN_PLACE)
    if not trusted and not _lies_where_it_says(before.cpu(), image.cpu()):  # type: ignore[arg-type]
        raise _cannot_be_undone(step, "moves voxels without recording it in the image's affine")
    return image


def _slices_last(image: MetaTensor, scan: Grid) -> MetaTensor:
    """A reorientation may have moved the acquired slices, across which the networks attend."""
    grid = grid_of(image)
    through = int(np.abs(scan.directions[:, 2] @ grid.directions).argmax())
    if through == 2:
        return image
    axes = [*(axis for axis in range(3) if axis != through), through]
    turned = bare(image).permute(0, *(axis + 1 for axis in axes))
    return placed(turned, Grid(tuple(turned.shape[1:]), grid.affine[:, [*axes, 3]]))


class Preprocessing:
    """A config's `preprocessing`, with the steps that are not ours checked. `label` ends on the grid of `image`."""

    def __init__(self, chain: Step) -> None:
        self.steps = steps_of(chain)
        if not self.steps or not isinstance(self.steps[0], LoadScansd):
            raise CsamError("`preprocessing` must begin with csam_monai.transforms.LoadScansd, which checks the scans.")
        self.loader: LoadScansd = self.steps[0]
        for step in self.steps:
            if isinstance(step, RandomizableTrait) and not isinstance(step, Compose):
                raise _cannot_be_undone(step, "is random and belongs in `augmentation`")
            if type(step).__module__.startswith(KEEP_THE_AFFINE_TRUE) and not isinstance(step, InvertibleTransform):
                raise _cannot_be_undone(step, "has no inverse")

    def load(self, inputs: Mapping[str, Any]) -> Data:
        """The first step alone. `as_read` keeps its image for measures and pictures."""
        data = self.loader(inputs)
        return {**data, "as_read": bare(data["image"]).numpy()}

    def __call__(self, inputs: Mapping[str, Any]) -> Data:
        data = self.load(inputs)
        for step in self.steps[1:]:
            if _is_ours(step):
                data = step(data)
                continue
            before, label = data["image"], data.get("label")
            if hasattr(step, "allow_missing_keys") and "label" in getattr(step, "keys", ()):
                step.allow_missing_keys = True  # inference has no label
            data = run_step("preprocessing", step, {**data, "image": before.clone()})
            data["image"] = _slices_last(_tracked(step, before, data.get("image")), data["stack"].grid)
            if label is not None:
                # A step that moves the image may leave the label out, or blend its values.
                grid = grid_of(data["image"])
                is_in_place = grid.matches(grid_of(before))
                own = data["label"] if is_in_place else moved(label, grid_of(label), grid, nearest=True)
                data["label"] = placed(torch.as_tensor(own), grid)
        if "label" in data and not grid_of(data["label"]).matches(grid := grid_of(data["image"])):
            data["label"] = placed(moved(data["label"], grid_of(data["label"]), grid, nearest=True), grid)
        return data
