"""What the masks hold, and what the bundle calls it."""

import numpy as np
import pytest

from csam_monai.errors import CsamError
from csam_monai.planning.labels import Held, plan_labels
from tests.planning.shapes import drawn, mr, one_organ, pair
from tests.support import save

UNNAMED = [Held({10: "", 20: "", 30: ""})]


def test_any_values_become_labels_from_one(new):
    config = new(
        lambda _: drawn((-3, (10, 10, 4), (4, 4, 2)), (63, (24, 24, 4), (8, 8, 3)), (70000, (40, 9, 4), [3] * 3))
    )
    assert config["labels"] == {"label_minus_3": 1, "label_63": 2, "label_70000": 3}
    assert config["label_values"] == {"-3": 1, "63": 2, "70000": 3}


def test_names_become_columns_and_ignore_is_no_structure(new):
    values = {"Left Kidney": 1, "$cyst|(ER+)": 2, "$cyst|(ER-)": 3, "never drawn": 4, "ignore": 5}
    config = new(lambda _: drawn(*((v, (8 * v, 24, 4), (3, 6, 3)) for v in (1, 2, 3, 5))), labels=values)
    assert config["labels"] == {"left_kidney": 1, "cyst_er": 2, "cyst_er_3": 3}
    assert config["label_values"] == {"1": 1, "2": 2, "3": 3, "5": "ignore"}


def test_files_of_one_structure_go_by_name_where_one_is_missing(new, tmp_path):
    for index in range(6):
        mask, case = pair()(index), tmp_path / "data" / f"case{index}"
        save(case / "image.nii.gz", mr(mask, np.random.default_rng(index).normal(size=mask.shape)))
        for value, name in enumerate(["kidney", "spleen"], 1):
            if (index, name) != (0, "kidney"):
                save(case / "segmentations" / f"{name}.nii.gz", (mask == value).astype(np.uint8))
    config = new()
    assert (config["labels"], config["label_values"]) == ({"kidney": 1, "spleen": 2}, None)
    assert new(None, "--labels", "spleen,kidney", name="reordered")["labels"] == {"spleen": 1, "kidney": 2}
    with pytest.raises(CsamError, match="renames spleen"):
        new(None, "--labels", '{"kidney": ["kidney", "spleen"]}', name="joined")


def test_a_value_that_has_two_names_goes_by_name():
    assert plan_labels([Held({1: "liver"}), Held({1: "spleen", 2: "liver"})]).labels == {"liver": 1, "spleen": 2}


def test_white_and_one_may_be_the_same_structure(new):
    with pytest.raises(CsamError, match=r'"NAME": \[1, 255\]'):
        new(lambda index: one_organ(index) * (255 if index % 2 else 1))
    assert new(None, "--labels", '{"gland": [1, 255]}')["label_values"] == {"1": 1, "255": 1}


def test_the_user_names_joins_and_drops_values():
    assert plan_labels(UNNAMED, ("a", "B c", "d")).labels == {"a": 1, "b_c": 2, "d": 3}
    assert plan_labels(UNNAMED, {"a": [30, 10], "background": 20}).label_values == {30: 1, 10: 1, 20: 0}
    assert plan_labels([Held({1: "liver"})], {"organ": "Liver"}).label_values == {"liver": 1}


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ("a,b", "one name for each of 10, 20, 30"),
        ({"a": 10, "b": 20}, "hold 30, which --labels leaves out"),
        ({"a": [10, 20, 30], "b": 10}, "10 twice"),
        ({"a": [10, 20, 30], "b": 40}, "No mask holds b"),
        ({"a": [10, 20, 30], "b": 0}, "0 is the background"),
        (True, "give names"),
    ],
)
def test_wrong_labels_are_refused(stated, message):
    with pytest.raises(CsamError, match=message):
        plan_labels(UNNAMED, stated)


@pytest.mark.parametrize(("values", "message"), [(0, "masks are empty"), (300, "300 values; the limit")])
def test_masks_that_cannot_be_learnt_are_refused(values, message):
    with pytest.raises(CsamError, match=message):
        plan_labels([Held(dict.fromkeys(range(1, values + 1), ""))])
