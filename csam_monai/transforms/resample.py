"""Resampling to the network's spacing."""

from collections.abc import Mapping, Sequence
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from csam_monai.errors import fault
from csam_monai.geometry import Grid
from csam_monai.transforms.geometry import grid_of, placed, resize, resized_grid
from csam_monai.transforms.labels import interpolated_labels

MAX_PIXELS_ACROSS = 4096


class Resampled(MapTransform):
    """Resampling that keeps the physical extent: size = round(shape x spacing / target).

    Images are interpolated linearly, and `label` structure by structure. Missing keys are passed over.

    Args:
        spacing: millimetres. Two values keep the acquired slices; a third resamples them too.
        size: a fixed (H, W, L) instead, whatever the field of view.
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        *,
        spacing: Sequence[float] | None = None,
        size: Sequence[int] | None = None,
    ) -> None:
        super().__init__(keys, allow_missing_keys=True)
        self.spacing, self.size = spacing or (), size

    def _size(self, grid: Grid, name: object) -> list[int]:
        size = list(self.size or grid.shape)
        for axis, target in enumerate(() if self.size else self.spacing):
            size[axis] = max(1, round(grid.shape[axis] * grid.spacing[axis] / target))
        if max(size[:2]) > MAX_PIXELS_ACROSS:
            found = f"a field of view of {max(grid.shape * grid.spacing):.0f} mm, {max(size)} pixels after resampling"
            remedy = "Correct the spacing in its header, or raise --spacing."
            raise fault(name, found=found, expected=f"at most {MAX_PIXELS_ACROSS}", remedy=remedy)
        return size

    def _resampled(self, volume: Any, key: object, name: object) -> Any:
        grid = grid_of(volume)
        size = self._size(grid, name)
        values = interpolated_labels(volume, lambda v: resize(v, size)) if key == "label" else resize(volume, size)
        return placed(values, resized_grid(grid, size))

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        name = data["scan"].name if "scan" in data else "the image"
        return {**data, **{key: self._resampled(data[key], key, name) for key in self.key_iterator(data)}}
