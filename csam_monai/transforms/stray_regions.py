"""Removing what lies apart from an organ, without removing any of the organ."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

LEAST_SHARE = 0.25  # of a structure's largest part: a second kidney is no stray
DARK = 0.4  # of the usual slice's contrast, in the organ's box
LEAST_OVERLAP = 0.5  # of a region's outline, with the body's, seen along the slices


def _lit_slices(image: np.ndarray) -> np.ndarray:
    contrast = image.std((0, 1), dtype=np.float32)
    return contrast >= DARK * np.median(contrast)


def _continues(region: np.ndarray, body: np.ndarray, lit: np.ndarray) -> bool:
    """Whether `region` is more of `body`, beyond slices in which the network saw nothing."""
    own, others = np.flatnonzero(region.any((0, 1))), np.flatnonzero(body.any((0, 1)))
    between = slice(min(own[-1], others[-1]) + 1, max(own[0], others[0]))
    outline = region.any(2)
    if between.start > between.stop or (outline & body.any(2)).sum() < LEAST_OVERLAP * outline.sum():
        return False
    # A lone slice beyond a visible gap is more often a look-alike, such as a vessel.
    return not lit[between.start - 1 : between.stop + 1].all() or len(own) > 1


def remove_stray_regions(mask: np.ndarray, values: Sequence[int], image: np.ndarray) -> None:
    """In place, among the structures with these values, which form one body. Both arrays have their slices last.

    A region stays if it holds a good share of any structure, or if it lies in line with such a region beyond a gap.
    """
    marked = mask > 0 if len(values) > 1 else mask == values[0]
    if not marked.any():
        return
    box = ndimage.find_objects(marked.view(np.uint8))[0]
    regions, count = ndimage.label(marked[box], np.ones((3, 3, 3)))
    if count == 1:
        return
    sizes = np.array([np.bincount(regions[mask[box] == value], minlength=count + 1) for value in values])
    kept = ((sizes > 0) & (sizes >= LEAST_SHARE * sizes.max(1, keepdims=True))).any(0)
    body, lit = kept[regions], _lit_slices(image[box[:2]])[box[2]]
    extents, slices_of_body = ndimage.find_objects(regions), np.flatnonzero(body.any((0, 1)))
    for number in np.flatnonzero(~kept)[1:]:
        along = extents[number - 1][2]
        if along.start > slices_of_body[-1] or along.stop <= slices_of_body[0]:
            kept[number] = _continues(regions == number, body, lit)
    mask[box][marked[box] & ~kept[regions]] = 0
