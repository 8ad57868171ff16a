"""Each kind of data gets the plan that it needs."""

import itertools

import numpy as np
import pytest
import torch

from csam_monai.bundle.runner import build
from csam_monai.data import Case, find_cases
from csam_monai.geometry import Grid
from csam_monai.io import Source
from csam_monai.planning.inputs import plan_kinds
from csam_monai.planning.measuring import measure
from csam_monai.planning.plan import make_plan
from tests.io import dicom_support as dicom
from tests.planning.shapes import ct, drawn, mr, one_organ, pair
from tests.support import save


def steps(config, name):
    return [step for step in config["augmentation"]["transforms"] if step["_target_"].endswith(name)]


def flips(config):
    return [step["spatial_axis"] for step in steps(config, "RandFlipd")]


def training_samples(folder, count):
    """Of the first case, as the planned bundle makes them."""
    ids = ["task", "preprocessing", "augmentation"]
    task, preprocessing, augmentation = build([folder / "own" / "configs" / "train.json"], ids)
    data = preprocessing(find_cases(folder / "data", task, labelled=True)[0].data())
    augmentation.set_random_state(0)
    return data, [augmentation({key: data[key] for key in ("image", "label")}) for _ in range(count)]


def test_measures_of_a_cylinder_in_a_tube():
    mask = drawn((1, (40, 30, 2), (20, 20, 1e3)), (2, (40, 30, 2), (14, 14, 1e3)), shape=(64, 64, 4))
    case = measure(mask[None] * 10.0, mask, Grid(mask.shape, np.diag([0.5, 0.5, 5, 1])))
    tube, cylinder = case.structures[1], case.structures[2]
    assert (tube.thickness, cylinder.thickness) == pytest.approx((3, 7), rel=0.03)
    assert cylinder.ml == pytest.approx(np.pi * 7**2 * 20 / 1000, rel=0.02)
    assert (tube.exposed, cylinder.exposed) == pytest.approx((20 / 34, 0))
    assert [*cylinder.centre, *case.extent, cylinder.depth] == pytest.approx([4, -1, 0, 20, 20, 20, 20])


def test_one_central_organ_is_one_body_and_mirrors(new):
    config = new(one_organ)
    assert config["keep_largest"] is True and config["inferer"]["single_organ"]
    assert flips(config) == [0] and config["inferer"]["mirrors"] == [[0]] and config["mirror"]


def test_two_bodies_with_one_label_are_both_kept(new):
    config = new(pair(1, 1))
    assert config["keep_largest"] is False and not config["inferer"]["single_organ"]
    assert flips(config) == [0]


def test_findings_that_came_singly_are_not_taken_for_an_organ(new):
    config = new(lambda index: drawn((1, (24, 24, 4), [2 + 2 * index] * 3)))
    assert config["keep_largest"] is False


@pytest.mark.parametrize(
    "mask_of",
    [
        pair(),
        lambda _: drawn((1, (36, 24, 4), (5, 7, 3))),
        # Each lies in both halves of the view, from case to case.
        lambda i: drawn(*((v, (x + 24 * (i % 2), 24, 4), (3, 5, 3)) for v, x in ((1, 7), (2, 17)))),
    ],
    ids=["left and right", "one of a pair", "off centre"],
)
def test_sides_are_never_exchanged(new, mask_of):
    config = new(mask_of)
    assert flips(config) == config["inferer"]["mirrors"] == [] and not config["mirror"]
    assert steps(config, "Windowd")[0]["rotate"] <= 20


@pytest.mark.parametrize(("radius", "expected"), [(4, [0, 1, 2]), (8, [])], ids=["unlike", "look-alikes"])
def test_an_arrangement_that_turns_may_be_turned(new, radius, expected):
    def turned(index):
        offset = np.array([10 * np.cos(index), 10 * np.sin(index), 0])
        return drawn((1, (24, 24, 4) + offset, (8, 8, 3)), (2, (24, 24, 4) - offset, (radius, radius, 3)))

    config = new(turned)
    assert flips(config) == expected
    assert steps(config, "Windowd")[0]["rotate"] == (180 if expected else 45)


def test_left_to_right_is_through_the_slices_of_a_sagittal_stack(new):
    config = new(lambda index: one_organ(index).transpose(2, 0, 1), spacing=(6, 2, 2))
    assert flips(config) == [2] and config["inferer"]["mirrors"] == [[2]]


def test_ten_labels(new):
    places = list(itertools.product(range(6, 48, 9), (14, 34)))
    config = new(lambda _: drawn(*((v, (x, y, 4), (3, 5, 3)) for v, (x, y) in enumerate(places, 1))))
    assert list(config["labels"].values()) == config["keep_largest"] == list(range(1, 11))
    assert flips(config) == []


def test_tiny_structures_far_apart_keep_their_pixels_and_are_seen(new, tmp_path):
    shape = (400, 300, 20)
    specks = [(value, (x, 150, z + 0.5), (2, 2, 0.6)) for value, x, z in ((1, 20, 3), (2, 380, 15))]
    config = new(lambda _: drawn(*specks, shape=shape).astype(np.uint8), cases=1, spacing=(0.5, 0.5, 4))
    assert config["spacing"] == [0.5, 0.5] and config["slices_per_step"] == 4
    assert not config["inferer"]["single_organ"] and len(config["features"]) == 5
    _, samples = training_samples(tmp_path, 30)
    assert all(sum(bool((sample["label"] == value).any()) for sample in samples) >= 6 for value in (1, 2))


@pytest.mark.parametrize("labels", [None, {"organ": 1}], ids=["by its values", "by its name"])
def test_ct_keeps_one_scale(new, tmp_path, labels):
    config = new(one_organ, channels={"CT": ct}, labels=labels)
    assert config["inputs"] == {"image": "ct"} and not steps(config, "RandScannerd")
    low, high, centre, span = config["scales"]["image"]
    assert -100 < low < 40 and 170 < high < 300
    data, samples = training_samples(tmp_path, 8)
    assert float(data["image"][data["label"] > 0].mean()) == pytest.approx((140 - centre) / span, abs=0.05)
    assert all(torch.isfinite(sample["image"]).all() for sample in samples)


def test_dicom_says_that_it_is_ct(tmp_path):
    source = Source(dicom.save(tmp_path / "series", dicom.stack(1, 0, Modality="CT")))
    assert plan_kinds({"image": "image"}, [Case("a", "a", {"image": source})], has_frames=False)[0] == {"image": "ct"}


def test_a_real_ct_is_known_by_its_values(real_data):
    case = Case("a", "a", {"image": Source(next((real_data / "ct").glob("*.nii*")))})
    assert plan_kinds({"image": "image"}, [case], has_frames=False)[0] == {"image": "ct"}


def test_ct_among_other_scans_is_refused(new, tmp_path):
    new(one_organ, channels={"CT": ct})
    save(tmp_path / "data/images/smith_0002.nii.gz", mr(one_organ(2), 0).astype(np.float32), np.diag([2.0, 2, 6, 1]))
    with pytest.raises(ValueError, match=r"smith_0002.*Hounsfield"):
        new(name="again")


def test_each_sequence_has_its_own_kind(new):
    channels = {"T2w": mr, "ADC": lambda *a: 2 * mr(*a), "FLAIR": mr, "PET SUV": lambda *a: mr(*a) / 100}
    config = new(one_organ, channels=channels, labels={"organ": 1})
    assert config["inputs"] == {"t2w": "t2", "adc": "adc", "flair": "mr", "pet_suv": "calibrated"}
    assert list(config["scales"]) == ["adc", "pet_suv"] and steps(config, "RandScannerd")


def test_a_signed_image_is_not_ct_and_the_user_may_say_what_it_is(new):
    assert new(one_organ, channels={"": lambda _, noise: 900 * noise})["inputs"] == {"image": "mr"}
    assert list(new(None, "--inputs", '{"image": "calibrated"}', name="map")["scales"]) == ["image"]


def test_a_cine_counts_its_labelled_frames(new, tmp_path, capsys):
    config = new(lambda index: np.stack([one_organ(index), 0 * one_organ(0), one_organ(index + 1)], axis=3), cases=3)
    assert config["inputs"] == {"image": "cine"}
    assert "For 6 cases" in capsys.readouterr().out


def test_isotropic_volumes_get_fewer_slices(new):
    config = new(lambda _: drawn((1, (24, 24, 64), (14, 12, 40)), shape=(48, 48, 128)), cases=2, spacing=(1, 1, 1))
    assert (config["spacing"], config["num_slices"]) == ([1, 1, 2], 64)


def test_neighbours_are_mixed_only_where_a_step_has_them_all(new):
    config = new(lambda _: drawn((1, (64, 64, 20), (50, 50, 15)), shape=(128, 128, 40)), cases=1, spacing=(1, 1, 3))
    assert config["slices_per_step"] == 9 and "slice_shift" not in config["network_options"]["unet"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chaos_abdomen", (2.5, [128, 128], 9, [], 15, [1, 2, 3, 4], False, 3200)),
        ("prostate_zones", (0.89, [112, 112], None, [0], 20, True, True, 3200)),
        ("acdc", (1.5, [112, 112], None, [0, 1, 2], 180, True, False, 5120)),
    ],
)
def test_real_data_gets_the_plans_that_were_measured(real_data, name, expected):
    plan = make_plan(name, real_data / name)
    sizes = plan.window.pixel_mm, plan.window.shape, plan.slices.per_step
    rest = plan.pose.flips, plan.pose.rotate, plan.bodies.keep_largest, plan.slices.neighbours, plan.effort.steps
    assert (*sizes, *rest) == expected
