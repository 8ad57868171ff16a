"""Cross-validation, comparison and the papers' experiments."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from csam_monai import Model
from csam_monai.cli.compare import compare
from csam_monai.cli.crossval import crossval
from csam_monai.cli.experiment import experiment
from csam_monai.errors import CsamError
from csam_monai.studies.experiment import shipped_experiments
from tests.support import APPENDICITIS, HEART, TOY, ZONAL, dice, evaluate, first_scan, summary, table, train

TINY_RIVALS = {
    "network_options#satr": {"grid": 4, "width": 24},
    "network_options#unetr": {"hidden_size": 24, "mlp_dim": 24, "feature_size": 4},
    "network_options#vtunet": {"width": 16},
}


def test_crossval_continues_pools_and_ensembles(phantoms, tmp_path):
    data, out, options = phantoms(ZONAL, 6, 1), tmp_path / "cv", TOY[ZONAL] | {"epochs": 2}
    first = train(ZONAL, data, out / "fold_0", **options) / "models" / "model.pt"
    written = first.stat().st_mtime_ns
    crossval(ZONAL, data, out, **options)
    assert first.stat().st_mtime_ns == written and not (out / "cache").exists()
    pooled = table(out / "cases.csv")
    assert pooled.index.is_unique and len(pooled) == 6 and set(pooled["fold"]) == set(range(5))
    assert summary(out)["mean_dice"] == pytest.approx(pooled["mean_dice"].mean()) and (out / "report.html").is_file()

    alone, together = (Model(out / "fold_0", ensemble=ensemble)(first_scan(data)) for ensemble in (None, out))
    assert not np.array_equal(alone.uncertainty.dataobj, together.uncertainty.dataobj)
    twice = Model(out / "fold_0", ensemble=[out / "fold_0"] * 2)(first_scan(data))
    assert dice(np.asarray(twice.mask.dataobj), np.asarray(alone.mask.dataobj)) > 0.999
    assert evaluate(out / "fold_0" / ZONAL, data, tmp_path / "seen", ensemble=out)["seen_in_training"] == 6


def test_compare_gives_scipys_statistics_and_keeps_names_as_text(trained, phantoms, tmp_path):
    data = phantoms(HEART, 6, 1)
    evaluate(trained(HEART), data, tmp_path / "a")
    evaluate(trained(HEART), data, tmp_path / "b", mirror=False)
    compare(tmp_path / "a", tmp_path / "b", output_dir=tmp_path / "out", names=["=a_1&", "<script>b"])
    a, b = (table(tmp_path / run / "cases.csv") for run in "ab")
    row = pd.read_csv(tmp_path / "out" / "tests.csv").set_index("metric").loc["mean_dice"]
    assert row["p"] == pytest.approx(
        stats.wilcoxon((b["mean_dice"] - a["mean_dice"]).groupby(a["patient"]).mean()).pvalue
    )
    assert row["p_mann_whitney"] == pytest.approx(stats.mannwhitneyu(b["mean_dice"], a["mean_dice"]).pvalue)
    text = {ending: (tmp_path / "out" / f"comparison.{ending}").read_text() for ending in ("csv", "md", "tex", "html")}
    assert "'=a_1&" in text["csv"] and r"a\_1\&" in text["tex"]
    assert "<script>b" not in text["html"] and "<script>b" not in text["md"].replace("\\<", "")
    with pytest.raises(CsamError, match="different cases"):
        compare(tmp_path / "a", trained(HEART).parent, output_dir=tmp_path / "refused")


def test_a_report_shows_identifiers_as_text_and_needs_no_network(trained, phantoms, tmp_path):
    scan, name = first_scan(phantoms(HEART, 6, 1)), "=1+<img src=x onerror=alert(1)>"
    row = {"id": name, "image": shutil.copy(scan, tmp_path), "label": str(scan).replace(".nii", "_gt.nii")}
    pd.DataFrame([row]).to_csv(tmp_path / "m.csv", index=False)
    evaluate(trained(HEART), tmp_path / "m.csv", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page and 'src="http' not in page
    assert table(tmp_path / "out" / "cases.csv").index[0] == f"'{name}"


@pytest.mark.parametrize("file", shipped_experiments())
def test_each_experiment_at_toy_size(file, phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # rendering a toy run's plots costs more than the run
    name, variants = file.split("/")[0], json.loads(shipped_experiments()[file].read_text())["variants"]
    if name == APPENDICITIS:
        data, options = phantoms(name, 12, 1), {"size": 64, "num_slices": 32}
    else:
        data, options = phantoms(name, 3, 2), {"features": [4, 8], "mirror": False, "window": [32, 32], "fold": 0}
        options["spacing"] = [2.5 * mm for mm in TOY[name]["spacing"]]
        options |= TINY_RIVALS
    experiment(file, data, tmp_path, **TOY[name] | options)
    assert list(pd.read_csv(tmp_path / "comparison" / "comparison.csv")["method"]) == list(variants)
