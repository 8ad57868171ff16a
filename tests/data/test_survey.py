import json

import numpy as np
import pytest

from csam_monai.data import Survey, Task, find_cases, survey
from tests.support import noise, save

MASK = (noise(shape=(4, 4, 3)) > 1000).astype(np.uint8)


def write(root, scans, masks):
    for case in ("P01", "P02", "P03"):
        for pattern in scans.split():
            save(root / f"{pattern.replace('{}', case)}.nii", noise(shape=(4, 4, 3)))
        for pattern in masks.split():
            save(root / f"{pattern.replace('{}', case)}.nii", MASK)


def labelled_cases(root):
    found = survey(root)
    names = list(found.label_names.values()) or ["organ"]
    task = Task("own", dict.fromkeys(found.inputs, "mr"), {name: value for value, name in enumerate(names, 1)})
    cases = find_cases(root, task, labelled=True)
    assert all(list(case.inputs) == list(found.inputs) for case in cases)
    assert all(source.path.exists() for case in cases for source in case.inputs.values())
    return cases


@pytest.mark.parametrize(
    ("scans", "masks", "inputs", "structures", "count"),
    [
        ("{}", "{}_gt", {"image": "image"}, [], 3),
        ("images/{}_T2", "labels/{}", {"image": "T2"}, [], 3),
        ("{}_ED {}_ES", "{}_ED_gt {}_ES_gt", {"image": "image"}, [], 6),
        ("{}_t1 {}_t2", "{}_t1_gt {}_t2_gt", {"image": "image"}, [], 6),
        ("{}/{}_flair {}/{}_t1 {}/{}_t1ce", "{}/{}_seg", {"flair": "flair", "t1": "t1", "t1ce": "t1ce"}, [], 3),
        ("{}_flair {}_t1", "{}_flair_seg", {"flair": "flair", "t1": "t1"}, [], 3),
        ("{}/In-Phase {}/water", "{}/mask", {"in_phase": "In-Phase", "water": "water"}, [], 3),
        ("{}_t1_post {}_t1_pre", "{}_gt", {"t1_post": "t1_post", "t1_pre": "t1_pre"}, [], 3),
        ("arterial/{} venous/{}", "masks/{}", {"arterial": "arterial", "venous": "venous"}, [], 3),
        ("imagesTr/{}_0000", "labelsTr/{}", {"image": "image"}, [], 3),
        ("{}/ct", "{}/segmentations/liver {}/segmentations/rib_left_1", {"image": "ct"}, ["liver", "rib_left_1"], 3),
        ("{}/mri", "{}/liver {}/spleen", {"image": "mri"}, ["liver", "spleen"], 3),
        ("{}", "{}_uterus", {"image": "image"}, ["uterus"], 3),
        ("{}", "{}_uterus_mask {}_cervix_mask", {"image": "image"}, ["cervix", "uterus"], 3),
    ],
)
def test_file_names_give_inputs_and_structures(scans, masks, inputs, structures, count, tmp_path):
    write(tmp_path, scans, masks)
    assert survey(tmp_path) == Survey(inputs, dict(enumerate(structures, 1)))
    assert len(labelled_cases(tmp_path)) == count


@pytest.mark.parametrize("channels", [["T2", "ADC"], ["MRI", "MRI"], ["label", "T1 (fat sat.)"]])
def test_dataset_json_with_any_channel_names(channels, tmp_path):
    write(tmp_path, "imagesTr/{}_0000 imagesTr/{}_0001", "labelsTr/{}")
    description = {"channel_names": dict(enumerate(channels)), "labels": {"background": 0, "Some organ": 5}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    found = survey(tmp_path)
    assert (list(found.inputs.values()), found.label_names) == (channels, {5: "Some organ"})
    assert [s.path.name for s in labelled_cases(tmp_path)[0].inputs.values()] == ["P01_0000.nii", "P01_0001.nii"]


def test_a_manifests_path_columns(tmp_path):
    write(tmp_path, "{}/a {}/b", "{}/c")
    rows = "".join(f"{case},{case},{case}/a.nii,{case}/b.nii,{case}/c.nii,50\n" for case in ("P01", "P02", "P03"))
    (tmp_path / "list.csv").write_text(f"id,subject,T1 Gd,FLAIR,oedema,age\n{rows}")
    assert survey(tmp_path) == Survey({"t1_gd": "t1_gd", "flair": "flair"}, {1: "oedema"})
    assert len(labelled_cases(tmp_path)) == 3


def test_frames_beside_their_4d_file(tmp_path):
    write(tmp_path, "{}/{}_frame01 {}/{}_frame09", "{}/{}_frame01_gt {}/{}_frame09_gt")
    save(tmp_path / "P01" / "P01_4d.nii", noise(shape=(4, 4, 3, 9)))
    assert len(labelled_cases(tmp_path)) == 6
    assert len(find_cases(tmp_path, Task("own", {"image": "mr"}, {"organ": 1}))) == 6
