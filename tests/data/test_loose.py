import json
import os

import numpy as np
import pytest

from csam_monai.data import Task, find_cases, masks_for
from csam_monai.data.check import check_cases
from csam_monai.data.layouts.loose import is_first_input
from csam_monai.errors import CsamError
from csam_monai.io import read_scan
from csam_monai.io.nifti import to_nifti, write_nifti
from tests.data.support import APPENDICITIS, CANCER, HEART, OWN, PLACENTA, ZONES, labels, left_out, short, touch
from tests.support import noise, save


@pytest.mark.parametrize(
    ("task", "image", "mask"),
    [
        (OWN, "{}", "{}_gt"),
        (OWN, "{}", "{}.seg.nrrd"),
        (OWN, "{}", "mask_{}"),
        (OWN, "images/{}", "labels/{}"),
        (OWN, "raw/{}", "manual_masks/{}"),
        (OWN, "imagesTr/{}_0000", "labelsTr/{}"),
        (OWN, "{}/image", "{}/label"),
        (OWN, "{}/imaging", "{}/segmentation"),
        (OWN, "{}/{}_flair", "{}/seg"),
        (OWN, "volume-{}", "segmentation-{}"),
        (OWN, "img/img{}", "label/label{}"),
        (OWN, "liver_{}", "liver_{}_gt"),
        (OWN, "seg_study/{}", "seg_study/{}_mask"),
        (OWN, "sub-{}/anat/sub-{}_T2w", "derivatives/manual/sub-{}/anat/sub-{}_T2w_dseg"),
        (OWN, "{}", "labels/final/{}"),
        (PLACENTA, "{}/placenta", "{}/placenta_mask"),
        (HEART, "{}/sa_ED", "{}/seg_sa_ED"),
        (HEART, "{}/ED/image", "{}/ED/label"),
        (ZONES, "{}_t2_tse", "{}_zones_model"),
        (ZONES, "t2/{}", "zones/{}"),
    ],
)
def test_masks_pair_by_name(task, image, mask, tmp_path):
    pairs = {image.replace("{}", name): mask.replace("{}", name) for name in ("001", "002", "010")}
    assert labels(touch(tmp_path, [*pairs, *pairs.values()]), task) == pairs
    assert not left_out(tmp_path, task)


@pytest.mark.parametrize(
    "pattern", ["{case}/{name}", "{case}/segmentations/{name}", "{case}_{name}", "masks/{case}_{name}_mask"]
)
def test_one_file_per_structure(pattern, tmp_path):
    image = "{case}/mri" if "{case}/" in pattern else "{case}"
    parts = {case: {n.lower(): pattern.format(case=case, name=n) for n in ("liver", "Kidney_left")} for case in "ab"}
    touch(tmp_path, [image.format(case=case) for case in parts] + [f for own in parts.values() for f in own.values()])
    assert labels(tmp_path, OWN) == {image.format(case=case): own for case, own in parts.items()}


@pytest.mark.parametrize(
    ("files", "unused", "reason"),
    [
        ("a_ED a_ES a_gt", ["a_gt"], "several scans|no scan's name"),
        ("a a_gt a_seg", ["a_gt", "a_seg"], "one of several masks"),
        ("a_visit1 a_visit2_gt", ["a_visit2_gt"], "no scan's name"),
        ("siteA/001 siteB/001_gt", ["siteB/001_gt"], "no scan's name"),
        ("a/scan a/segmentations/spleen", ["a/segmentations/spleen"], "no scan's name"),
        ("a labels/original/a", ["labels/original/a"], "no person has submitted"),
        ("a/sa a/la_4ch notes.txt", ["a/la_4ch", "notes.txt"], "view|not a scan"),
    ],
)
def test_what_does_not_fit_is_left_out_with_its_reason(files, unused, reason, tmp_path):
    assert not any(labels(touch(tmp_path, files), HEART).values())
    reasons = left_out(tmp_path, HEART)
    assert sorted(reasons) == unused
    assert all(any(words in text for words in reason.split("|")) for text in reasons.values())


@pytest.mark.parametrize("pattern", ["{case}/{kind}", "{case}_{kind}", "{kind}/{case}", "{case}_{kind}_tra"])
def test_sequences_pair_by_name(pattern, tmp_path):
    kinds = ("T2", "adc", "dwi", "zones", "lesion")
    cases = find_cases(touch(tmp_path, [pattern.format(case=c, kind=k) for c in "ab" for k in kinds]), CANCER)
    assert [case.id for case in cases] == ["a", "b"]
    found = [short(source.path, tmp_path) for source in (*cases[1].inputs.values(), cases[1].label)]
    assert found == [pattern.format(case="b", kind=kind) for kind in kinds]


def test_sequences_of_different_visits_do_not_pair(tmp_path):
    task = Task("t", {"t1": "mr", "t1_post": "mr"}, {"x": 1})
    cases = find_cases(touch(tmp_path, "a_t1_visit1 a_t1_post_visit2 b_t1 b_t1_post"), task)
    assert {case.id: list(case.inputs) for case in cases} == {
        "a_visit1": ["t1"],
        "b": ["t1", "t1_post"],
        "a_visit2": ["t1_post"],
    }


def test_colliding_names_are_told_apart(tmp_path):
    touch(tmp_path, "p1/t2 p2/t2 p2/adc p3/other p3/other.mha")
    assert {case.id: case.patient for case in find_cases(tmp_path, ZONES)} == {
        "p1_t2": "p1",
        "p2_t2": "p2",
        "other": "p3",
        "other_2": "p3",
    }


def test_a_view_is_told_from_a_prefix(tmp_path):
    assert [case.id for case in find_cases(touch(tmp_path, "sa_001 la_001 LA_002 003_LA"), HEART)] == [
        "LA_002",
        "sa_001",
    ]


def test_a_structure_without_a_file_is_named(tmp_path, caplog):
    find_cases(touch(tmp_path, "a a_liver a_left_kidney b b_liver"), OWN, labelled=True)
    assert caplog.messages[0] == "No file for left_kidney, which is taken to be absent, in: b"


def test_folders_of_a_class_are_scans(tmp_path):
    assert len(find_cases(touch(tmp_path, "positive/a positive/b negative/c negative/c_mask"), APPENDICITIS)) == 3


def test_a_first_input_is_told_from_its_companions(tmp_path):
    names = ("a_t2.nii", "a_adc.nii", "a_zones.nii", "a_gt.nii", "both.nii")
    assert [name for name in names if is_first_input(tmp_path / name, CANCER)] == ["a_t2.nii", "both.nii"]


def test_a_name_that_is_not_utf8_costs_that_case_alone(tmp_path):
    good, bad = find_cases(touch(tmp_path, ["a", os.fsdecode(b"m\xfcller")]), OWN)
    assert good.fault is None and (bad.id + bad.patient).isascii()
    with pytest.raises(CsamError, match=r"m\?ller.nii.gz: found a name that is not UTF-8"):
        check_cases([bad], OWN, lambda case: pytest.fail("it was read"))


def test_predictions_are_truth_only_once_a_person_has_submitted_them(tmp_path):
    scan = read_scan(save(tmp_path / "a.nii.gz", noise()))
    prediction = to_nifti(np.ones(scan.grid.shape, np.uint8), scan, predicted=True)
    write_nifti(tmp_path / "a_seg.nii.gz", prediction)
    with pytest.raises(CsamError, match=r"no labels.*a prediction.*a_seg"):
        find_cases(tmp_path, OWN, labelled=True)

    write_nifti(tmp_path / "labels" / "final" / "a.nii.gz", prediction)
    info = {"label_info": [{"name": "left kidney", "idx": 1}]}
    (tmp_path / "datastore_v2.json").write_text(json.dumps({"objects": {"a": {"labels": {"final": {"info": info}}}}}))
    (case,) = find_cases(tmp_path, OWN, labelled=True)
    assert (short(case.label.path, tmp_path), case.label.names) == ("labels/final/a", {1: "left kidney"})


def test_unmarked_predictions_are_known_by_the_results_beside_them(tmp_path):
    touch(tmp_path, "a out/a_seg out/a_uncertainty")
    (tmp_path / "out" / "results.csv").write_text("id,uncertainty,warnings\na,0.1,\n")
    assert labels(tmp_path, OWN) == {"a": None}
    (tmp_path / "out" / "a_uncertainty.nii.gz").unlink()
    (tmp_path / "out" / "results.csv").write_text("id,age\na,50\n")
    assert labels(tmp_path, OWN)["a"] == "out/a_seg"


def test_masks_for_cases(tmp_path):
    cases = find_cases(touch(tmp_path / "scans", "a a_2 b c p1/t2 p2/t2 e"), OWN)
    folder = touch(tmp_path / "masks", "a_seg a_seg.dcm a_uncertainty A_2.seg.nrrd b/mask pred_c.mha p1/t2 p2_t2_gt")
    assert {name: short(mask.path, folder) for name, mask in masks_for(cases, folder).items()} == {
        "a": "a_seg",
        "a_2": "A_2.seg.nrrd",
        "b": "b/mask",
        "c": "pred_c.mha",
        "p1_t2": "p1/t2",
        "p2_t2": "p2_t2_gt",
    }
    with pytest.raises(CsamError, match=r"a_gt.nii.gz, .*a_seg.nii.gz for a;"):
        masks_for(cases, touch(folder, "a_gt"))
