import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from csam_monai import Model
from csam_monai.errors import CsamError
from tests.support import APPENDICITIS, evaluate, first_scan, infer, summary, table, train


def rewritten(data, folder, change):
    manifest = shutil.copytree(data, folder / "data") / "manifest.csv"
    change(table(manifest)).to_csv(manifest)
    return manifest


def test_evaluation_uses_the_thresholds_of_validation(trained, phantoms, tmp_path):
    bundle = trained(APPENDICITIS)
    stored = json.loads((bundle / "models" / "thresholds.json").read_text())
    scores = evaluate(bundle, phantoms(APPENDICITIS, 12, 1), tmp_path)
    cases = table(tmp_path / "cases.csv")
    assert scores["thresholds"]["appendicitis"] == stored["appendicitis"]
    assert scores["auc"] == pytest.approx(roc_auc_score(cases["appendicitis"], cases["p_appendicitis"]))
    normal = cases["p_appendicitis"] < (stored["appendicitis"] or 0)  # a model at chance has no threshold
    assert list(cases["class"] == "normal") == list(normal)
    for page in (tmp_path / "report.html", bundle / "docs" / "README.md"):
        assert "research, not diagnosis" in page.read_text()


def test_key_slices_are_indices_into_the_scan_as_stored(trained, phantoms, tmp_path):
    image = nib.load(first_scan(phantoms(APPENDICITIS, 12, 1)))
    (tmp_path / "in").mkdir()
    nib.save(image, tmp_path / "in" / "a.nii")
    nib.save(image.as_reoriented([[1, -1], [2, 1], [0, -1]]), tmp_path / "in" / "b.nii")
    a, b = (row for _, row in infer(trained(APPENDICITIS), tmp_path / "in", tmp_path / "out").iterrows())
    assert a["p_appendicitis"] == pytest.approx(b["p_appendicitis"], abs=1e-4) and (
        a["slice_axis"],
        b["slice_axis"],
    ) == (2, 0)
    assert [int(k) for k in a["key_slices"].split()] == [image.shape[2] - 1 - int(k) for k in b["key_slices"].split()]


def test_one_class_gives_a_message_and_no_auc(trained, phantoms, tmp_path):
    manifest = rewritten(phantoms(APPENDICITIS, 12, 1), tmp_path, lambda rows: rows[rows["appendicitis"] == 0])
    scores = evaluate(trained(APPENDICITIS), manifest, tmp_path / "out")
    assert scores["auc"] is None and "needs both classes" in scores["questions"]["appendicitis"]["message"]


def test_training_without_slice_labels_or_types(phantoms, tmp_path, capfd):
    manifest = rewritten(phantoms(APPENDICITIS, 12, 1), tmp_path, lambda rows: rows[["image", "appendicitis"]])
    bundle = train(APPENDICITIS, manifest, tmp_path / "run")
    assert "training without the 2D module" in "".join(capfd.readouterr())
    values = Model(bundle)(first_scan(manifest.parent)).values
    assert np.isnan(values["p_complicated"]) and values["class"] not in ("simple", "complicated")


def test_another_site_is_tested_and_its_slices_are_never_trained_on(phantoms, tmp_path):
    data = phantoms(APPENDICITIS)
    bundle = train(APPENDICITIS, data, tmp_path / "run", test_site="south", auxiliary_dir=data)
    scores = evaluate(bundle, data, tmp_path / "test", fold="test")
    assert set(table(tmp_path / "test" / "cases.csv")["site"]) == {"south"} and scores["cases"] == 8
    assert scores["seen_in_training"] == summary(tmp_path / "run")["seen_in_training"] == 0


def test_a_real_ct_runs_offline_and_other_units_are_refused(trained, real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model, image = Model(trained(APPENDICITIS)), nib.load(next((real_data / "ct").glob("*.nii.gz")))
    assert 0 < model(image.get_filename()).values["p_appendicitis"] < 1
    nib.save(nib.Nifti1Image(image.get_fdata() + 1024, image.affine), tmp_path / "raw.nii")
    with pytest.raises(CsamError, match="Hounsfield"):
        model(tmp_path / "raw.nii")
