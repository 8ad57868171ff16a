import nibabel as nib
import numpy as np
import pytest

from csam_monai import Model
from csam_monai.evaluation.checks import Check
from tests.support import dice, voxels
from tests.tasks.heart.hearts import analysis, beat, case, heart, scanned, source, tables_of, values_of


def without(value, where):
    mask = heart()
    mask[where][mask[where] == value] = 0
    return mask


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        (without(2, np.s_[58:]), "does not close"),
        (without(1, np.s_[:, :, 3]), "skips a slice"),
        (without(1, np.s_[:, :50, 1:5]), "narrows and widens"),
        (without(1, np.s_[:, 40:44]), "falls into pieces"),
        (heart()[:, ::2], "not round"),
        (heart()[::2, ::2], "adult's size"),
        (without(1, np.s_[:, :55]), "very small"),
        (heart()[30:], "cuts the heart"),
    ],
)
def test_each_fault_of_anatomy_is_named(mask, reason):
    values = values_of(scanned(mask), mask=mask)
    assert reason in values["warnings"] and values["review_score"] > 1


def test_physics_judges_the_phases_together():
    systole = heart(1)
    systole[(heart(0) > 0) & (systole == 0)] = 2
    systole[heart(0) == 1] = 1
    systole[:, :, 0][systole[:, :, 0] == 1] = 2
    tables = tables_of([case("ed", heart(0), phase="ED"), case("es", systole, phase="ES")])
    for warnings in (tables["patients"]["warnings"][0], *tables["cases"]["warnings"]):
        assert "mass differs" in warnings and "stroke volumes differ" in warnings


def test_a_rough_curve_is_flagged():
    cine = beat(16)
    cine[..., 4] = heart(0.9)
    assert values_of(scanned(cine), mask=cine)["warnings"] == "the volume curve is not smooth"


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_a_limit_passes_usual_cases_and_ignores_odd_ones(count):
    random, check = np.random.default_rng(0), Check(1.0, "", of_model=True)
    limits = np.array([check.limit_from(random.lognormal(-2, 0.2, count)) for _ in range(200)])
    assert (random.lognormal(-2, 0.2, 200) > limits).mean() < 0.05 and np.median(limits) < 3 * np.exp(-2)
    assert check.limit_from(np.array([0.1, 0.11, 0.12, 0.13, 50])) < 0.3


def test_validation_cases_set_the_limits_and_are_judged_by_them():
    small = [heart(squeeze)[::2, ::2] for squeeze in (0, 0.5, 1)]
    cases = [case(f"case{n}", mask, f"p{n}", label=source(mask)) for n, mask in enumerate(small)]
    model = analysis()
    assert tables_of(cases, model)["cases"]["warnings"].str.contains("adult's size").all()
    calibrated = tables_of(cases, model, calibrating=True)["cases"]
    assert (calibrated["warnings"] == "").all() and (calibrated["review_score"] < 1).all()
    assert {"odd_size_limit", "entropy_limit"} <= set(model.thresholds)


def test_a_second_look_saves_a_small_heart(real_data):
    folder = real_data / "acdc" / "training" / "patient020"
    image, model = nib.load(folder / "patient020_frame01.nii.gz"), Model("heart")
    spacing = np.multiply(image.header.get_zooms(), [0.45, 0.45, 1])
    found = model(image.get_fdata(), spacing)
    assert dice(np.asarray(found.mask.dataobj), voxels(folder / "patient020_frame01_gt.nii.gz")) > 0.9
    assert "adult's size" in found.values["warnings"]
