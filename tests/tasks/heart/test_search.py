"""Real hearts, far from the centre of the view."""

import numpy as np
import pytest

from csam_monai import Model
from csam_monai.io import read_scan
from tests.support import dice, voxels


@pytest.mark.parametrize("name", ["patient039_frame01", "patient042_frame16"])  # both hold look-alikes
def test_the_heart_is_found_wherever_padding_moves_it(name, real_data):
    path = real_data / "acdc" / "training" / name.partition("_")[0] / f"{name}.nii.gz"
    scan, truth = read_scan(path), voxels(path.with_name(f"{name}_gt.nii.gz"))
    model = Model("heart")
    for rows, columns in [((0, 0), (0, 0)), ((70, 0), (0, 0)), ((0, 150), (150, 0)), ((0, 0), (0, 180))]:
        padding = [rows, columns, (0, 0)]
        mask = np.asarray(model(np.pad(scan.array, padding), spacing=scan.grid.spacing).mask.dataobj)
        assert dice(mask, np.pad(truth, padding)) > 0.85
