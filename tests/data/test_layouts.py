import json

import numpy as np
import pytest

from csam_monai.data import Split, find_cases
from csam_monai.data.manifest_writing import write_manifest
from csam_monai.errors import CsamError
from csam_monai.io import BLANK
from csam_monai.transforms import LoadScansd
from tests.data.support import APPENDICITIS, CANCER, HEART, ZONES, labels, left_out, short, touch
from tests.support import noise, save

MASK = np.zeros((20, 22, 5), np.uint8)
MASK[4:8, 5:15, 1:4], MASK[8:16, 5:15, 1:4] = 1, 2  # ours: a small peripheral zone, a large transition zone
SWAPPED = np.choose(MASK, [0, 2, 1]).astype(np.uint8)


def load(folder, task):
    return {case.id: LoadScansd(task=task)(case.data()) for case in find_cases(folder, task, labelled=True)}


@pytest.fixture
def acdc(tmp_path):
    for part, patient in (("training", "patient090"), ("training", "patient091"), ("testing", "patient101")):
        folder = tmp_path / part / patient
        touch(folder, [f"{patient}_{name}" for name in ("frame04", "frame04_gt", "frame11", "frame11_gt", "4d")])
        (folder / "Info.cfg").write_text("ED: 11\nES: 4\nGroup: RV\nHeight: 184.0\nNbFrame: 30\nWeight: 95.0\n")
    return tmp_path


def test_acdc_reads_info_cfg_and_holds_testing_out(acdc):
    cases = find_cases(acdc, HEART, labelled=True)
    own = [case for case in cases if case.patient == "patient090"]
    assert {case.id: case.phase for case in own} == {"patient090_frame04": "ES", "patient090_frame11": "ED"}
    assert own[0].body == {"height_cm": 184, "weight_kg": 95} and own[0].visit == own[1].visit
    assert {case.patient for case in Split(cases, "all").train} == {"patient090", "patient091"}


def test_acdc_with_a_bad_info_file_a_missing_frame_and_a_stranger(acdc):
    (acdc / "training/patient090/Info.cfg").write_bytes(b"\xff\xfe")
    (acdc / "training/patient091/patient091_frame04.nii.gz").unlink()
    cases = find_cases(touch(acdc, "mine"), HEART)
    assert {case.patient for case in cases if case.fault} == {"patient090"}
    assert {"mine", "patient091_frame04"} <= {case.id for case in cases}


def test_a_cine_with_a_4d_mask_gives_its_labelled_frames(tmp_path):
    folder = tmp_path / "Labeled" / "A0S9V9"
    save(folder / "A0S9V9_sa.nii.gz", np.stack([noise(t) for t in range(3)], 3))
    save(folder / "A0S9V9_sa_gt.nii.gz", np.stack([MASK * (MASK == 1), 0 * MASK, MASK], 3))
    found = [(c.id, c.patient, c.phase, c.inputs["image"].index) for c in find_cases(tmp_path, HEART, labelled=True)]
    assert found == [("A0S9V9_sa_frame01", "A0S9V9", "ES", 0), ("A0S9V9_sa_frame03", "A0S9V9", "ED", 2)]


def test_uk_biobank_trains_on_its_frames_and_predicts_its_cine_too(tmp_path):
    for subject in ("1000011", "1000025"):
        touch(tmp_path / subject, "sa_ED sa_ES seg_sa seg_sa_ED seg_sa_ES la_2ch la_4ch seg_la_4ch")
        save(tmp_path / subject / "sa.nii.gz", noise(shape=(4, 4, 3, 2)))
    assert labels(tmp_path, HEART) == {
        f"{subject}/sa_{phase}": f"{subject}/seg_sa_{phase}"
        for subject in ("1000011", "1000025")
        for phase in ("ED", "ES")
    }
    assert [case.patient for case in find_cases(tmp_path, HEART)] == ["1000011"] * 3 + ["1000025"] * 3


def describe(folder, **description):
    (folder / "dataset.json").write_text(json.dumps(description))


def test_decathlon_takes_t2_from_its_4d_files(tmp_path):
    describe(tmp_path, modality={"0": "ADC", "1": "T2"}, labels={"0": "background", "1": "PZ", "2": "TZ"})
    save(tmp_path / "imagesTr" / "prostate_00.nii.gz", np.stack([noise(0), noise(1)], 3))
    save(tmp_path / "labelsTr" / "prostate_00.nii.gz", MASK)
    (tmp_path / "imagesTr" / "._prostate_00.nii.gz").write_bytes(b"resource fork")
    ((name, data),) = load(tmp_path, ZONES).items()
    assert name == "prostate_00" and np.array_equal(data["image"][0], noise(1))
    write_manifest(tmp_path / "out.csv", cases := find_cases(tmp_path, ZONES), ZONES)
    assert find_cases(tmp_path / "out.csv", ZONES) == cases


@pytest.fixture
def nnunet(tmp_path):
    describe(tmp_path, channel_names={"T2W": 0}, labels={"background": 0, "Transition zone": 1, "PZ": 2, "ignore": 3})
    for number in (1, 2, 10):
        save(tmp_path / "imagesTr" / f"c{number}_0000.nii.gz", noise(number))
        save(tmp_path / "labelsTr" / f"c{number}.nii.gz", np.roll(SWAPPED, number // 2, 1))
    return tmp_path


def test_nnunet_pairs_by_identifier_and_follows_label_names(nnunet):
    assert find_cases(nnunet, ZONES)[0].label.names == {1: "Transition zone", 2: "PZ", 3: "ignore"}
    for name, data in load(nnunet, ZONES).items():
        assert np.array_equal(data["image"][0], noise(int(name[1:])))
        assert np.array_equal(data["label"][0], np.roll(MASK, int(name[1:]) // 2, 1))


def test_a_missing_label_is_named_not_shifted(nnunet):
    (nnunet / "labelsTr" / "c1.nii.gz").unlink()
    with pytest.raises(CsamError, match="labelsTr/c1: found no such file"):
        load(nnunet, ZONES)


def test_region_labels_stop_training_but_not_inference(nnunet):
    describe(nnunet, channel_names={"0": "T2"}, labels={"background": 0, "gland": [1, 2], "TZ": 2})
    assert len(find_cases(nnunet, ZONES)) == 3
    with pytest.raises(CsamError, match="the region label 'gland'"):
        find_cases(nnunet, ZONES, labelled=True)


def test_picais_conversion_calls_adc_ct(tmp_path):
    describe(tmp_path, channel_names={"0": "T2W", "1": "CT", "2": "HBV"}, labels={"background": 0, "lesion": 1})
    touch(tmp_path, [f"imagesTs/10000_100000{study}_000{channel}" for study in (0, 1) for channel in range(3)])
    first, second = find_cases(tmp_path / "imagesTs", CANCER)
    assert (
        short(first.inputs["adc"].path, tmp_path) == "imagesTs/10000_1000000_0001" and first.patient == second.patient
    )


@pytest.fixture
def prostate158(tmp_path):
    lines = ["ID,t2,adc,dwi,t2_anatomy_reader1,t2_tumor_reader1,adc_tumor_reader1"]
    for number, tumour in ((20, "adc_tumor_reader1"), (21, "empty"), (22, "")):
        arrays = {"t2": noise(number), "adc": noise(1), "dwi": noise(2), "t2_anatomy_reader1": SWAPPED}
        arrays |= {tumour: 3.0 * (MASK == 1)} if tumour else {}
        files = [
            short(save(tmp_path / f"train/{number}/{n}.nii.gz", a), tmp_path) + ".nii.gz" for n, a in arrays.items()
        ]
        lines.append(",".join([str(number), *files[:4], "", *files[4:]]))
    (tmp_path / "train.csv").write_text("\n".join(lines))
    return tmp_path


@pytest.mark.parametrize("root", [".", "train.csv", "train", "train/20"])
def test_prostate158_reverses_the_zones_from_any_root(root, prostate158):
    assert np.array_equal(load(prostate158 / root, ZONES)["20"]["label"][0], MASK)


def test_prostate158_reads_empty_cells_as_no_tumour(prostate158):
    first, *others = cases = find_cases(prostate158, CANCER)
    assert first.label.path.name == "adc_tumor_reader1.nii.gz" and [case.label for case in others] == [BLANK] * 2
    assert first.inputs["zones"].names == {1: "transition_zone", 2: "peripheral_zone"}
    write_manifest(prostate158 / "out.csv", cases, CANCER)
    assert find_cases(prostate158 / "out.csv", CANCER) == cases


def test_picai_never_takes_an_unoutlined_cancer_for_a_negative(tmp_path):
    studies = {"10000_1000000": "YES", "10000_1000001": "NO", "10001_1000002": "YES"}
    for study in studies:
        touch(tmp_path, [f"images/{study[:5]}/{study}_{name}.mha" for name in ("t2w", "adc", "hbv", "sag")])
        touch(tmp_path, f"labels/zonal_pz_tz/AI/{study} labels/csPCa_lesion_delineations/AI/Bosma22a/{study}")
    outline = save(tmp_path / "labels/csPCa_lesion_delineations/human_expert/10000_1000000.nii.gz", MASK)
    rows = "".join(f"{study.replace('_', '.0,')}.0,{answer},7.7\n" for study, answer in studies.items())
    (tmp_path / "labels" / "marksheet.csv").write_text(f"patient_id,study_id,case_csPCa,psa\n{rows}")
    cases = find_cases(touch(tmp_path, "other_t2"), CANCER)
    assert [case.patient for case in cases] == ["10000", "10000", "10001", "other"]
    assert [case.label and case.label.path for case in cases] == [outline, BLANK.path, None, None]
    assert cases[0].columns == {"psa": "7.7"} and len(cases[0].inputs) == 4 and len(left_out(tmp_path, CANCER)) == 6


def test_aocr_separates_scan_rows_from_slice_rows(tmp_path):
    touch(tmp_path / "1_Train,Valid_Image", "Zx0A Zx1_2")
    (tmp_path / "TrainValid_split.csv").write_text("id,scan-level label,group\nZx0A,1,Train\nZx1_2,0,Valid\n")
    (tmp_path / "TrainValid_ground_truth.csv").write_text("id,label\nZx0A,1\nZx0A_0,0\nZx0A_3,1\nZx1_2,0\nZx1_2_0,0\n")
    cases = find_cases(tmp_path, APPENDICITIS)
    assert {case.id: (case.answers, case.positive_slices) for case in cases} == {
        "Zx0A": ({"appendicitis": 1}, [3]),
        "Zx1_2": ({"appendicitis": 0}, []),
    }
    write_manifest(tmp_path / "out.csv", cases, APPENDICITIS)
    assert find_cases(tmp_path / "out.csv", APPENDICITIS) == cases
