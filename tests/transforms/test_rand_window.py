import pytest
import torch

from csam_monai.task import Task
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
    window = RandWindowd(window=(48, 48), rotate=180, scale=1.3, stretch=1.2, shift=0.1).set_random_state(seed)(data)
    assert (window["image"].round() == window["label"]).float().mean() > 0.995
    assert 0.5 < (window["label"] > 0).sum() / (data["label"] > 0).sum() < 2


def test_contrast_leaves_adc_and_zones_alone():
    image = torch.rand(3, 8, 8, 2)
    varied = RandContrastd(task=Task("t", {"t2": "t2", "adc": "adc", "zones": "zones"}), prob=1)({"image": image})[
        "image"
    ]
    assert not torch.equal(varied[0], image[0]) and torch.equal(varied[1:], image[1:])
