"""Putting a mask on its image's grid, where it was drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import product

import numpy as np
from scipy import ndimage

from csam_monai.errors import CsamError, fault
from csam_monai.geometry import Grid, resample
from csam_monai.io.mask_files import values_in
from csam_monai.io.mask_rules import IGNORED
from csam_monai.io.mask_shapes import bounding_box
from csam_monai.io.nifti import rival_qform
from csam_monai.io.scan import LPS_TO_RAS, Scan

LEAST_OVERLAP = 0.5  # of the smaller grid
MOST_OUTSIDE = 0.02  # of a structure
MOST_SHIFT = 0.45  # in voxels; under a half, each voxel is still its own nearest neighbour
MOST_VOLUME_FACTOR = 2.0  # a structure one slice thick may honestly come out as two
LEAST_PIECE_VOXELS = 10  # of the image's; smaller specks may fall between its voxels
DEFAULT_AXES = (np.eye(3), LPS_TO_RAS[:3, :3])  # nibabel's and ITK's
REMEDY = "Save the mask with the header of the image that it was drawn on, and check that both are of one examination."


@dataclass(frozen=True, eq=False)
class Reference(Scan):
    """A case's first input, with the other images on which a mask may have been drawn."""

    others: Sequence[Scan] = ()

    @classmethod
    def of(cls, scan: Scan, others: Sequence[Scan]) -> Reference:
        return cls(**{field.name: getattr(scan, field.name) for field in fields(Scan)}, others=others)


def check_overlap(name: str, grid: Grid, reference: Scan) -> None:
    share = max(grid.share_covered(reference.grid), reference.grid.share_covered(grid))
    if share < LEAST_OVERLAP:
        raise fault(
            name,
            found=f"only {share:.0%} overlap with {reference.name} in world space",
            expected=f"{LEAST_OVERLAP:.0%} or more",
            remedy="Check that both are of one examination and that neither lost its header; register them if need be.",
        )


def _corners(box: Sequence[slice]) -> np.ndarray:
    return np.array(list(product(*((span.start, span.stop - 1) for span in box))))


def _whole(grid: Grid) -> tuple[slice, ...]:
    return tuple(slice(0, size) for size in grid.shape)


def _lattice_map(grid: Grid, image: Grid, box: Sequence[slice]) -> np.ndarray | None:
    """The flips, swaps and whole-voxel offset that take the voxels in `box` to the image's, if there are such."""
    exact = np.linalg.inv(image.affine) @ grid.affine
    whole = np.rint(exact)
    axes = whole[:3, :3]
    if not np.array_equal(axes @ axes.T, np.eye(3)):
        return None
    corners = _corners(box)
    offsets = image.indices_of(grid, corners) - corners @ axes.T
    whole[:3, 3] = np.rint(offsets.mean(axis=0))
    return whole if np.abs(offsets - whole[:3, 3]).max() < MOST_SHIFT else None


def _same_voxels(grid: Grid, image: Grid, box: Sequence[slice]) -> Grid | None:
    """`grid` less its rounding errors, if it is the image's own in some storage order."""
    if (whole := _lattice_map(grid, image, box)) is None:
        return None
    ends = _corners(_whole(grid)) @ whole[:3, :3].T + whole[:3, 3]
    fills_it = not ends.min(axis=0).any() and tuple(ends.max(axis=0) + 1) == tuple(image.shape)
    return Grid(grid.shape, image.affine @ whole) if fills_it else None


def _at_zero(grid: Grid) -> bool:
    return not grid.affine[:3, 3].any()


def _lost_its_header(mask: Scan, image: Grid) -> bool:
    """Whether origin, directions and spacing are each either the image's or what a library fills in."""
    grid = mask.grid
    origin = _at_zero(grid) or np.allclose(grid.affine[:3, 3], image.affine[:3, 3], atol=0.01)
    directions = any(np.allclose(grid.directions, usual, atol=1e-3) for usual in (image.directions, *DEFAULT_AXES))
    spacing = (np.isclose(grid.spacing, 1) | np.isclose(grid.spacing, image.spacing, rtol=1e-3)).all()
    return not mask.oriented or bool(origin and directions and spacing)


def _same_extent(grid: Grid, image: Grid) -> bool:
    return min(grid.share_covered(image), image.share_covered(grid)) > 0.9


def _forms(scan: Scan) -> list[Grid]:
    """The scan's grid, and its qform's if that disagrees."""
    qform = rival_qform(scan)
    return [scan.grid] if qform is None else [scan.grid, qform]


def _rescaled_like(image: Scan, mask: Scan, box: Sequence[slice]) -> Scan:
    """An image's affine may be corrected by its pixdim or its unit. A mask made from the bare affine needs the same."""
    if image.header is None:
        return mask
    bare = Grid(image.grid.shape, image.header.get_best_affine())
    if bare.matches(image.grid) or _lattice_map(mask.grid, bare, box) is None or bare.share_covered(mask.grid) < 1:
        return mask
    return replace(mask, grid=_carried(mask.grid, bare, image.grid), header=None)


def _carried(grid: Grid, old: Grid, new: Grid) -> Grid:
    """`grid`, moved along with an image that goes from `old` to `new`."""
    return Grid(grid.shape, new.affine @ np.linalg.inv(old.affine) @ grid.affine)


def _by_the_same_form(mask: Scan, reference: Scan, box: Sequence[slice]) -> Grid:
    """Where a qform and an sform disagree: the one reading of the two headers by which their voxels coincide."""
    ours, theirs = _forms(mask), _forms(reference)
    pairs = list(zip(ours, theirs, strict=True) if len(ours) == len(theirs) else product(ours, theirs))
    readings = [_carried(own, other, reference.grid) for own, other in pairs]
    if readings[0].matches(readings[1]):
        return readings[0]
    fitting = [grid for grid in readings if _lattice_map(grid, reference.grid, box) is not None]
    if len(fitting) != 1:
        raise fault(
            mask.name if len(ours) > 1 else reference.name,
            found=f"a qform and an sform that disagree, so that {mask.name} could lie in two places",
            expected="one position",
            remedy="Set both to the right one, in the image and in its mask.",
        )
    return fitting[0]


def _cropped_without_its_offset(grid: Grid, image: Grid, box: Sequence[slice]) -> bool:
    """A crop saved with the whole image's header starts at the image's corner, yet is centred on its structures."""
    whole = _lattice_map(grid, image, box)
    in_plane = [axis for axis in range(3) if axis != image.slice_axis]
    if whole is None or not np.array_equal(whole, np.eye(4)):
        return False
    middle, ours, theirs = (np.array(v)[in_plane] for v in (_corners(box).mean(axis=0), grid.shape, image.shape))
    nearer_its_own_centre = np.linalg.norm(middle - ours / 2) < np.linalg.norm(middle - theirs / 2)
    return bool((ours < 0.9 * theirs).all() and nearer_its_own_centre)


def _misplaced(mask: Scan, reference: Scan, found: str) -> CsamError:
    return fault(mask.name, found=found, expected=f"a mask that lies on {reference.name}", remedy=REMEDY)


def _true_grid(mask: Scan, reference: Scan, box: Sequence[slice], from_editor: bool) -> Grid:
    """Where the mask was drawn, in the world space of `reference.grid`."""
    mask = _rescaled_like(reference, mask, box)
    images = [reference, *(reference.others if isinstance(reference, Reference) else ())]
    for image in images:
        for own, other in product(_forms(mask), _forms(image)):
            if grid := _same_voxels(own, other, box):
                return _carried(grid, other, image.grid)
    alike = [image.grid for image in images if image.grid.shape == mask.grid.shape]
    if lost := [grid for grid in alike if _lost_its_header(mask, grid)]:
        if not all(grid.matches(lost[0]) for grid in lost):
            raise _misplaced(mask, reference, "no position in its header, and the size of several of the case's images")
        return lost[0]

    in_doubt = len(_forms(mask)) > 1 or len(_forms(reference)) > 1
    grid, size = mask.grid, "x".join(map(str, mask.grid.shape))
    if any(sorted(grid.shape) == sorted(image.grid.shape) for image in images):
        if not in_doubt:
            check_overlap(mask.name, grid, reference)
        found = f"the image's size ({size}), but a header that shifts, turns or scales its voxels"
        raise _misplaced(mask, reference, found + (" by either qform or sform" if in_doubt else ""))
    if in_doubt:
        grid = _by_the_same_form(mask, reference, box)
    # An image at the origin shares it with honest masks, so there only voxels of 1 mm give a lost header away.
    blank = _at_zero(grid) and (not _at_zero(reference.grid) or np.allclose(grid.spacing, 1))
    fits = _same_extent(grid, reference.grid) or _lattice_map(grid, reference.grid, box) is not None
    if (blank and not fits) or (not mask.oriented and reference.oriented):
        raise _misplaced(mask, reference, f"no position in its header, and a size ({size}) that is not the image's")
    if not from_editor and _cropped_without_its_offset(grid, reference.grid, box):
        raise _misplaced(mask, reference, f"a cropped mask ({size}) that still has the whole image's origin")
    return grid


def _check_nothing_lost(mask: Scan, reference: Scan, placed: np.ndarray) -> None:
    grid = mask.grid
    for value in set(values_in(mask.array)) - {IGNORED}:
        structure = mask.array == value
        voxels = np.argwhere(structure)
        outside = 1 - reference.grid.share_covered(grid, voxels)
        if outside > MOST_OUTSIDE:
            raise _misplaced(mask, reference, f"{outside:.0%} of the mask's label {value} outside the image")
        expected, kept = len(voxels) * grid.voxel_ml / reference.grid.voxel_ml, np.count_nonzero(placed == value)
        if not kept or (
            expected >= LEAST_PIECE_VOXELS and not 1 / MOST_VOLUME_FACTOR <= kept / expected <= MOST_VOLUME_FACTOR
        ):
            found = f"label {value} at {kept / expected:.0%} of its volume once it is on the image's grid"
            raise _misplaced(mask, reference, found)
        pieces, count = ndimage.label(structure, np.ones((3, 3, 3)))
        if count > 1:
            sizes = np.bincount(pieces[structure]) * grid.voxel_ml / reference.grid.voxel_ml
            sizes[np.unique(resample(pieces, grid, reference.grid, nearest=True))] = 0
            if sizes.max() >= LEAST_PIECE_VOXELS:
                raise _misplaced(mask, reference, f"a piece of label {value} that falls on none of the image's voxels")


def placed_on(reference: Scan, mask: Scan, *, fill: int = 0, from_editor: bool = False) -> np.ndarray:
    """The mask's labels on the grid of `reference`, with `fill` beyond its own. Refuses to lose or shift any."""
    if mask.grid.matches(reference.grid):
        return mask.array
    if not mask.array.any():  # nothing to misplace, but it may be another patient's
        if not from_editor and mask.grid.shape != reference.grid.shape:
            check_overlap(mask.name, mask.grid, reference)
        return np.zeros(reference.grid.shape, np.uint8)
    box = bounding_box(mask.array)
    grid = _true_grid(mask, reference, box, from_editor)
    if grid.matches(reference.grid):
        return mask.array
    check_overlap(mask.name, grid, reference)
    placed = resample(mask.array, grid, reference.grid, nearest=True, fill=fill)
    corner = np.eye(4)
    corner[:3, 3] = [span.start for span in box]
    cropped = Scan(mask.array[box], Grid(mask.array[box].shape, grid.affine @ corner), mask.name)
    _check_nothing_lost(cropped, reference, placed)
    return placed


def grid_around(grids: Sequence[Grid]) -> Grid:
    """The first grid, grown to hold the others."""
    first = grids[0]
    corners = np.rint(np.concatenate([first.indices_of(grid, _corners(_whole(grid))) for grid in grids]))
    shift = np.eye(4)
    shift[:3, 3] = corners.min(axis=0)
    return Grid(tuple(int(size) for size in np.ptp(corners, axis=0) + 1), first.affine @ shift)
