import json

import numpy as np
import pytest
import SimpleITK as sitk

from csam_monai.bundle.runner import build
from csam_monai.data import Split, find_cases
from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.transforms import LoadScansd
from tests.support import APPENDICITIS, CANCER, HEART, PLACENTA, ZONAL, config, noise, save

ZONES = np.zeros((20, 22, 5), np.uint8)
ZONES[4:8, 5:15, 1:4], ZONES[8:16, 5:15, 1:4] = 1, 2  # ours: a small peripheral zone, a large transition zone
SWAPPED = np.choose(ZONES, [0, 2, 1]).astype(np.uint8)


def task(name):
    return build([config(name, "train")], ["task"])[0]


def load(folder, name, labelled=True):
    return {case.id: LoadScansd(task=task(name))(case.data()) for case in find_cases(folder, task(name), labelled)}


def test_acdc_reads_info_cfg_and_holds_testing_out(tmp_path):
    for part, patient in (("training", "patient090"), ("training", "patient091"), ("testing", "patient101")):
        folder = tmp_path / part / patient
        for name in ("frame04", "frame04_gt", "frame11", "frame11_gt", "4d"):
            save(folder / f"{patient}_{name}.nii.gz", noise())
        (folder / "Info.cfg").write_text("ED: 4\nES: 11\nGroup: RV\nNbFrame: 30\n")
    cases = find_cases(tmp_path, task(HEART), True)
    assert {case.id: case.facts["phase"] for case in cases if case.patient == "patient090"} == {
        "patient090_frame04": "ED",
        "patient090_frame11": "ES",
    }
    assert {case.patient for case in Split(cases, "all").train} == {"patient090", "patient091"}


def test_decathlon_takes_t2_from_its_4d_files(tmp_path):
    description = {"modality": {"0": "ADC", "1": "T2"}, "labels": {"0": "background", "1": "PZ", "2": "TZ"}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    save(tmp_path / "imagesTr" / "prostate_00.nii.gz", np.stack([noise(0), noise(1)], 3))
    save(tmp_path / "labelsTr" / "prostate_00.nii.gz", ZONES)
    (tmp_path / "imagesTr" / "._prostate_00.nii.gz").write_bytes(b"resource fork")
    ((name, data),) = load(tmp_path, ZONAL).items()
    assert (
        name == "prostate_00" and np.array_equal(data["image"][0], noise(1)) and np.array_equal(data["label"][0], ZONES)
    )


@pytest.fixture
def nnunet(tmp_path):
    description = {
        "channel_names": {"0": "T2W"},
        "labels": {"background": 0, "Transition zone": 1, "PZ": 2},
        "file_ending": ".nii.gz",
    }
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    for number in (1, 2, 10):
        save(tmp_path / "imagesTr" / f"c{number}_0000.nii.gz", noise(number))
        save(tmp_path / "labelsTr" / f"c{number}.nii.gz", np.roll(SWAPPED, number // 2, 1))
    return tmp_path


def test_nnunet_pairs_by_identifier_and_follows_label_names(nnunet):
    for name, data in load(nnunet, ZONAL).items():
        assert np.array_equal(data["image"][0], noise(int(name[1:])))
        assert np.array_equal(data["label"][0], np.roll(ZONES, int(name[1:]) // 2, 1))


def test_a_missing_label_is_named_not_shifted(nnunet):
    (nnunet / "labelsTr" / "c1.nii.gz").unlink()
    with pytest.raises(CsamError, match="labelsTr/c1: found no such file"):
        load(nnunet, ZONAL)


def test_foreign_label_names_are_refused(nnunet):
    with pytest.raises(CsamError, match=r"Transition zone.*--labels"):
        find_cases(nnunet, task(HEART))


def test_prostate158_reverses_the_zones_and_reads_empty_cells(tmp_path):
    lines = ["ID,t2,adc,dwi,t2_anatomy_reader1,t2_tumor_reader1,adc_tumor_reader1"]
    for number, tumour in ((20, "train/20/tumor.nii.gz"), (21, "train/21/empty.nii.gz"), (22, "")):
        for name, array in {
            "t2": noise(number),
            "adc": noise(1),
            "dwi": noise(2),
            "zones": SWAPPED,
            "tumor": 3.0 * (ZONES == 1),
        }.items():
            save(tmp_path / "train" / str(number) / f"{name}.nii.gz", array)
        lines.append(
            ",".join(
                [str(number), *(f"train/{number}/{name}.nii.gz" for name in ("t2", "adc", "dwi", "zones")), "", tumour]
            )
        )
    (tmp_path / "train.csv").write_text("\n".join(lines))
    assert np.array_equal(load(tmp_path, ZONAL)["20"]["label"][0], ZONES)
    cancer = load(tmp_path, CANCER)
    assert np.array_equal(cancer["20"]["image"][3], ZONES) and np.array_equal(cancer["20"]["label"][0], ZONES == 1)
    assert not cancer["21"]["label"].any() and not cancer["22"]["label"].any()


def test_picai_never_takes_an_unoutlined_cancer_for_a_negative(tmp_path):
    studies = {"10000_1000000": "YES", "10000_1000001": "NO", "10001_1000002": "YES"}
    masks = tmp_path / "picai_labels"
    for number, study in enumerate(studies):
        (tmp_path / "images" / study[:5]).mkdir(parents=True, exist_ok=True)
        for name in ("t2w", "adc", "hbv", "sag"):
            sitk.WriteImage(
                sitk.ReadImage(save(tmp_path / ".scratch.nii", noise(number))),
                tmp_path / "images" / study[:5] / f"{study}_{name}.mha",
            )
        cropped = np.diag([1.0, 1, 5, 1])
        cropped[:3, 3] = 2, 3, 0
        save(masks / "anatomical_delineations/zonal_pz_tz/AI/HeviAI23" / f"{study}.nii.gz", ZONES[2:18, 3:17], cropped)
        save(masks / "csPCa_lesion_delineations/AI/Bosma22a" / f"{study}.nii.gz", ZONES)
    save(
        masks / "csPCa_lesion_delineations/human_expert/resampled/10000_1000000.nii.gz",
        (4 * (ZONES == 1)).astype(np.uint8),
    )
    (masks / "marksheet.csv").write_text(
        "patient_id,study_id,case_csPCa\n" + "".join(f"{s.replace('_', ',')},{a}\n" for s, a in studies.items())
    )
    cases = load(tmp_path, CANCER)
    assert {name: int(data["label"].max()) for name, data in cases.items()} == {"10000_1000000": 1, "10000_1000001": 0}
    assert np.array_equal(cases["10000_1000000"]["image"][3], ZONES)
    assert [case.patient for case in find_cases(tmp_path, task(CANCER))] == ["10000", "10000", "10001"]


def test_aocr_separates_scan_rows_from_slice_rows(tmp_path):
    for name in ("Zx0A", "Zx1_2"):
        save(tmp_path / "1_Train,Valid_Image" / f"{name}.nii.gz", noise())
    (tmp_path / "TrainValid_split.csv").write_text("id,scan-level label,group\nZx0A,1,Train\nZx1_2,0,Valid\n")
    (tmp_path / "TrainValid_ground_truth.csv").write_text("id,label\nZx0A,1\nZx0A_0,0\nZx0A_3,1\nZx1_2,0\nZx1_2_0,0\n")
    facts = {case.id: case.facts for case in find_cases(tmp_path, task(APPENDICITIS))}
    assert facts == {
        "Zx0A": {"appendicitis": 1, "positive_slices": [3]},
        "Zx1_2": {"appendicitis": 0, "positive_slices": []},
    }


def test_colliding_names_are_told_apart_by_folder(tmp_path):
    for path in ("p1/t2.nii.gz", "p2/t2.nii.gz", "p2/adc.nii.gz", "p3/other.nii.gz", "p3/other_seg.nii.gz"):
        save(tmp_path / path, noise())
    assert {case.id: case.patient for case in find_cases(tmp_path, task(ZONAL))} == {
        "p1_t2": "p1",
        "p2_t2": "p2",
        "other": "other",
    }


@pytest.mark.parametrize("pattern", ["{case}/{kind}.nii.gz", "{case}_{kind}.nii.gz", "{kind}/{case}.nii.gz"])
def test_sequences_pair_by_name(pattern, tmp_path):
    for case in ("a", "b"):
        for kind in ("T2", "adc", "hbv", "zones"):
            save(tmp_path / pattern.format(case=case, kind=kind), noise())
    cases = find_cases(tmp_path, task(CANCER))
    assert [case.id for case in cases] == ["a", "b"]
    assert [s.path for s in cases[1].inputs.values()] == [
        tmp_path / pattern.format(case="b", kind=k) for k in ("T2", "adc", "hbv", "zones")
    ]


@pytest.mark.parametrize("pattern", ["{}_{}.nii.gz", "{}/{}.nii.gz"])
def test_the_views_of_a_pregnancy_are_one_patient(pattern, tmp_path):
    for pregnancy in ("m1", "m2"):
        for view in ("axial", "sag"):
            save(tmp_path / pattern.format(pregnancy, view), noise())
    assert [case.patient for case in find_cases(tmp_path, task(PLACENTA))] == ["m1", "m1", "m2", "m2"]


def test_a_4d_label_gives_its_labelled_frames(tmp_path):
    save(tmp_path / "a.nii.gz", np.stack([noise(t) for t in range(3)], 3))
    save(tmp_path / "a_gt.nii.gz", np.stack([ZONES, 0 * ZONES, ZONES], 3))
    cases = load(tmp_path, HEART)
    assert list(cases) == ["a_frame01", "a_frame03"] and np.array_equal(cases["a_frame03"]["image"][0], noise(2))


CLEAN = "id,patient,image,label\n007,P1,i/a.nii.gz,l/a.nii.gz\nNA,P1,i/b.nii.gz,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My study, 2026\n\n" + CLEAN.replace("id,patient,image", "ID,Patient ID,Image") + ",,,\n\n",
        CLEAN.replace("NA,P1", "NA,p1"),
    ],
)
def test_a_manifest_as_people_save_it(text, tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    clean = find_cases(tmp_path / "clean.csv", task(ZONAL))
    assert [case.id for case in clean] == ["007", "NA"]
    assert find_cases(tmp_path / "saved.csv", task(ZONAL)) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("007", "../up", "without slashes"),
        ("007", "na", "unique ids"),
        ("patient", "patinet", "expected 'patient'"),
        ("NA,P1", "NA,", "line 3: found no patient"),
        ("image", "scan", "the columns id, image"),
        ("i/a", "i,a", "line 2: found 5 cells"),
    ],
)
def test_manifest_faults(old, new, message, tmp_path):
    (tmp_path / "manifest.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(CsamError, match=message):
        find_cases(tmp_path, task(ZONAL))


def test_a_name_typed_in_two_ways_is_one_patient_and_one_site(tmp_path):
    rows = "id,patient,image,appendicitis,site\na,M\u00fcller,a.nii,1.00E+00,North.\nb,MU\u0308LLER,b.nii,0,north\n"
    (tmp_path / "m.csv").write_text(rows, "utf-8")
    first, second = find_cases(tmp_path / "m.csv", Task("t", {"image": "ct"}))
    assert (first.patient, first.facts["site"], first.facts["appendicitis"]) == (
        second.patient,
        second.facts["site"],
        1,
    )


def test_a_study_folder_named_by_its_date_takes_its_patients_name(real_data):
    (case,) = find_cases(real_data / "prostatex" / "dicom", Task("t", {"image": "t2"}))
    assert (case.id, case.patient) == ("ProstateX-0000_07-07-2011", "ProstateX-0000")
