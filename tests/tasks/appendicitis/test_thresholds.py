import numpy as np
import pandas as pd
import pytest

from csam_monai.bundle.runner import build
from csam_monai.data import Case
from tests.support import APPENDICITIS, TOY, config


@pytest.fixture
def analysis():
    return build([config(APPENDICITIS, "train")], ["analysis"], **TOY[APPENDICITIS])[0]


def called(analysis, signal):
    random, truth = np.random.default_rng(1), np.arange(40) % 2
    complicated = truth * (np.arange(40) % 4 == 3)
    scores = {"p_appendicitis": signal * truth, "p_complicated": signal * complicated}
    cases = pd.DataFrame({name: (shift + random.random(40)) / 2 for name, shift in scores.items()})
    tables = {"cases": cases.assign(appendicitis=truth, complicated=complicated, warnings="")}
    analysis.calibrate(tables)
    analysis.finish(tables)
    return tables["cases"]


def test_thresholds_reach_their_sensitivity_and_are_shown(analysis):
    cases = called(analysis, signal=0.7)
    assert (cases.query("appendicitis == 1")["class"] != "normal").mean() >= 0.9
    assert (cases.query("complicated == 1")["class"] == "complicated").mean() >= 0.8
    assert list(cases["class"] == "normal") == list(cases["p_appendicitis"] < cases["threshold_appendicitis"])


def test_a_model_no_better_than_chance_calls_no_class(analysis):
    cases = called(analysis, signal=0)
    assert set(cases["class"]) == {""} and cases["warnings"].str.contains("chance").all()


def test_a_normal_scan_trains_the_second_head_and_an_untyped_positive_does_not(analysis):
    normal, positive = (analysis.target(Case("a", "a", {}, answers={"appendicitis": n}), {}) for n in (0, 1))
    assert normal.tolist() == [0, 0] and positive[0] == 1 and positive[1].isnan()
