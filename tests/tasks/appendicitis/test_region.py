import nibabel as nib
import numpy as np
import pytest
import torch

from csam_monai.data.canvas import Canvas, centred_grid
from csam_monai.errors import CsamError
from csam_monai.geometry import Grid
from csam_monai.io import Scan
from csam_monai.tasks.appendicitis.phantoms import draw_abdomen
from csam_monai.tasks.appendicitis.task import AppendicitisTask
from csam_monai.transforms import AbdomenRegiond, LoadScansd
from tests.test_geometry import ORDERS

TASK = AppendicitisTask("t", {"image": "ct"})


def region_of(array, affine, **more):
    data = LoadScansd(task=TASK)({"image": Scan(array, Grid(array.shape, affine), "ct"), **more})
    return AbdomenRegiond(size=56)(data)


def covers(data, point):
    index = nib.affines.apply_affine(np.linalg.inv(data["stack"].grid.affine), point)
    return bool(((data["region"]["start"] < index) & (index < data["region"]["stop"])).all())


@pytest.mark.parametrize(("slices", "thickness", "crest"), [(20, 5, 30), (200, 1.25, 0), (70, 10, -120), (190, 5, 60)])
def test_the_region_covers_the_right_iliac_fossa(slices, thickness, crest):
    canvas = Canvas(centred_grid((90, 70, slices), (4, 4, thickness)), np.random.default_rng(0))
    data = region_of(draw_abdomen(canvas, crest), canvas.grid.affine)
    reach = 15 if slices == 20 else 110
    assert all(covers(data, (x, 20, crest + z)) for x in (-20, 130) for z in (-reach, reach))
    assert not covers(data, (-100, 20, crest)) and data["facts"].warnings == []
    assert data["image"].shape == (1, 56, 56, min(64, round(slices * thickness / 5)))


def test_right_is_right_and_slice_indices_are_the_files_in_every_storage_order():
    canvas = Canvas(centred_grid((90, 70, 20), (4, 4, 5)), np.random.default_rng(0))
    ct = draw_abdomen(canvas, 30)
    ct[canvas.inside((110, 30, -22.5), (8, 8, 2))] = 3000
    image, reference = nib.Nifti1Image(ct, canvas.grid.affine), region_of(ct, canvas.grid.affine)
    for order in ORDERS:
        stored = image.as_reoriented(order)
        data = region_of(stored.get_fdata(), stored.affine)
        torch.testing.assert_close(data["image"], reference["image"])
        assert stored.get_fdata().take(data["region"]["slices"][5], int(order[2, 0])).max() == 3000


def test_slice_labels_follow_the_slices():
    canvas = Canvas(centred_grid((90, 70, 40), (4, 4, 2.5)), np.random.default_rng(0))
    labels = region_of(draw_abdomen(canvas, 30), canvas.grid.affine, positive_slices=[10, 11, 12])["facts"].slice_labels
    assert labels[4:8] == [0, 1, -1, 0]


@pytest.mark.parametrize(
    "change", [lambda ct: ct + 1024, lambda ct: (ct - ct.mean()) / ct.std(), lambda ct: ct.clip(-160, 240)]
)
def test_other_units_are_refused(change, real_data):
    image = nib.load(real_data / "ct" / "abdomen.nii.gz")
    with pytest.raises(CsamError, match="Hounsfield"):
        region_of(change(image.get_fdata()), image.affine)


@pytest.mark.parametrize(("slices", "crest"), [(3, 30), (12, 30), (30, -80), (30, -60), (20, 200), (20, 100)])
def test_a_scan_that_misses_the_region_is_refused(slices, crest):
    canvas = Canvas(centred_grid((90, 70, slices), (4, 4, 5)), np.random.default_rng(0))
    with pytest.raises(CsamError, match=r"pelvis|lower abdomen"):
        region_of(draw_abdomen(canvas, crest), canvas.grid.affine)


def test_the_regions_affine_is_true():
    canvas = Canvas(centred_grid((90, 70, 20), (4, 4, 5)), np.random.default_rng(0))
    ct = np.minimum(draw_abdomen(canvas, 30), 190)
    ct[canvas.inside((110, 30, -22.5), (8, 8, 2))] = 240
    image = region_of(ct, canvas.grid.affine)["image"]
    centre = np.argwhere(image[0].numpy() > 0.95).mean(0)
    assert nib.affines.apply_affine(image.affine, centre) == pytest.approx((110, 30, -22.5), abs=3)
