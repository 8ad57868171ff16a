import nibabel as nib
import numpy as np
import pytest

from csam_monai.data.task import Task
from csam_monai.errors import CsamError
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


def test_adc_in_other_units_is_refused(tmp_path):
    with pytest.raises(CsamError, match="1e-6 mm2/s"):
        LoadScansd(task=TWO)(
            {"t2": save(tmp_path / "t2.nii", noise()), "adc": save(tmp_path / "adc.nii", noise() / 1000)}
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
