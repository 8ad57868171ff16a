"""From files to aligned arrays in the working orientation."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from csam_monai.data.facts import Facts
from csam_monai.data.task import Task
from csam_monai.errors import CsamError, fault, raise_all
from csam_monai.geometry import resample
from csam_monai.io import BLANK, Scan, Source, read_scan
from csam_monai.io.mask_grid import Reference, check_overlap
from csam_monai.io.masks import IGNORED, check_values, read_labels
from csam_monai.transforms.dark_slices import signal_warnings
from csam_monai.transforms.geometry import placed
from csam_monai.transforms.plausible import check_in_view, check_intensities, check_spacing

PHYSICAL_KINDS = ("adc", "ct", "calibrated")


def fingerprint(array: np.ndarray) -> str:
    """Identifies an image by its voxels in the working orientation, whatever its name, format or storage order."""
    return hashlib.sha256((np.ascontiguousarray(array.T, np.float32) + np.float32(0)).data).hexdigest()[:16]


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except CsamError as error:
        faults.append(str(error))


class LoadScansd(Transform):
    """Read the task's inputs, and `label` if present, and align them in world space on the first input's grid.

    Each may be a path, a `Source` or a `Scan`. Several inputs may also come as one 4D `image`, in channel order. Gives
    `image` (C, H, W, L) and `label` (1, H, W, L) with slices last, the first input as `scan`, its `stack`, and `facts`
    about the case. All of a case's faults are raised together.

    Args:
        zone_maker: makes an input that is a mask from the first input, where it is missing. What it made is given
            under `made`, by the input's name.
    """

    def __init__(self, *, task: Task, zone_maker: Callable[[Scan], Scan] | None = None) -> None:
        self.task, self.zone_maker = task, zone_maker

    def read(self, name: str, source: Scan | Source | Path | str) -> Scan:
        if isinstance(source, Scan):
            return source
        return read_scan(source, self.task.inputs.get(name, "mr"), self.task.series_for(name))

    def _sources(self, data: Mapping[str, Any]) -> dict[str, Any]:
        sources = {name: data[name] for name in (*self.task.inputs, "label") if data.get(name) is not None}
        if self.task.first_input not in sources and "image" in data:
            channels = self.read("image", data["image"])
            count = channels.array.shape[3] if channels.array.ndim == 4 else 1
            sources = {name: channels.volume(i) for i, name in enumerate(list(self.task.inputs)[:count])} | sources
        return sources

    def label_on(self, reference: Scan, source: Any) -> np.ndarray:
        """The label alone, on the reference's stored grid. Voxels that nobody annotated are `IGNORED`."""
        return self._label(reference, source)[0]

    def _label(self, reference: Scan, source: Any) -> tuple[np.ndarray, list[str]]:
        if source == BLANK:
            return np.zeros(reference.grid.shape, np.uint8), []
        return read_labels(source, reference, self.task.legend())

    def _image(self, name: str, source: Any) -> Scan:
        scan = self.read(name, source)
        check_intensities(scan, self.task.inputs[name])
        self.task.check_input(name, scan)
        return scan

    def _mask_input(self, name: str, source: Any, reference: Reference, made: bool) -> tuple[np.ndarray, list[str]]:
        legend = self.task.legend(self.task.inputs[name])
        if made:  # a model's mask may be poor, but it is not misnumbered
            legend = replace(legend, rules=replace(legend.rules, anatomy=None))
        mask, warnings = read_labels(source, reference, legend)
        mask[mask == IGNORED] = 0
        where = source.name if isinstance(source, Scan) else str(source)
        if not mask.any():
            expected = f"{' or '.join(legend.labels)} in the input {name}"
            raise fault(where, found="an empty mask", expected=expected, remedy="Give a mask that shows them.")
        for other in reference.others:
            check_in_view(where, mask, reference.grid, other)
        return mask, warnings

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        task, sources = self.task, self._sources(data)
        masks = [name for name, kind in task.inputs.items() if kind in task.mask_inputs]
        faults: list[str] = []
        for name in task.inputs:
            if name not in sources and not (name in masks and self.zone_maker):
                where, expected = data.get("id", data.get("image")), f"the inputs {', '.join(task.inputs)}"
                faults.append(
                    str(fault(where, found=f"no {name}", expected=expected, remedy=task.remedy_for_missing(name)))
                )

        images = {}
        for name in task.inputs:
            if name in sources and name not in masks:
                with _noting(faults):
                    images[name] = self._image(name, sources[name])
        if task.first_input not in images:
            if sources.get("label", BLANK) != BLANK:
                with _noting(faults):
                    check_values(sources["label"], task.legend())
            raise_all(faults)
        first, *others = images.values()
        reference = Reference.of(first, others)

        arrays, made, warnings = {}, {}, self._signal_warnings(images)
        for name, scan in images.items():
            with _noting(faults):
                check_overlap(scan.name, scan.grid, reference)
                arrays[name] = resample(scan.array.astype(np.float32, copy=False), scan.grid, first.grid, nearest=False)
        for name in masks:
            with _noting(faults):
                if name not in sources and self.zone_maker:
                    sources[name] = made[name] = self.zone_maker(first)
                if name in sources:
                    arrays[name], notes = self._mask_input(name, sources[name], reference, name in made)
                    warnings += notes
        if "label" in sources:
            with _noting(faults):
                arrays["label"], notes = self._label(reference, sources["label"])
                warnings += notes
        raise_all(faults)
        return {**data, **self._stacked(reference, arrays, warnings), **({"made": made} if made else {})}

    def _signal_warnings(self, images: Mapping[str, Scan]) -> list[str]:
        warnings = []
        for name, scan in images.items():
            slice_axis = int(self.task.stack_of(scan.grid).orientation[:, 0].argmax())
            found = signal_warnings(scan.array, slice_axis, physical=self.task.inputs[name] in PHYSICAL_KINDS)
            warnings += [f"{name}: {warning}" if len(images) > 1 else warning for warning in found]
        return warnings

    def _stacked(self, scan: Scan, arrays: dict[str, np.ndarray], warnings: list[str]) -> dict[str, Any]:
        stack = self.task.stack_of(scan.grid)
        check_spacing(scan.name, stack.grid, self.task)
        # Slices outermost in memory, as the files and the networks have them.
        image = np.empty((self.task.in_channels, *stack.grid.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
        for channel, name in zip(image, self.task.inputs, strict=True):
            channel[:] = stack.from_stored(arrays[name])
        shape, spacing = list(stack.grid.shape), stack.grid.spacing.tolist()
        facts = Facts(fingerprint(image[0]), shape, spacing, self.task.view_of(scan.grid), warnings=warnings)
        result = {"image": placed(torch.from_numpy(image), stack.grid), "scan": scan, "stack": stack, "facts": facts}
        # MONAI Label's writer reads the grid from here.
        result["image_meta_dict"] = {"spatial_shape": scan.grid.shape, "original_affine": scan.grid.affine}
        if "label" in arrays:
            label = stack.from_stored(arrays["label"]).copy(order="F")
            facts.label_ml = {
                name: np.count_nonzero(label == value) * scan.grid.voxel_ml for name, value in self.task.labels.items()
            }
            result["label"] = placed(torch.from_numpy(label)[None], stack.grid)
        return result
