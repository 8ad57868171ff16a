"""Whatever MONAI's spatial transforms do, a mask returns to where it belongs."""

import numpy as np
import pytest
import torch
from monai import transforms as T
from monai.inferers import SimpleInferer
from scipy.spatial.transform import Rotation

from csam_monai.data import Task
from csam_monai.data.canvas import Canvas, centred_grid
from csam_monai.errors import CsamError
from csam_monai.geometry import Grid
from csam_monai.inference.pipeline import Pipeline
from csam_monai.io import Scan
from csam_monai.io.masks import IGNORED
from csam_monai.transforms import ChooseLabelsd, LoadScansd, RandSlicesd, RandWindowd, Resampled, RestoreGridd
from tests.support import dice

TASK = Task("t", {"image": "mr"}, {"organ": 1})
CANVAS = Canvas(centred_grid((14, 64, 56), (5, 1.2, 1.2)), np.random.default_rng(0))  # sagittal, slices first
ORGAN = CANVAS.inside((5, 9, -6), (20, 16, 11)).astype(np.uint8)
TILT = np.eye(4)
TILT[:3, :3] = Rotation.from_euler("z", 12, degrees=True).as_matrix()
GRID = Grid(ORGAN.shape, TILT @ CANVAS.grid.affine)
SCAN = Scan(ORGAN + 0.05 * CANVAS.texture() + 0.1, GRID, "scan")


class Threshold(torch.nn.Module):
    def forward(self, x):
        return torch.cat([0.6 - x, x - 0.6], 1) * 4


def pipeline(*steps, post=None):
    before = T.Compose([LoadScansd(task=TASK), *steps])
    after = T.Compose(post or [RestoreGridd(), ChooseLabelsd()])
    return Pipeline(TASK, Threshold(), before, SimpleInferer(), after, "cpu", "float32")


def mask_of(pipeline):
    data = pipeline.prepare({"image": SCAN})
    return pipeline.mask(data, pipeline.probabilities(data["image"]))[0]


UNDONE = [
    T.SpatialPadd("image", [90, 90, -1]),
    T.DivisiblePadd("image", 16, method="end"),
    T.CenterSpatialCropd("image", [56, 48, -1]),
    T.CropForegroundd("image", "image", lambda x: x > 0.6, margin=3),
    T.Flipd("image", 0),
    T.Flipd(["image", "label"], 2),
    T.Rotate90d("image"),
    T.Rotated("image", [0, 0, 0.4]),
    T.Spacingd("image", [0.9, 1.6, 4]),
    T.Spacingd(["image", "label"], [1.5, 1.5, -1]),
    T.Resized("image", [48, 40, 14], mode="trilinear"),
    T.Zoomd("image", [1.2, 0.9, 1], mode="trilinear"),
    T.Affined("image", translate_params=[4, -3, 0], scale_params=[1.1, 1, 1]),
    T.Orientationd("image", "LPS", labels=None),
    T.Transposed("image", [0, 2, 1, 3]),
    T.ToTensord("image", track_meta=False),
    T.Lambdad("image", lambda x: x * 1.01),
    T.GaussianSmoothd("image", [0.5, 0.5, 0]),
]


@pytest.mark.parametrize("step", UNDONE, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("first", [True, False])
def test_a_step_is_undone_and_the_label_follows_the_image(step, first):
    ours = Resampled(spacing=[1.4, 1.4])
    steps = pipeline(*([step, ours] if first else [ours, step]))
    assert dice(mask_of(steps), ORGAN) > 0.93
    data = steps.preprocessing({"image": SCAN, "label": Scan(ORGAN, GRID, "mask")})
    assert dice(data["label"].numpy(), (data["image"].numpy() > 0.6).astype(np.uint8)) > 0.88
    assert data["image"].shape[3] < 24, "the acquired slices stay last"


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (T.RandFlipd("image", 1), "random"),
        (T.GridDistortiond("image", 2, [[1, 1.2, 0.8]] * 3), "no inverse"),
        (T.Lambdad("image", lambda x: x.flip(1)), "without recording"),
        (lambda data: {**data, "image": data["image"][:, 20:]}, "without recording"),
        (T.SqueezeDimd("image", 0), "channels"),
        (T.Flipd("imgae"), "cannot work"),
    ],
)
def test_a_step_that_cannot_be_undone_is_refused(step, reason):
    with pytest.raises(CsamError, match=reason):
        mask_of(pipeline(step))


def test_monais_own_postprocessing():
    post = [T.Activationsd("pred", softmax=True), T.AsDiscreted("pred", argmax=True), T.FillHolesd("pred")]
    assert dice(mask_of(pipeline(Resampled(spacing=[1, 1]), T.Flipd("image", 1), post=post)), ORGAN) > 0.95


def test_ignored_voxels_stay_ignored_through_resampling_and_windows():
    data = LoadScansd(task=TASK)({"image": SCAN, "label": Scan(ORGAN, GRID, "mask")})
    data["label"][:, :20] = IGNORED
    data = RandWindowd(window=[48, 48], rotate=20, centre="view")(Resampled(spacing=[1.7, 1.7])(data))
    assert data["label"].unique().tolist() == [0, 1, IGNORED]


def test_one_slice_is_taken_from_each_run():
    volume = torch.arange(36).expand(1, 2, 2, 36)
    data = RandSlicesd(count=9)({"image": volume, "label": volume})
    assert (data["image"][0, 0, 0] // 4).tolist() == list(range(9)) and torch.equal(data["image"], data["label"])
