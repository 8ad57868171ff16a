import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import recall_score, roc_auc_score

from csam_monai.metrics import paired, roc


def sample(seed, size=40):
    random = np.random.default_rng(seed)
    truth = np.arange(size) % 3 == 0
    return truth.astype(int), *(
        np.round(stats.norm.cdf(truth * shift + random.normal(size=size)), 1) for shift in (1.5, 0.5)
    )


@given(st.integers(0, 1000))
def test_auc_and_delong_are_their_definitions(seed):
    truth, first, second = sample(seed)
    assert roc.auc_with_interval(truth, first)["auc"] == pytest.approx(roc_auc_score(truth, first))
    a, b = ((np.sign(s[truth == 1, None] - s[truth == 0]) + 1) / 2 for s in (first, second))
    covariance = sum(np.cov(a.mean(axis), b.mean(axis)) / a.shape[1 - axis] for axis in (0, 1))
    z = (a.mean() - b.mean()) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert roc.delong_test(truth, first, second)[3] == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert roc.auc_with_interval(truth, first)["auc_interval"][0] == pytest.approx(
        a.mean() - 1.959964 * covariance[0, 0] ** 0.5
    )


def test_the_bootstrap_is_not_fooled_by_repeated_patients():
    truth, first, second = sample(0, 90)
    repeated = (np.repeat(values, 3) for values in (truth, first, second, np.arange(90)))
    assert roc.paired_auc_bootstrap(*repeated, draws=400)[:3] == pytest.approx(
        roc.delong_test(truth, first, second)[:3], abs=0.03
    )


def test_no_auc_from_one_class_or_from_nan():
    assert "all 3 cases are positive" in roc.auc_with_interval(np.ones(3), np.arange(3.0))["message"]
    with pytest.raises(ValueError, match="finite"):
        roc.auc_with_interval(np.array([0, 1]), np.full(2, np.nan))


@given(st.integers(0, 1000), st.sampled_from([0.8, 0.9, 1.0]))
def test_the_threshold_is_the_most_specific_with_that_sensitivity(seed, sensitivity):
    truth, scores, _ = sample(seed)
    called = scores >= roc.threshold_for(truth, scores, sensitivity)
    assert roc.operating_point(truth, called)["sensitivity"] == recall_score(truth, called) >= sensitivity
    assert recall_score(truth, scores > scores[called].min()) < sensitivity


def test_holm_and_the_interval():
    np.testing.assert_allclose(paired.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5])), [0.09, np.nan, 0.04, 0.09, 0.5])
    values = np.random.default_rng(0).normal(size=9)
    assert paired.mean_interval(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
