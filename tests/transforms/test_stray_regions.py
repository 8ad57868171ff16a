import numpy as np
import pytest

from csam_monai.transforms.stray_regions import remove_stray_regions

IMAGE = np.random.default_rng(0).uniform(100, 900, (40, 40, 12))


def heart():
    mask = np.zeros(IMAGE.shape, np.uint8)
    mask[5:20, 5:20, 1:11], mask[8:16, 8:16, 1:11] = 1, 2
    return mask


def cleaned(mask, values=(1, 2), image=IMAGE):
    mask = mask.copy()
    remove_stray_regions(mask, values, image)
    return mask


@pytest.mark.parametrize("gap", [[4], [4, 5], [9], [2], [3, 7]])
def test_a_dark_slice_costs_that_slice_alone(gap):
    mask, image = heart(), IMAGE.copy()
    mask[..., gap], image[..., gap] = 0, 0
    assert np.array_equal(cleaned(mask, image=image), mask)


def test_specks_and_a_lone_slice_beyond_a_visible_gap_go():
    organ = heart()
    organ[..., 9:] = 0
    mask = organ.copy()
    mask[30:33, 30:33, 4], mask[8:12, 8:12, 11] = 2, 2
    assert np.array_equal(cleaned(mask), organ)


def test_other_organs_and_a_second_body_of_one_label_stay():
    mask = heart()
    mask[30:33, 30:33, 4] = 3
    mask[24:38, 2:14, 2:9] = 1
    assert np.array_equal(cleaned(mask, (1, 2, 3)), mask)


def test_a_structure_is_cleaned_without_touching_the_others():
    mask = heart()
    mask[30, 30, 4], mask[35, 35, 4] = 1, 2
    assert (cleaned(mask, [2])[30, 30, 4], cleaned(mask, [2])[35, 35, 4]) == (1, 0)
