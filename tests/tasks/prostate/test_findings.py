import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from csam_monai.data.canvas import Canvas, centred_grid
from csam_monai.geometry import Grid
from csam_monai.tasks.prostate.findings import Gland, longest_diameter
from tests.support import CANCER, infer, save, table
from tests.test_geometry import ORDERS

CANVAS = Canvas(centred_grid((60, 56, 16), (1, 1, 3)), np.random.default_rng(0))
ZONES = CANVAS.inside((0, 0, 0), (25, 20, 20)).astype(np.uint8) + CANVAS.inside((0, 5, 0), (16, 13, 16))


@pytest.mark.parametrize(
    ("centre", "expected"),
    [
        ((12, -12, 0), ("peripheral", "right", "mid")),
        ((-7, 6, 10), ("transition", "left", "base")),
        ((0, 4, -10), ("transition", "both", "apex")),
        ((27, 22, 0), ("outside", "right", "mid")),
    ],
)
def test_zone_side_and_level_are_the_patients_in_every_storage_order(centre, expected):
    both = nib.Nifti1Image(ZONES + 10 * CANVAS.inside(centre, 3.5).astype(np.uint8), CANVAS.grid.affine)
    for order in ORDERS:
        stored = both.as_reoriented(order)
        array = np.asarray(stored.dataobj)
        gland, voxels = Gland.of(array % 10, Grid(array.shape, stored.affine)), np.argwhere(array >= 10)
        assert (gland.zone(voxels), gland.side(voxels), gland.level(voxels)) == expected


@pytest.mark.parametrize("radii", [(0.8, 0.8, 1), (9, 4, 1), (4, 5, 12)])
def test_the_longest_diameter_is_that_of_all_pairs(radii):
    voxels = np.argwhere(CANVAS.inside((0.5, 0.5, 1.5), radii))
    assert longest_diameter(voxels, CANVAS.grid) == pytest.approx(pdist(voxels * (1, 1, 3)).max(initial=0) + 1)


def test_a_drawn_lesion_is_measured_without_weights(tmp_path):
    lesion, affine = CANVAS.inside((12, -12, 0), 5), CANVAS.grid.affine
    adc = np.where(lesion, 650, 1400) + np.random.default_rng(0).normal(0, 30, lesion.shape)
    for name, array in {"t2": adc + ZONES, "adc": adc, "hbv": 2000 - adc, "zones": ZONES}.items():
        save(tmp_path / f"{name}.nii", array, affine)
    save(tmp_path / "drawn" / "a.nii", lesion.astype(np.uint8), affine)
    (tmp_path / "m.csv").write_text("id;t2;adc;hbv;zones;PSA (ng/ml)\na;t2.nii;adc.nii;hbv.nii;zones.nii;7,5\n")
    row = infer(CANCER, tmp_path / "m.csv", tmp_path / "out", masks=tmp_path / "drawn").loc["a"]
    gland_ml = np.count_nonzero(ZONES) * 0.003
    assert (row["gland_volume_ml"], row["psa_density"]) == pytest.approx((gland_ml, 7.5 / gland_ml))
    (found,) = table(tmp_path / "out" / "lesions.csv").itertuples()
    assert (found.zone, found.side, found.level) == ("peripheral", "right", "mid")
    assert found.mean_adc == pytest.approx(adc[lesion].mean()) and pd.notna(found.longest_diameter_mm)
