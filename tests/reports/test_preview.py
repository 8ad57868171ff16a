import base64
import io
import itertools
import json
import zlib

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

from csam_monai.geometry import Grid, Stack
from csam_monai.inference.preview import segmentation_preview
from csam_monai.tasks.appendicitis.preview import scan_preview
from tests.reports.folders import beating_square, stack_of


def described(preview):
    return json.loads(preview["preview.js"].decode().removeprefix("receivePreview(").removesuffix(");\n"))


def layer(preview, name):
    """(planes, rows, columns)"""
    description = described(preview)
    values = np.frombuffer(zlib.decompress(base64.b64decode(description["layers"][name])), np.uint8)
    return values.reshape(-1, *description["layer_size"][::-1])


def tile(preview, number, group="images", place=0):
    sheet = described(preview)[group][place]
    left, top = np.multiply(divmod(number, sheet["across"])[::-1], sheet["pitch"])
    width, height = sheet["tile"]
    return np.asarray(Image.open(io.BytesIO(preview[sheet["file"]])))[top : top + height, left : left + width]


def test_every_slice_and_frame_of_image_and_mask_is_kept_in_step():
    image, mask = beating_square()
    preview = segmentation_preview(stack_of(mask), {"cine": image}, mask, None, marks={"ED": np.int64(0), "ES": 5})
    description, planes = described(preview), layer(preview, "mask")
    assert (description["slices"], description["frames"]) == ([0, 1, 2, 3, 4], 6)
    assert description["marks"] == {"ED": 0, "ES": 5} and set(description["layers"]) == {"mask"}
    for number, (frame, z) in enumerate(np.ndindex(6, 5)):
        assert (planes[number] == mask[:, :, z, frame]).all()
        assert (np.rint(tile(preview, number) / 127.5) == planes[number]).all()


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
def test_the_patients_right_is_on_the_left_and_slices_keep_their_stored_numbers(axes, flips):
    mask = np.zeros((20, 24, 4), np.uint8)
    mask[18, 20, 1] = 1  # toward the right and the front
    stored = nib.Nifti1Image(mask, np.diag([2.0, 2, 8, 1])).as_reoriented(np.transpose([axes, flips]))
    mask = np.asarray(stored.dataobj)
    preview = segmentation_preview(Stack.of(Grid(mask.shape, stored.affine)), {"image": 1.0 * mask}, mask, None)
    description = described(preview)
    assert description["slice_axis"] == axes[2] and description["images"][0]["sides"] == ["R", "A"]
    assert np.argwhere(layer(preview, "mask")).tolist() == [[np.argwhere(mask)[0][axes[2]], 3, 1]]
    assert description["images"][0]["size_mm"] == [40, 48]


def test_the_close_up_holds_all_of_both_masks_but_ignored_voxels_do_not_widen_it():
    mask, truth = np.zeros((2, 200, 200, 3), np.uint8)
    mask[100:110, 100:110, 0], truth[130:135, 90:95, 2], truth[:20] = 1, 1, 255
    preview = segmentation_preview(stack_of(mask), {"a": 1.0 * mask, "b": 2.0 * mask}, mask, None, truth)
    assert layer(preview, "mask").sum() == 100 and layer(preview, "truth").sum() == 25
    description = described(preview)
    assert [sheet["title"] for sheet in description["images"]] == ["a", "b"]
    left, top, right, bottom = np.rint(np.multiply(description["locators"][0]["box"], 200)).astype(int)
    assert (mask[::-1, ::-1].T[:, top:bottom, left:right] == layer(preview, "mask")).all() and right - left < 60


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # that one can come from an earlier test
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_an_empty_mask_on_a_blank_image_shows_the_whole_view(value):
    mask = np.zeros((30, 20, 1), np.uint8)
    preview = segmentation_preview(stack_of(mask), {"image": np.full(mask.shape, value)}, mask, mask)
    assert tile(preview, 0).shape == (20, 30) and not described(preview)["locators"]


def test_a_large_scan_gets_smaller_pictures_but_every_voxel_of_its_ten_labels():
    mask = np.zeros((340, 330, 200), np.uint8, order="F")
    for value in range(1, 11):
        mask[33 * value, 32 * value, 19 * value] = value
    preview = segmentation_preview(stack_of(mask), {"image": mask}, mask, None)
    planes = layer(preview, "mask")
    assert planes[planes > 0].tolist() == list(range(1, 11)) and tile(preview, 199).shape == (165, 170)


def test_soft_tissue_in_a_ct_is_not_a_flat_grey():
    mask = beating_square()[1][..., 0]
    ct = np.choose(mask, [-1000, 20, 100]).astype(np.int16)
    ct[:3] = 1500
    plane = tile(segmentation_preview(stack_of(mask), {"ct": ct}, mask, None), 2).astype(int)
    wall, cavity = (np.median(plane[mask[..., 2] == value]) for value in (1, 2))
    assert cavity - wall > 35


def test_an_image_on_another_grid_is_refused():
    image, mask = beating_square()
    with pytest.raises(ValueError, match="mask's shape"):
        segmentation_preview(stack_of(mask), {"image": image[::2, ::2]}, mask, None)


def test_a_classifiers_region_is_shown_by_stored_slice_with_its_weights():
    region = {"start": np.array([9.5, 4.5, 1.5]), "stop": np.array([19.5, 14.5, 5.5]), "slices": np.array([7, 6, 6, 5])}
    region_image = torch.tensor([0.0, 0.5, 0.5, 1]).expand(1, 16, 16, 4)
    attention = torch.tensor([0.1, 0.2, 0.4, 0.3])
    preview = scan_preview(torch.zeros(20, 20, 10), region, np.ones(3), region_image, attention, np.array([2, 3]))
    description = described(preview)
    assert description["slices"] == [5, 6, 7] and description["key_slices"] == [6, 5]
    assert description["slice_weights"] == [0.3, 0.4, 0.1]
    assert [tile(preview, number).mean() for number in range(3)] == pytest.approx([255, 127, 0], abs=1)
    assert description["locators"][1]["box"] == pytest.approx([0, 0.25, 0.5, 0.75])  # the right half is on the left
    plain = described(scan_preview(torch.zeros(20, 20, 10), region, np.ones(3), region_image, None, np.empty(0, int)))
    assert plain["key_slices"] == [] and "slice_weights" not in plain
