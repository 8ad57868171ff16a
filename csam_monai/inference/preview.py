"""The pictures of a case that its report shows.

A preview is a few files: a JPEG sheet per image, with a tile for every slice and frame, and `preview.js`, which
describes the sheets and holds the masks. It is a script because a page opened from a disk may read no other data.
"""

from __future__ import annotations

import base64
import io
import json
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from csam_monai.geometry import Stack

Preview = dict[str, bytes]  # file name -> content

IGNORED = 255  # in the truth
LARGEST_TILE, LARGEST_LOCATOR = 320, 100  # pixels
MARGIN = 1.5  # the close-up's side over the masks' extent
LEAST_SIDE_MM = 100  # so that a small finding is seen among its neighbours
JPEG_BLOCK, JPEG_QUALITY = 8, 80
OBLIQUE = 0.4  # the cosine from which a second direction is named
WINDOW_SAMPLES = 20_000
AIR_HU, WINDOW_MARGIN_HU = -500, 200


@dataclass(frozen=True)
class Sheet:
    """Grey planes that are saved as one picture.

    Args:
        planes: (N, rows, columns), uint8, as they are shown; slices vary fastest, then frames.
        size_mm: the width and height of a plane.
        box: a rectangle to draw on it: left, top, right and bottom, as shares of the plane.
        sides: the patient's directions at its left and top edges, such as ("R", "A").
    """

    title: str
    planes: np.ndarray
    size_mm: Sequence[float]
    box: Sequence[float] | None = None
    sides: Sequence[str] = ("", "")


def _tiled(planes: np.ndarray) -> tuple[bytes, dict[str, Any]]:
    """A JPEG of the planes in rows, and their layout. Tiles start on JPEG blocks, so that none bleeds into the next."""
    count, height, width = planes.shape
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    pitch_y, pitch_x = (JPEG_BLOCK * math.ceil(size / JPEG_BLOCK) for size in (height, width))
    padded = np.pad(planes, [(0, across * down - count), (0, pitch_y - height), (0, pitch_x - width)], "edge")
    rows = padded.reshape(down, across, pitch_y, pitch_x).swapaxes(1, 2).reshape(down * pitch_y, across * pitch_x)
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(rows)).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue(), {"tiles": count, "across": across, "tile": [width, height], "pitch": [pitch_x, pitch_y]}


def pack(images: Sequence[Sheet], locators: Sequence[Sheet], slices: Iterable[int], **details: Any) -> Preview:
    """The files of a preview. `locators` show where in the scan the `images` lie; `slices` numbers the images' planes.

    The viewer also reads these `details`: slice_axis, frames, marks, layers, layer_size, key_slices and slice_weights.
    """
    files: Preview = {}
    description: dict[str, Any] = {"slices": list(slices), **details}
    for group, sheets in (("images", images), ("locators", locators)):
        description[group] = []
        for number, sheet in enumerate(sheets):
            name = f"{group}_{number}.jpg"
            files[name], layout = _tiled(sheet.planes)
            shown = {"title": sheet.title, "size_mm": sheet.size_mm, "box": sheet.box, "sides": sheet.sides}
            description[group].append({"file": name, **shown, **layout})
    text = json.dumps(description, separators=(",", ":"), default=lambda array: array.tolist())
    return files | {"preview.js": f"receivePreview({text});\n".encode()}


def _slice_axis(stack: Stack) -> int:
    """The stored axis that the stack has last."""
    return int(stack.orientation[:, 0].argmax())


def _as_shown(stack: Stack, array: np.ndarray) -> np.ndarray:
    """A view (frames, slices, rows, columns): slices in their stored order, each turned as radiologists view it."""
    turned = stack.from_stored(array.reshape(*array.shape[:3], -1))
    stored_order = int(stack.orientation[_slice_axis(stack), 1])
    return turned[::-1, ::-1, ::stored_order].T


def _letters(direction: np.ndarray) -> str:
    """A direction in the patient, such as "R", or "RA" where it is oblique."""
    axes = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > OBLIQUE]
    return "".join(("RAS" if direction[axis] > 0 else "LPI")[axis] for axis in axes)


def _close_up(marked: np.ndarray, pixel_mm: np.ndarray) -> tuple[slice, slice]:
    """Rows and columns of a square that holds every marked pixel with a margin, as far as the view allows."""
    if not marked.any():
        return slice(0, marked.shape[0]), slice(0, marked.shape[1])
    pixels = np.argwhere(marked)
    first, last = pixels.min(0), pixels.max(0) + 1
    side_mm = max(MARGIN * ((last - first) * pixel_mm).max(), LEAST_SIDE_MM)
    size = np.minimum(np.ceil(side_mm / pixel_mm).astype(int), marked.shape)
    start = np.clip((first + last - size) // 2, 0, marked.shape - size)
    return slice(start[0], start[0] + size[0]), slice(start[1], start[1] + size[1])


def _window(planes: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """The values shown as black and white. In a CT, air and bone would leave the masked tissue a flat grey."""
    step = math.ceil(math.sqrt(planes.size / WINDOW_SAMPLES))
    values = np.nan_to_num(planes[..., ::step, ::step].astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values, [0.5, 99.5])
    masked = values[mask[..., ::step, ::step] > 0]
    if low < AIR_HU and len(masked):
        darkest, brightest = np.percentile(masked, [5, 95])
        low, high = max(low, darkest - WINDOW_MARGIN_HU), min(high, brightest + WINDOW_MARGIN_HU)
    return float(low), float(high if high > low else low + 1)


def grey(planes: np.ndarray, window: tuple[float, float], largest: int = LARGEST_TILE) -> np.ndarray:
    """Planes (..., rows, columns) as uint8 (N, rows, columns), thinned to `largest` pixels a side at most."""
    step = math.ceil(max(planes.shape[-2:]) / largest)
    low, high = window
    values = planes[..., step // 2 :: step, step // 2 :: step] if min(planes.shape[-2:]) > step else planes
    values = np.subtract(values, low, dtype=np.float32, order="C")
    values *= 255 / (high - low)
    np.fmin(np.fmax(values, 0, out=values), 255, out=values)  # unlike clip, these also remove NaN
    return values.astype(np.uint8).reshape(-1, *values.shape[-2:])


def _deflated(planes: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(planes, np.uint8).data, 1)).decode()


def segmentation_preview(
    stack: Stack,
    images: Mapping[str, np.ndarray],
    mask: np.ndarray,
    uncertainty: np.ndarray | None,
    truth: np.ndarray | None = None,
    marks: Mapping[str, int] | None = None,
) -> Preview:
    """Every slice and frame in a close-up that holds all of both masks, and the whole view to locate it in.

    Arrays lie on the stored grid, as (X, Y, Z) or (X, Y, Z, T).

    Args:
        images: by title; they are shown side by side.
        uncertainty: uint8.
        truth: 255 marks voxels that are not scored.
        marks: frames to point out, by name. The viewer opens at the first.
    """
    given = {"mask": mask, "truth": truth, "uncertainty": uncertainty}
    if any(array.shape != mask.shape for array in (*images.values(), *given.values()) if array is not None):
        raise ValueError(f"Every array of a preview must have the mask's shape, {mask.shape}.")
    layers = {name: _as_shown(stack, array) for name, array in given.items() if array is not None}
    frames, slices, height, width = layers["mask"].shape
    marked = layers["mask"].max((0, 1)) > 0
    if truth is not None:
        marked |= ((layers["truth"] > 0) & (layers["truth"] != IGNORED)).any((0, 1))
    pixel_mm = stack.grid.spacing[1::-1]
    rows, columns = _close_up(marked, pixel_mm)
    layers = {name: planes[..., rows, columns] for name, planes in layers.items()}
    if uncertainty is not None:
        layers["uncertainty"] = layers["uncertainty"] & 0xE0  # eight levels are enough to look at, and pack far better

    size = np.array(layers["mask"].shape[2:])
    first_frame = next(iter((marks or {}).values()), 0)
    sides = [_letters(direction) for direction in stack.grid.directions.T[:2]]
    sheets: list[Sheet] = []
    locators: list[Sheet] = []
    for title, image in images.items():
        whole = _as_shown(stack, image)
        planes = whole[..., rows, columns]
        window = _window(planes[first_frame], layers["mask"][first_frame])
        sheets.append(Sheet(title, grey(planes, window), (size * pixel_mm)[::-1], sides=sides))
        if not locators and planes.shape != whole.shape:
            box = [columns.start / width, rows.start / height, columns.stop / width, rows.stop / height]
            view_mm = (width * pixel_mm[1], height * pixel_mm[0])
            locators.append(Sheet("whole view", grey(whole[first_frame], window, LARGEST_LOCATOR), view_mm, box))
    return pack(
        sheets,
        locators,
        range(slices),
        slice_axis=_slice_axis(stack),
        frames=frames,
        marks=dict(marks or {}),
        layers={name: _deflated(planes) for name, planes in layers.items()},
        layer_size=size[::-1],
    )
