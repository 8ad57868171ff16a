import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from csam_monai.data import Task
from csam_monai.transforms import Normalised, RandDegradedd, RandWindowd
from csam_monai.transforms.spikes import without_spikes


def disc():
    rows, columns = np.indices((64, 64))
    label = np.repeat((np.hypot(rows - 30, columns - 36) < 8)[None, :, :, None], 5, 3)
    image = 100 * label + np.random.default_rng(0).uniform(20, 40, label.shape)
    return {"image": torch.tensor(image, dtype=torch.float32), "label": torch.tensor(label, dtype=torch.uint8)}


def test_a_scan_strewn_with_spikes_is_normalised_like_the_clean_one():
    clean = disc()["image"]
    spiked = torch.where(torch.from_numpy(np.random.default_rng(1).random(clean.shape) < 0.01), 2000, clean)
    normalise = Normalised(task=Task(name="discs", inputs={"image": "mr"}, labels={"disc": 1}))
    expected, found = (normalise({"image": MetaTensor(image)})["image"] for image in (clean, spiked))
    assert (found - expected).abs().mean() < 0.02


def test_vessels_and_a_few_bright_dots_are_no_spikes():
    dots, vessels = disc()["image"][0].numpy(), disc()["image"][0].numpy()
    dots[5, 5:20:5, 2] = vessels[3, :30] = vessels[:40, 2:6, 1] = 2000
    assert without_spikes(dots) is dots and without_spikes(vessels) is vessels


@pytest.mark.parametrize("seed", range(12))
def test_a_degraded_scan_keeps_its_whole_organ_under_its_label(seed):
    data = disc()
    result = RandDegradedd(prob=0.6).set_random_state(seed)(data)
    image, label = result["image"], result["label"]
    assert image.shape == label.shape and label.sum() == data["label"].sum()
    assert image[label > 0].mean() > image[label == 0].mean() + image[label == 0].std()


def test_slices_added_beyond_the_organ_do_not_show_it():
    data = disc()
    image, label = RandDegradedd().set_random_state(0)._lengthened(data["image"], data["label"])
    added = ~label[0].any(0).any(0).bool()
    assert added.any() and image[..., added].max() <= 40


def test_rare_sizes_show_the_organ_smaller_now_and_then():
    data, window = disc(), RandWindowd(window=[48, 48], rare_sizes=[0.5, 0.5]).set_random_state(0)
    shares = np.array([float(window(data)["label"].sum() / data["label"].sum()) for _ in range(100)])
    small = shares < 0.9
    assert 5 < small.sum() < 30 and np.allclose(shares[small], 0.25, atol=0.05) and np.allclose(shares[~small], 1)
