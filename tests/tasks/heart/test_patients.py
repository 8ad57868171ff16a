import math
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from csam_monai.data import Case
from csam_monai.geometry import Grid
from csam_monai.inference.engine import Finished, tabulate, whole_row
from csam_monai.tasks.heart.measures import judged_function
from csam_monai.tasks.heart.profile import Profile
from tests.support import HEART, evaluate, infer, save
from tests.tasks.heart.hearts import AFFINE, LABELS, analysis, beat, case, heart, ml, scanned, source, tables_of

ED, ES = heart(0), heart(1)


def pair(name, patient="p", **details):
    return [case(f"{name}_{phase}", mask, patient, phase=phase, **details) for phase, mask in (("ES", ES), ("ED", ED))]


def test_a_row_equals_the_textbook():
    body = {"height_cm": 180, "weight_kg": 80, "heart_rate_bpm": 60}
    tables = tables_of(pair("a", body=body, columns={"group": "007", "bsa_m2": "9"}))
    (row,) = tables["patients"].to_dict("records")
    stroke = ml(ED, 3) - ml(ES, 3)
    expected = {
        "lv_edv_ml": ml(ED, 3),
        "lv_sv_ml": stroke,
        "lv_ef_percent": 100 * stroke / ml(ED, 3),
        "rv_esv_ml": ml(ES, 1),
        "bsa_m2": 2.0,
        "myocardial_mass_g_per_m2": 1.05 * ml(ED, 2) / 2,
        "lv_co_l_per_min": 0.06 * stroke,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (row["id"], row["group"], row["manifest_bsa_m2"], row["warnings"]) == ("a_ED", "007", "9", "")
    assert list(tables["cases"]["lv_sv_ml"]) == pytest.approx([stroke, stroke])
    assert set(tables) == {"cases", "checks", "patients"}


def test_the_manifest_overrules_dicom():
    scan = source(scanned(beat(2)), facts={"height_cm": 150, "weight_kg": 50})
    row = tables_of([Case("a", "p", {"image": scan}, body={"weight_kg": 96})])["patients"].iloc[0]
    assert row["bsa_m2"] == pytest.approx(2.0) and math.isnan(row["lv_co_l_per_min"])


def test_each_visit_and_each_cine_has_a_row():
    cines = [case(name, beat(2), "q") for name in ("rest", "stress")]
    cases = [*pair("a", visit="1"), *pair("b", visit="2"), *cines, *pair("beside", "q")]
    patients = tables_of(cases)["patients"]
    assert list(patients["id"]) == ["a_ED", "b_ED", "rest", "stress"] and list(patients["visit"]) == ["1", "2", "", ""]
    assert patients["lv_ef_percent"].nunique() == 1 and patients["lv_ef_percent"].notna().all()


@pytest.mark.parametrize(
    ("cases", "reason"),
    [
        (pair("a") + pair("b"), "visit column"),
        (pair("a")[1:], "no ES case"),
        ([case("a", ED), case("b", ES)], "phase column"),
        ([case("a", ED, phase="ES"), case("b", ES, phase="ED")], "no smaller"),
        ([case("a", ED, phase="ED"), case("b", 0 * ES, phase="ES")], "no left ventricle"),
        ([case("a", ED[:, :, :5], phase="ED"), case("b", ES[:, :, :5], phase="ES")], "apex is missing"),
    ],
)
def test_frames_that_make_no_pair_give_the_reason(cases, reason):
    (row,) = tables_of(cases)["patients"].to_dict("records")
    assert math.isnan(row["lv_ef_percent"]) and reason in row["warnings"] and row["review_score"] > 1


def test_frames_of_one_file_are_paired_by_the_experts_volumes():
    frames = [case(f"a_{t}", mask, label=source(np.where(mask == 3, mask, 0))) for t, mask in enumerate((ES, ED))]
    frames = [
        replace(one, inputs={"image": replace(source(scanned(beat(2))), index=1 - t)}) for t, one in enumerate(frames)
    ]
    model = analysis()
    tables = tables_of(frames, model)
    (row,) = tables["patients"].to_dict("records")
    assert (row["lv_esv_ml"], row["true_lv_edv_ml"]) == pytest.approx((ml(ES, 3), ml(ED, 3)))
    assert math.isnan(row["true_rv_edv_ml"])
    assert model.summarise(tables)["heart_function"]["lv_ef_percent"]["bias"] == pytest.approx(0)


def test_corrected_masks_give_the_table_also_after_resuming(tmp_path):
    cine = beat(4)
    save(tmp_path / "scans" / "a.nii.gz", scanned(cine), AFFINE)
    save(tmp_path / "masks" / "a_seg.nii.gz", cine, AFFINE)
    for phase, mask in (("ED", ED), ("ES", ES)):
        save(tmp_path / "scans" / f"b_{phase}.nii.gz", scanned(mask), AFFINE)
        save(tmp_path / "masks" / f"b_{phase}_seg.nii.gz", mask, AFFINE)
    tables = []
    for resume in (False, True):
        infer(HEART, tmp_path / "scans", tmp_path / "out", masks=tmp_path / "masks", resume=resume)
        tables.append(pd.read_csv(tmp_path / "out" / "patients.csv"))
    pd.testing.assert_frame_equal(*tables)
    assert list(tables[0]["lv_esv_ml"]) == pytest.approx([ml(ES, 3)] * 2)


def test_a_4d_mask_is_scored_at_the_frames_that_the_experts_drew(tmp_path):
    cine = beat(4)
    save(tmp_path / "scans" / "a.nii.gz", scanned(cine), AFFINE)
    save(tmp_path / "scans" / "a_gt.nii.gz", cine * np.uint8([1, 0, 1, 0]), AFFINE)
    save(tmp_path / "masks" / "a_seg.nii.gz", cine, AFFINE)
    summary = evaluate(HEART, tmp_path / "scans", tmp_path / "out", masks=tmp_path / "masks")
    (row,) = pd.read_csv(tmp_path / "out" / "patients.csv").to_dict("records")
    assert summary["mean_dice"] == 1 and row["true_lv_esv_ml"] == row["lv_esv_ml"] == pytest.approx(ml(ES, 3))


def test_all_of_acdcs_expert_masks_cover_their_ventricles(real_data):
    for folder in sorted((real_data / "acdc" / "training").glob("patient*")):
        files = [nib.load(path) for path in sorted(folder.glob("*_gt.nii.gz"))]
        masks, spacing = [np.asarray(file.dataobj) for file in files], files[0].header.get_zooms()[:3]
        found = judged_function(*(Profile.of(mask, Grid(mask.shape, np.diag([*spacing, 1])), LABELS) for mask in masks))
        assert not found.refusals, folder.name
        assert found.values["lv_ef_percent"] == pytest.approx(100 - 100 * (masks[1] == 3).sum() / (masks[0] == 3).sum())
        assert found.values["rv_edv_ml"] == pytest.approx((masks[0] == 1).sum() * np.prod(spacing) / 1000)


def test_a_case_that_failed_keeps_its_patients_row():
    failed = Finished(whole_row(pair("a")[0], {"status": "failed", "error": "a_ES is cut short"}))
    (row,) = tabulate(analysis(), [failed])["patients"].to_dict("records")
    assert math.isnan(row["lv_edv_ml"]) and "a_ES is cut short" in row["warnings"]
