"""A mask lies where it was drawn."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import read_scan
from csam_monai.transforms import LoadScansd
from tests.io.masks import AFFINE, HEART, SHAPE, heart, labels, moved
from tests.support import noise, save

CROP = np.s_[4:33, 11:35, 1:5]
SPOT = Task("t", {"image": "mr"}, {"spot": 1})


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(4),
        np.diag([-1, -1, 1, 1]),
        np.diag([2, 2, 8, 1]),
        np.diag([2, 2, 1, 1]),
        AFFINE @ np.diag([1 / 2, 1 / 2, 1 / 8, 1]),
        nib.affines.from_matvec(AFFINE[:3, :3]),
        moved((0.2, -0.3, 0.1)),
        None,
    ],
)
def test_a_lost_or_rounded_header_takes_the_images_grid(matrix, tmp_path):
    nib.save(nib.Nifti1Image(HEART, matrix), tmp_path / "mask.nii")
    assert np.array_equal(labels(tmp_path, tmp_path / "mask.nii"), HEART)


def test_another_storage_order_and_a_crop_keep_every_voxel(tmp_path):
    image = nib.Nifti1Image(HEART, AFFINE)
    for mask in image.as_reoriented([[2, -1], [0, 1], [1, -1]]), image.slicer[CROP], image.slicer[:32, :32]:
        nib.save(mask, tmp_path / "mask.nii")
        assert np.array_equal(labels(tmp_path, tmp_path / "mask.nii"), HEART)


def test_a_finer_grid_is_resampled(tmp_path):
    fine = moved((0, 0, -0.375)) @ np.diag([1, 1, 0.25, 1])
    assert np.array_equal(labels(tmp_path, save(tmp_path / "mask.nii", HEART.repeat(4, 2), fine)), HEART)


@pytest.mark.parametrize(
    ("array", "matrix", "message"),
    [
        (HEART, moved((2, 0, 0)), "shifts, turns or scales"),
        (HEART, moved((0, 0, 1)), "shifts, turns or scales"),
        (HEART, AFFINE @ np.diag([1, 1, 0.75, 1]), "shifts, turns or scales"),
        (HEART.T, np.eye(4), "shifts, turns or scales|overlap"),
        (HEART[CROP], np.eye(4), "no position in its header"),
        (HEART[CROP], AFFINE, "still has the whole image's origin"),
        (HEART[CROP], moved((4, 11, 3)), "outside the image"),
    ],
)
def test_a_mask_that_would_shift_or_lose_voxels_is_refused(array, matrix, message, tmp_path):
    with pytest.raises(CsamError, match=rf"mask\.nii: .*({message})"):
        labels(tmp_path, save(tmp_path / "mask.nii", array, matrix))


@pytest.mark.parametrize(("slices", "message"), [([6], "at 0% of its volume"), ([6, 11, 12, 13, 14], "a piece")])
def test_a_structure_that_falls_between_slices_is_refused(slices, message, tmp_path):
    mask = np.zeros((40, 44, 21), np.uint8)
    mask[10:20, 10:20, slices] = 1
    with pytest.raises(CsamError, match=message):
        labels(tmp_path, save(tmp_path / "mask.nii", mask, AFFINE @ np.diag([1, 1, 0.25, 1])), SPOT)


@pytest.mark.parametrize(("shape", "lost"), [((20, 22, 6), False), ((20, 22, 6), True), (SHAPE, False)])
def test_a_mask_drawn_on_another_sequence(shape, lost, tmp_path):
    coarse, drawn, expected = moved((0.5, 0.5, 0)) @ np.diag([2, 2, 1, 1]), np.zeros(shape, np.uint8), 0 * HEART
    drawn[5:8, 6:9, 2], expected[10:16, 12:18, 2] = 1, 1
    loader = LoadScansd(task=Task("t", {"t2": "t2", "adc": "adc"}, {"spot": 1}))
    t2, adc = save(tmp_path / "t2.nii", noise(shape=SHAPE), AFFINE), save(tmp_path / "adc.nii", noise(1, shape), coarse)
    mask = save(tmp_path / "mask.nii", drawn, np.eye(4) if lost else coarse)
    assert np.array_equal(loader.label_on(loader({"t2": t2, "adc": adc})["scan"], mask), expected)


def test_a_mask_made_from_an_affine_that_lacks_the_spacing(tmp_path):
    bare = np.diag([-1.0, -1, 1, 1])
    image = nib.Nifti1Image(noise(shape=SHAPE), bare)
    image.header.set_zooms((2, 2, 8))
    nib.save(image, tmp_path / "acdc.nii")
    whole = nib.Nifti1Image(HEART, bare)
    for mask in whole, whole.slicer[CROP], whole.slicer[::-1]:
        nib.save(mask, tmp_path / "mask.nii")
        assert np.array_equal(labels(tmp_path, tmp_path / "mask.nii", image=tmp_path / "acdc.nii"), HEART)


def two_forms(path, array, sform, qform):
    image = nib.Nifti1Image(array, sform)
    image.set_qform(qform, 1, update_affine=False)
    nib.save(image, path)
    return path


@pytest.mark.parametrize("crop", [np.s_[:, :, :], CROP])
def test_a_mask_may_follow_the_qform_or_the_sform(crop, tmp_path):
    image = two_forms(tmp_path / "two.nii", noise(shape=SHAPE), AFFINE, moved((2.5, 1.3, 0.4)))
    by_itk = sitk.GetImageFromArray(HEART.T)
    by_itk.CopyInformation(sitk.ReadImage(image))
    sitk.WriteImage(by_itk[crop], tmp_path / "itk.mha")
    if crop != CROP:
        nib.save(nib.Nifti1Image(HEART, AFFINE), tmp_path / "nibabel.nii")
        assert np.array_equal(labels(tmp_path, tmp_path / "nibabel.nii", image=image), HEART)
    assert np.array_equal(labels(tmp_path, tmp_path / "itk.mha", image=image), HEART)


def test_a_crop_that_fits_both_forms_is_refused_unless_it_has_both(tmp_path):
    image = two_forms(tmp_path / "two.nii", noise(shape=SHAPE), AFFINE, moved((2, 1, 0)))
    both = two_forms(tmp_path / "both.nii", HEART[CROP], moved((4, 11, 1)), moved((6, 12, 1)))
    assert np.array_equal(labels(tmp_path, both, image=image), HEART)
    with pytest.raises(CsamError, match="a qform and an sform that disagree"):
        labels(tmp_path, save(tmp_path / "mask.nii", HEART[CROP], moved((4, 11, 1))), image=image)


def test_a_cines_mask_keeps_its_frames(tmp_path):
    cine = read_scan(save(tmp_path / "cine.nii", noise(shape=(*SHAPE, 2)), AFFINE))
    frames = np.stack([HEART, np.roll(HEART, 2, 0)], 3)
    mask = save(tmp_path / "mask.nii", frames, np.eye(4))
    assert np.array_equal(LoadScansd(task=heart()).label_on(cine, mask), frames)
    with pytest.raises(CsamError, match="a 4D mask"):
        labels(tmp_path, mask)
