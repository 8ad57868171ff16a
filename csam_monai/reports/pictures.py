"""Pictures of cases, as data URIs, from their saved previews."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#56b4e9", "#e69f00", "#cc79a7", "#009e73", "#f0e442", "#0072b2", "#d55e00")
Preview = Mapping[str, np.ndarray]


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def colour_of(value: int) -> str:
    return COLOURS[(value - 1) % len(COLOURS)]


def _rgb(grey: np.ndarray) -> np.ndarray:
    return np.repeat(grey[..., None], 3, -1).astype(np.float32)


def _overlay(grey: np.ndarray, labels: np.ndarray) -> np.ndarray:
    picture = _rgb(grey)
    for value in np.unique(labels[labels > 0]):
        colour, inside = np.array(list(bytes.fromhex(colour_of(int(value))[1:]))), labels == value
        picture[inside] = 0.75 * picture[inside] + 0.25 * colour
        picture[inside & ~ndimage.binary_erosion(inside)] = colour
    return picture


def _heat(grey: np.ndarray, values: np.ndarray) -> np.ndarray:
    share = (values / 255)[..., None]
    return (1 - share) * 0.6 * _rgb(grey) + share * (255, 220, 0)


def _sheet(rows: Mapping[str, Sequence[np.ndarray]], slices: np.ndarray) -> str:
    sheet = Image.fromarray(np.vstack([np.hstack(list(row)) for row in rows.values()]).astype(np.uint8))
    draw, side = ImageDraw.Draw(sheet), sheet.height // len(rows)
    for row, title in enumerate(rows):
        draw.text((3, (row + 1) * side - 14), title, "white", stroke_width=1, stroke_fill="black")
    for column, index in enumerate(slices):
        draw.text((column * side + 3, 2), f"slice {index}", "white", stroke_width=1, stroke_fill="black")
    return _jpeg(sheet)


def _jpeg(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=82, subsampling=0)
    return data_uri(buffer.getvalue(), "jpeg")


def overlays(preview: Preview) -> str:
    image, rows = preview["image"], {}
    for key, title in (("mask", "prediction"), ("truth", "truth")):
        if key in preview:
            rows[title] = list(map(_overlay, image, preview[key]))
    return _sheet(rows | {"uncertainty": list(map(_heat, image, preview["uncertainty"]))}, preview["slices"])


def region_view(preview: Preview, view: str) -> str:
    picture = Image.fromarray(preview[view]).convert("RGB")
    draw = ImageDraw.Draw(picture)
    draw.rectangle(
        np.clip(preview[f"{view}_box"] * (picture.size * 2), 0, np.array(picture.size * 2) - 1).tolist(),
        outline=COLOURS[1],
    )
    draw.text((3, 2), "R", "white", stroke_width=1, stroke_fill="black")
    return _jpeg(picture)


def key_slices(preview: Preview) -> str:
    return _sheet({"": [_rgb(plane) for plane in preview["image"]]}, preview["slices"])
