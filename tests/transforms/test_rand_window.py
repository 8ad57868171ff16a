import pytest
import torch

from csam_monai.tasks.prostate.task import CancerTask
from csam_monai.transforms import RandContrastd, RandWindowd


@pytest.fixture
def data():
    label = torch.zeros(1, 90, 120, 3, dtype=torch.uint8)
    label[:, 60:80, 10:26], label[:, 66:74, 14:22] = 1, 2
    return {"image": label.float(), "label": label}


def test_without_augmentation_it_is_a_crop_around_the_organ(data):
    window = RandWindowd(window=(32, 24))(data)
    assert torch.equal(window["label"], data["label"][:, 54:86, 6:30])
    torch.testing.assert_close(window["image"], data["image"][:, 54:86, 6:30], atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_image_and_label_move_together(data, seed):
    moves = {"rotate": 180, "scale": 1.3, "stretch": 1.2, "shift": 0.1, "warp": 0.02}
    window = RandWindowd(window=(48, 48), **moves).set_random_state(seed)(data)
    assert (window["image"].round() == window["label"]).float().mean() > 0.995
    assert 0.5 < (window["label"] > 0).sum() / (data["label"] > 0).sum() < 2


def test_half_of_the_windows_are_bent_by_the_share_asked_along_each_axis():
    places = torch.stack(torch.meshgrid(torch.arange(120.0), torch.arange(300.0), indexing="ij"))[..., None]
    data = {"image": places, "label": torch.zeros(1, 120, 300, 1, dtype=torch.uint8)}
    straight = RandWindowd(window=(40, 80), centre="view")(data)["image"]
    bend = RandWindowd(window=(40, 80), centre="view", warp=0.05).set_random_state(0)
    moves = torch.stack([bend(data)["image"] - straight for _ in range(80)])
    moves = moves[:, :, ::39, ::79].flatten(2)  # the corners are knots
    bent = moves.abs().amax((1, 2)) > 0.01
    assert 25 < bent.sum() < 55
    torch.testing.assert_close(moves[bent].std((0, 2)), torch.tensor([2.0, 4.0]), rtol=0.2, atol=0)


def test_contrast_leaves_adc_and_zones_alone():
    image = torch.rand(3, 8, 8, 2)
    varied = RandContrastd(task=CancerTask("t", {"t2": "t2", "adc": "adc", "zones": "zones"}, {"lesion": 1}), prob=1)(
        {"image": image}
    )["image"]
    assert not torch.equal(varied[0], image[0]) and torch.equal(varied[1:], image[1:])
