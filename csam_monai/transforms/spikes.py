"""Lone voxels that are far brighter than any tissue."""

import numpy as np

TISSUE_PERCENTILE, EVERY = 95, 4  # of every fourth row and column, which is precise enough
TIMES_BRIGHTER = 4
FEWEST_SPIKES = 5e-4  # of the voxels. Fewer do no harm, and may be small bright structures
LEAST_LONE = 0.8  # of the bright voxels. Bright vessels have thin branches, but thick ones too
NEIGHBOURS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


def without_spikes(image: np.ndarray) -> np.ndarray:
    """In an image (H, W, L) that is strewn with spikes, each takes the median of its 3x3 pixels. Others stay as they are.

    A spike is four times as bright as both bright tissue and that median.
    """
    tissue = np.percentile(image[::EVERY, ::EVERY], TISSUE_PERCENTILE)
    bright = image > TIMES_BRIGHTER * tissue
    if tissue <= 0 or np.count_nonzero(bright) < FEWEST_SPIKES * image.size:
        return image
    rows, columns, slices = np.nonzero(bright)
    rows_around = (rows + NEIGHBOURS[:, :1]).clip(0, image.shape[0] - 1)
    columns_around = (columns + NEIGHBOURS[:, 1:]).clip(0, image.shape[1] - 1)
    medians = np.median(image[rows_around, columns_around, slices], 0)
    lone = image[bright] > TIMES_BRIGHTER * medians
    if lone.mean() < LEAST_LONE:
        return image
    mended = image.copy("K")
    mended[bright] = np.where(lone, medians, image[bright])
    return mended
