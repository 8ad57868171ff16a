import math

import numpy as np
import picai_eval
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial
from sklearn.metrics import roc_auc_score

from csam_monai.metrics import overlap, uncertainty
from csam_monai.metrics.roc import auc_with_interval
from csam_monai.tasks.prostate import detection
from tests.support import voxels


@given(st.integers(0, 1000))
def test_overlap_metrics_are_scipys(seed):
    a, b = (ndimage.gaussian_filter(np.random.default_rng([seed, n]).normal(size=(14, 12, 5)), 1.5) > 0 for n in (0, 1))
    spacing = (0.7, 0.9, 5)
    assert overlap.dice(a, b) == pytest.approx(1 - spatial.distance.dice(a.ravel(), b.ravel()))
    assert overlap.ravd(a, b) == pytest.approx(abs(int(a.sum()) - int(b.sum())) / b.sum())
    distances = spatial.distance.cdist(*(np.argwhere(mask ^ ndimage.binary_erosion(mask)) * spacing for mask in (a, b)))
    assert overlap.hd95(a, b, spacing) == pytest.approx(
        max(np.percentile(distances.min(axis), 95) for axis in (0, 1)), rel=1e-5
    )


def test_empty_masks_are_scored():
    empty, full = np.zeros((3, 4, 1), bool), np.ones((3, 4, 1), bool)
    assert [overlap.dice(*pair) for pair in ((empty, empty), (full, empty), (empty, full))] == [1, 0, 0]
    assert overlap.hd95(empty, full, (1, 1, 12)) == 13 and math.isnan(overlap.ravd(full, empty))


def test_detection_is_picai_evals(real_data):
    random, truths, maps, matches = np.random.default_rng(0), [], [], []
    for path in sorted((real_data / "picai_lesions" / "AI" / "Bosma22a").iterdir()):
        experts = sorted((real_data / "picai_lesions" / "human_expert").glob(f"*/{path.name}"))
        truth, mask = voxels(experts[0]) > 0, voxels(path) > 0
        if truth.shape != mask.shape:
            continue
        mask[:2, :2, 0] |= random.random() < 0.3  # the model-made masks alone have few false positives
        kept = [np.flatnonzero(ndimage.binary_dilation((truth | mask).any(axes))) for axes in ((1, 2), (0, 2), (0, 1))]
        box = np.ix_(*(axis if len(axis) else [0] for axis in kept))  # drops empty planes, for speed
        candidates, count = detection.components(mask[box])
        scores = random.integers(1, 30, count).astype(np.float32) / 32
        matches += detection.match_lesions(candidates, scores, truth[box])
        truths.append(truth[box])
        maps.append(np.append(0, scores)[candidates])
    reference = picai_eval.evaluate(y_det=maps, y_true=truths, num_parallel_calls=1, verbose=0)
    assert len(truths) > 80 and 0 < reference.AP < 1
    np.testing.assert_allclose(sorted(matches), sorted(reference.lesion_results_flat), atol=1e-6)
    is_lesion, scores, _ = np.array(matches).T
    assert detection.average_precision(is_lesion, scores) == pytest.approx(reference.AP)
    false_per_case, sensitivity = detection.froc(is_lesion, scores, len(truths))
    for rate in (0.1, 0.2, 0.5):
        assert sensitivity[false_per_case <= rate].max() == pytest.approx(reference.lesion_TPR_at_FPR(rate))
    area = auc_with_interval(np.array([truth.any() for truth in truths]), np.array([scores.max() for scores in maps]))
    assert area["auc"] == pytest.approx(reference.auroc)


def test_uncertainty_analysis_from_histograms():
    random = np.random.default_rng(0)
    values = random.random(50000) ** 3
    wrong = random.random(50000) < values / 2
    analysis = uncertainty.analyse(np.arange(uncertainty.LEVELS + 1), *uncertainty.histogram(values, wrong))
    assert analysis["auroc"] == pytest.approx(roc_auc_score(wrong, values), abs=1e-3)
    assert analysis["wrong_quartiles"] == pytest.approx(np.percentile(values[wrong], [25, 50, 75]), abs=5e-3)
    assert analysis["r"] > 0.98
