import html
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

from csam_monai.reports import write_model_card, write_report
from csam_monai.reports.figures import roc_points
from csam_monai.reports.view import PLAIN
from csam_monai.studies.comparison_report import _latex
from csam_monai.tasks.appendicitis.report import VIEW as APPENDICITIS
from csam_monai.tasks.heart.agreement import agreement_summary
from csam_monai.tasks.heart.report import VIEW as HEART
from csam_monai.tasks.prostate.report import VIEW as CANCER
from tests.reports.folders import patients_table, write_results
from tests.support import ROOT, shell

PROVENANCE = {
    "variant": "unet + csam",
    "parameters": 1000,
    "fine_tuned": True,
    "epochs": 2,
    "steps": 1200,
    "training_cases": 9,
    "trained_on": {"pixel_mm": [1.0, 1.5], "slice_mm": [5.0, 8.0]},
}
SCORED = {
    "scored": True,
    "cases": 2,
    "patients": 2,
    "seen_in_training": 0,
    "labels": {"a|b": 1},
    "mean_dice": 0.8,
    "metrics": ["dice", "surface_dice"],
    "structures": {"a|b": {"dice": 0.8, "dice_sd": 0.1, "surface_dice": 0.65}},
    "voxel_uncertainty": {},
    "before": {"mean_dice": 0.7},
}
SCORES = {"id": ["a", "b"], "mean_dice": [0.9, 0.7], "dice_a|b": [0.9, 0.7], "review_score": [0.9, 0.1]}


def report(folder, view=PLAIN):
    """The page without its styles and scripts, and its data."""
    page = write_report(folder, view).read_text("utf-8")
    data = json.loads(html.unescape(re.search(r'<div id="data" hidden>(.*?)</div>', page)[1]))
    return re.sub(r"(?s)<(style|script)>.*?</\1>", "", page), data


def card(folder, summary, view=PLAIN, **provenance):
    write_model_card(folder, folder, PROVENANCE | provenance, summary, view)
    return (folder / "docs" / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("view", "columns", "order"),
    [
        (PLAIN, {"review_score": [0.1, 0.9, None], "uncertainty": [0.9, 0.1, 0.5]}, "cba"),
        (PLAIN, {"uncertainty": [0.2, 0.9, 0.5]}, "bca"),
        (PLAIN, {"mean_dice": [0.7, 0.9, 0.5], "review_score": [0.1, 0.9, 0.5]}, "cab"),
        (PLAIN, {}, "abc"),
        (CANCER, {"score": [0.9, 0.2, 0.6], "has_cancer": [1, 1, 0], "mean_dice": [0, 0, 1]}, "bca"),
        (APPENDICITIS, {"p_appendicitis": [0.2, 0.9, 0.5]}, "bca"),
        (APPENDICITIS, {"p_appendicitis": [0.2, 0.9, 0.5], "appendicitis": [1, 1, 0]}, "acb"),
    ],
)
def test_the_worst_case_comes_first(tmp_path, view, columns, order):
    _, data = report(write_results(tmp_path, {"id": list("abc"), **columns}), view)
    assert "".join(case["id"] for case in data["cases"]) == order


def test_the_manifests_columns_are_shown_as_written_and_rank_nothing(tmp_path):
    carried = {"has_cancer": ["yes", "no"], "mean_dice": ["0.10", "0.9"], "code": ["007", "12.5"]}
    cases = {"id": ["a", "b"], "score": [0.1, 0.2], "review_score": [0.1, 0.8], **carried}
    table = report(write_results(tmp_path, cases, summary={"carried_columns": list(carried)}), CANCER)[1]["table"]
    shown = {
        column["name"]: (text, column["is_number"])
        for column, text in zip(table["columns"], table["rows"][1], strict=True)
    }
    assert (shown["id"], shown["code"], shown["has_cancer"]) == (("a", False), ("007", True), ("yes", False))


def test_every_failure_and_warning_is_listed_to_look_at(tmp_path):
    ids = [f"case{number:02}" for number in range(30)]
    cases = pd.DataFrame(
        {"id": ids, "review_score": np.linspace(1, 0, 30), "status": "ok", "warnings": "", "error": ""}
    )
    cases.loc[20, "warnings"] = "a gap"
    cases.loc[21, ["status", "error", "review_score"]] = "failed", "no such series", np.nan
    patients = {"patient": ["case20", "case22"], "id": ["case20", "case22"], "warnings": ["a gap; no weight", "unlike"]}
    page, data = report(write_results(tmp_path, cases, patients=patients), HEART)
    listed = re.findall(r"data-key=.*?<strong>(.*?)</strong>.*?</span> (.*?)</button>", page)
    assert listed[0] == ("case21", "no such series")
    assert listed[-2:] == [("case20", "a gap; no weight"), ("case22", "unlike")] and len(listed) == 7
    assert data["cohort"]["name"] == "patients"


@pytest.mark.parametrize("view", [PLAIN, HEART, CANCER, APPENDICITIS])
def test_a_run_in_which_every_case_failed(tmp_path, view):
    page, _ = report(write_results(tmp_path, {"id": ["a"], "status": "failed", "error": "unreadable"}), view)
    assert "1 failed" in page and "unreadable" in page


def test_the_configured_metrics_and_fine_tuning_are_in_report_and_card(tmp_path):
    page, _ = report(write_results(tmp_path, SCORES, summary=SCORED))
    text = card(tmp_path, SCORED)
    for shown in (page, text):
        assert "surface dice" in shown and "0.650" in shown and "HD95" not in shown
        assert "0.7000 before fine-tuning and is 0.8000 after" in shown
    assert "| a\\|b | 0.800 | 0.650 |" in text and "1,200 steps" in text and "unknown" not in text
    again = card(tmp_path, SCORED, parent_unknown=True)
    assert "what they saw before is unknown" in again and again.count("## These weights") == 1


def test_the_card_gives_the_biases_and_names_nobody(tmp_path):
    patients = patients_table(200, bias=5)
    patients.loc[7, "lv_edv_ml"] += 50
    text = card(tmp_path, SCORED | {"heart_function": agreement_summary(patients)}, HEART)
    assert re.search(r"\| RV ejection fraction, % \| 200 \| \+(4\.9|5\.[01]) \|", text) and "p007" not in text


@pytest.mark.parametrize("thresholds", [None, {"appendicitis": None}])
def test_a_classifier_without_thresholds_says_why(tmp_path, thresholds):
    summary = {"scored": True, "labels": {}, "cases": 2, "patients": 2, "seen_in_training": 0, "auc": 1.0}
    summary |= {"questions": {"appendicitis": {"cases": 2, "auc": 1.0}}, "thresholds": thresholds}
    summary |= {"message": "Too few positives for a threshold.", "before": {"auc": 0.5}}
    cases = {"id": ["a", "b"], "p_appendicitis": [0.1, 0.8], "appendicitis": [0, 1]}
    page, _ = report(write_results(tmp_path, cases, summary=summary), APPENDICITIS)
    assert "ROC curves" in page
    for shown in (page, card(tmp_path, summary, APPENDICITIS)):
        assert "Too few positives" in shown and "AUC was 0.5000 before" in shown and "were fixed" not in shown


def test_results_of_0_2_0_get_a_report_without_pictures(tmp_path):
    cases = (
        patients_table(3)[["patient", "lv_edv_ml", "true_lv_edv_ml"]].loc[[0, 0, 1, 1, 2, 2]].assign(id=list("abcdef"))
    )
    write_results(tmp_path, cases)
    (tmp_path / "previews").mkdir()
    np.savez(tmp_path / "previews" / "a.npz", image=np.zeros(3))
    _, data = report(tmp_path, HEART)
    assert not any(case["has_preview"] for case in data["cases"])
    assert pd.read_csv(tmp_path / "agreement.csv")["n"].tolist() == [3]


def test_a_mark_follows_its_result_but_does_not_pass_to_another_mask(tmp_path):
    def key(folder, seconds, script):
        cases, previews = {"id": ["a"], "seconds": seconds}, {"a": {"preview.js": script}}
        return report(write_results(tmp_path / folder, cases, previews))[1]["cases"][0]["key"]

    assert key("first", 1, b"mask") == key("again", 2, b"mask") != key("corrected", 1, b"another mask")


def test_a_report_needs_neither_monai_nor_scikit_learn(tmp_path):
    write_results(tmp_path, {"id": ["a"]})
    code = (
        "import sys; sys.modules.update(monai=None, sklearn=None); from csam_monai.reports import write_report; "
        "from csam_monai.tasks.heart.report import VIEW; write_report(sys.argv[1], VIEW)"
    )
    done = shell([sys.executable, "-c", code, tmp_path], cwd=ROOT)
    assert done.returncode == 0 and (tmp_path / "report.html").is_file(), done.stderr


def test_the_roc_curve_has_a_point_per_threshold():
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, 50), random.integers(0, 8, 50) / 8
    thresholds = [np.inf, *sorted(set(scores), reverse=True)]
    expected = [[np.mean(scores[truth == answer] >= threshold) for threshold in thresholds] for answer in (0, 1)]
    assert np.allclose(roc_points(truth, scores), expected)


def test_latex_keeps_names_as_text():
    lines = _latex(pd.DataFrame({"a_b, %": ["[1]*\\input{x} &\n\n<$"], "c": ["1 ± 2"]})).splitlines()
    assert lines[:4] == [r"\begin{tabular}{lr}", r"\hline", r"a\_b, \% & c \\", r"\hline"]
    assert lines[4] == r"{[}1]{*}\textbackslash input\{x\} \& $<$\$ & 1 $\pm$ 2 \\"
