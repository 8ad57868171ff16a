"""From files to aligned arrays in the working orientation."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from csam_monai.data.facts import Facts
from csam_monai.data.task import ZONES, Task
from csam_monai.errors import CsamError, fault, raise_all
from csam_monai.geometry import Stack, resample
from csam_monai.io import BLANK, Scan, Source, read_scan
from csam_monai.transforms.plausible import check_intensities, check_overlap, check_spacing, mask_labels


def fingerprint(array: np.ndarray) -> str:
    """Identifies an image by its voxels in the working orientation, whatever its name, format or storage order."""
    return hashlib.sha256((np.ascontiguousarray(array.T, np.float32) + np.float32(0)).data).hexdigest()[:16]


class LoadScansd(Transform):
    """Read the task's inputs, and `label` if present, and align them in world space on the first input's grid.

    Each may be a path, a `Source` or a `Scan`. Several inputs may also come as one 4D `image`, in channel order. Gives
    `image` (C, H, W, L) and `label` (1, H, W, L) with slices last, the first input as `scan`, its `stack`, and `facts`
    about the case. All of a case's faults are raised together.

    Args:
        zone_maker: makes the `zones` input from the first one where it is missing.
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

    def _aligned(self, name: str, source: Any, reference: Scan | None) -> tuple[Scan, np.ndarray]:
        """The input as read, and its voxels on the reference's grid."""
        scan, kind = self.read(name, source), self.task.inputs.get(name, "label")
        is_mask = kind in ("label", "zones")
        if is_mask:
            values = self.task.mask_values if kind == "label" else {value: value for value in ZONES.values()}
            array = mask_labels(scan, getattr(source, "values", None) or values)
            if kind == "zones" and not array.any():
                raise fault(scan.name, found="no prostate", expected="a zone mask", remedy="Give a mask of the zones.")
        else:
            check_intensities(scan, kind)
            array = scan.array.astype(np.float32, copy=False)
        if reference is None:
            return scan, array
        check_overlap(scan, reference, array if is_mask else None)
        return scan, resample(array, scan.grid, reference.grid, nearest=is_mask)

    def label_on(self, reference: Scan, source: Any) -> np.ndarray:
        """The label alone, on the reference's stored grid."""
        return (
            np.zeros(reference.grid.shape, np.uint8)
            if source == BLANK
            else self._aligned("label", source, reference)[1]
        )

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        task, sources = self.task, self._sources(data)
        reference, scans, arrays, faults = None, {}, {}, []
        for name in (*task.inputs, *(["label"] if sources.get("label", BLANK) != BLANK else [])):
            try:
                if name not in sources and task.inputs[name] == "zones" and self.zone_maker is not None:
                    if reference is None:
                        continue
                    sources[name] = self.zone_maker(reference)
                if name not in sources:
                    remedy = "Add it" + (", or give --zonal_bundle RUN to have it made." if name == "zones" else ".")
                    expected = f"the inputs {', '.join(task.inputs)}"
                    raise fault(data.get("id", data.get("image")), found=f"no {name}", expected=expected, remedy=remedy)
                scans[name], arrays[name] = self._aligned(name, sources[name], reference)
                reference = scans.get(task.first_input)
            except CsamError as error:
                faults.append(str(error))
        raise_all(faults)
        assert reference is not None
        for name in (name for name, kind in task.inputs.items() if kind == "zones"):
            for other in task.inputs:  # the gland must be inside every sequence
                check_overlap(
                    Scan(arrays[name], reference.grid, scans[name].name),
                    scans[other],
                    None if other == name else arrays[name],
                )
        if sources.get("label") == BLANK:
            arrays["label"] = self.label_on(reference, BLANK)
        return {**data, **self._stacked(reference, arrays)}

    def _stacked(self, scan: Scan, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        is_ct = self.task.inputs[self.task.first_input] == "ct"
        stack = Stack.of(scan.grid, scan.grid.axial_axis if is_ct else None)
        check_spacing(scan.name, stack.grid, self.task)
        # Slices outermost in memory, as the files and the networks have them.
        image = np.empty((self.task.in_channels, *stack.grid.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
        for channel, name in zip(image, self.task.inputs, strict=True):
            channel[:] = stack.from_stored(arrays[name])
        facts = Facts(fingerprint(image[0]), list(stack.grid.shape), stack.grid.spacing.tolist(), scan.grid.plane)
        result = {"image": torch.from_numpy(image), "scan": scan, "stack": stack, "facts": facts}
        # MONAI Label's writer reads the grid from here.
        result["image_meta_dict"] = {"spatial_shape": scan.grid.shape, "original_affine": scan.grid.affine}
        if "label" in arrays:
            label = stack.from_stored(arrays["label"]).copy(order="F")
            facts.label_ml = {
                name: np.count_nonzero(label == value) * scan.grid.voxel_ml for name, value in self.task.labels.items()
            }
            result["label"] = torch.from_numpy(label)[None]
        return result
