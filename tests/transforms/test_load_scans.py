import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import Scan
from csam_monai.tasks.appendicitis.task import AppendicitisTask
from csam_monai.tasks.heart.task import HeartTask
from csam_monai.tasks.prostate.task import CancerTask
from csam_monai.transforms import LoadScansd, Normalised
from tests.support import noise, save

TWO = Task("t", {"t2": "t2", "adc": "adc"}, {"lesion": 1})


def ramp(path, spacing, origin, size):
    """Each voxel holds 1000 plus its world x."""
    x = origin + spacing * np.arange(size)
    return save(
        path,
        np.tile(1000.0 + x[:, None, None], (1, size, 5)),
        nib.affines.from_matvec(np.diag([spacing, spacing, 5]), (origin, origin, 0)),
    )


def test_sequences_are_aligned_in_world_space_and_adc_keeps_its_scale(tmp_path):
    data = LoadScansd(task=TWO)(
        {"t2": ramp(tmp_path / "t2.nii", 1, 0, 40), "adc": ramp(tmp_path / "adc.nii", 2, -50, 60)}
    )
    assert np.allclose(data["image"][0], data["image"][1], atol=0.01)
    t2, adc = Normalised(task=TWO)(data)["image"]
    assert abs(t2.mean()) < 1e-3 and abs(t2.std() - 1) < 1e-3
    assert np.allclose(adc, (data["image"][1] - 1000) / 500)


def test_sequences_that_barely_overlap_are_refused(tmp_path):
    with pytest.raises(CsamError, match=r"adc\.nii: found only .* overlap"):
        LoadScansd(task=TWO)({"t2": ramp(tmp_path / "t2.nii", 1, 0, 60), "adc": ramp(tmp_path / "adc.nii", 1, 50, 60)})


@pytest.mark.parametrize("factor", [1e-6, 1e-3, 0.12, 10])
def test_adc_in_other_units_is_refused(factor, tmp_path):
    with pytest.raises(CsamError, match="1e-6 mm2/s"):
        LoadScansd(task=TWO)(
            {"t2": save(tmp_path / "t2.nii", noise()), "adc": save(tmp_path / "adc.nii", noise() * factor)}
        )


def test_one_4d_file_gives_the_channels_but_frames_are_never_channels(tmp_path):
    path = save(tmp_path / "both.nii", np.stack([noise(0), noise(1)], 3))
    assert np.array_equal(LoadScansd(task=TWO)({"image": path})["image"][1], noise(1))
    with pytest.raises(CsamError, match="2 volumes"):
        LoadScansd(task=Task("t", {"image": "t2"}, {"x": 1}))({"image": path})


def test_a_spacing_far_from_the_trained_one_is_refused(tmp_path):
    task = Task("t", {"image": "t2"}, {"x": 1}, trained_on={"pixel_mm": [0.3, 0.4], "slice_mm": [3, 4]})
    with pytest.raises(CsamError, match=r"1 mm between pixels.*--spacing_tolerance"):
        LoadScansd(task=task)({"image": save(tmp_path / "a.nii", noise())})


def test_any_axis_of_nearly_cubic_voxels_may_be_the_slice_axis(tmp_path):
    task = Task("t", {"image": "mr"}, {"x": 1}, trained_on={"pixel_mm": [0.7, 1], "slice_mm": [1.8, 2]})
    data = LoadScansd(task=task)({"image": save(tmp_path / "a.nii", noise(), np.diag([1, 1, 0.8, 1]))})
    assert data["facts"].spacing == pytest.approx([1, 1, 0.8])


def warnings_for(image, folder, kind="mr"):
    return LoadScansd(task=Task("t", {"image": kind}, {"x": 1}))({"image": save(folder / "a.nii", image)})[
        "facts"
    ].warnings


def smooth():
    return ndimage.gaussian_filter(noise(shape=(32, 32, 9)), (2, 2, 9))


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([1, 0.9, 0.7, 0.5, 0.4, 0.3, 0.4, 0.7, 1], []),
        ([0, 0, 1, 1, 1, 1, 1, 1, 0], []),
        ([0, 1, 1, 1, 0, 1, 1, 1, 1], ["slice 4 of 9 is blank"]),
        ([1, 1, 0.3, 0.2, 0.3, 1, 1, 1, 1], ["slices 2, 3, 4 of 9 are dark"]),
        ([0, 0, 0, 0, 0, 0, 1, 1, 0], ["the image is nearly blank: 7 of its 9 slices are empty"]),
    ],
)
def test_dark_slices_are_reported_but_not_padding_or_falloff(gains, expected, tmp_path):
    assert warnings_for(smooth() * gains, tmp_path) == expected


@pytest.mark.parametrize(
    "image", [noise(), np.rint(smooth() / 40), np.pad(smooth()[:4, :4], [(14, 14), (14, 14), (0, 0)])]
)
def test_a_nearly_blank_image_is_reported(image, tmp_path):
    assert "nearly blank" in warnings_for(image, tmp_path)[0]


def head():
    radius = np.hypot(*np.ogrid[-20:20, -20:20])[..., None].repeat(6, 2)
    return np.select([radius < 13, radius < 16], [35, 1000], -1000) + noise(shape=radius.shape) / 100 - 10


def test_a_head_is_a_ct_but_not_an_abdomen(tmp_path):
    assert warnings_for(head(), tmp_path, "ct") == warnings_for(head() / 1000, tmp_path, "calibrated") == []
    with pytest.raises(CsamError, match="Hounsfield"):
        LoadScansd(task=AppendicitisTask("t", {"image": "ct"}))({"image": save(tmp_path / "a.nii", head())})


@pytest.mark.parametrize(
    "image", [head() + 1024, head() / 1000, head().clip(-160, 240), np.pad(head() + 1024, 3, constant_values=-2000)]
)
def test_a_ct_in_other_units_is_refused(image, tmp_path):
    with pytest.raises(CsamError, match="Hounsfield"):
        warnings_for(image, tmp_path, "ct")


def test_a_missing_mask_input_is_made_and_given_back(tmp_path):
    task = CancerTask("t", {"t2": "t2", "zones": "zones"}, {"lesion": 1})
    inputs, zones = {"t2": save(tmp_path / "t2.nii", noise())}, (noise() > 1000).astype(np.uint8)
    data = LoadScansd(task=task, zone_maker=lambda t2: Scan(zones, t2.grid, "zones"))(inputs)
    assert np.array_equal(data["made"]["zones"].array, zones) and np.array_equal(data["image"][1], zones)
    with pytest.raises(CsamError, match=r"no zones.*--zonal_bundle"):
        LoadScansd(task=task)(inputs)
    with pytest.raises(CsamError, match="an empty mask"):
        LoadScansd(task=task)({**inputs, "zones": save(tmp_path / "zones.nii", 0 * zones)})


def test_a_hearts_view_is_short_axis_at_any_angle(tmp_path):
    image = {"image": save(tmp_path / "a.nii", noise(), np.diag([8, 1, 1, 1]))}
    views = [LoadScansd(task=kind("t", {"image": "cine"}, {"x": 1}))(image)["facts"].view for kind in (Task, HeartTask)]
    assert views == ["sagittal", "short-axis"]


def test_a_task_needs_a_label():
    with pytest.raises(CsamError, match="no labels"):
        Task("t", {"image": "ct"})
