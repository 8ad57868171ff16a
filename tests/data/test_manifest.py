import pytest

from csam_monai.data import Split, find_cases
from csam_monai.data.manifest_writing import write_manifest
from csam_monai.errors import CsamError
from tests.data.support import APPENDICITIS, CANCER, HEART, OWN, ZONES, labels, left_out, touch

CLEAN = "id,patient,image,label\n007,P1,i/a.nii.gz,l/a.nii.gz\nNA,P1,i/b.nii.gz,\n"


def cases_in(folder, text, task=ZONES, name="m.csv"):
    (folder / name).write_bytes(text.encode())
    return find_cases(folder / name, task)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My study, 2026\n\n" + CLEAN.replace("id,patient,image", "ID,Patient ID,Image") + ",,,\n\n",
        CLEAN.replace("NA,P1", "NA,p1"),
        CLEAN.replace("007", "007.0"),
        CLEAN.replace("id,patient,image,label", "Case,participant_id,Image path,mask_file"),
    ],
)
def test_a_manifest_as_people_save_it(text, tmp_path):
    clean = cases_in(tmp_path, CLEAN)
    assert [case.id for case in clean] == ["007", "NA"]
    assert cases_in(tmp_path, text) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("007", "../up", "without slashes"),
        ("007", "na", "unique ids"),
        ("007", "1.23457E+11", "rounded"),
        ("patient", "patinet", "expected 'patient'"),
        ("NA,P1", "NA,", "line 3: found no patient"),
        ("image", "picture", "the columns image"),
        ("i/a", "i,a", "line 2: found 5 cells"),
        ("l/a", '"l/a', "line 2: found a quote"),
        ("i/b", '"i/b', "line 3: found a quote"),
    ],
)
def test_manifest_faults(old, new, message, tmp_path):
    with pytest.raises(CsamError, match=message):
        cases_in(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize("saved", ["10000.0", '"10,000"', "10\u00a0000", "1.0000E+04", "1e+04", "10.000", "010000"])
def test_an_identifier_that_a_spreadsheet_took_for_a_number(saved, tmp_path):
    cases = cases_in(tmp_path, f"id,patient,image\na,10000,a.nii\nb,{saved},b.nii\nc,10,c.nii\n")
    assert [case.patient for case in cases] == ["10000", "10000", "10"]


def test_quotes_in_notes_lose_no_row(tmp_path):
    text = 'id,image,label,notes\na,a.nii,,"two\nlines, here"\nb,b.nii,,"blurred" a bit\nc,c.nii,,5" tall\n'
    assert [case.id for case in cases_in(tmp_path, text)] == ["a", "b", "c"]
    with pytest.raises(CsamError, match="line 4: found a quote"):
        cases_in(tmp_path, text.replace('"blurred"', '"blurred'))


@pytest.mark.parametrize("name", ["Manifest.CSV", "cohort 2024.csv", "list.tsv"])
def test_a_manifest_is_found_under_any_name(name, tmp_path):
    touch(tmp_path, "i/a i/b l/a i/new")
    (tmp_path / name).write_text(CLEAN)
    (tmp_path / "findings.csv").write_text("image,finding\na,none\n")
    assert [case.patient for case in find_cases(tmp_path, ZONES)] == ["P1", "P1"]
    assert left_out(tmp_path, ZONES) == {"i/new": f"not listed in {name}", "findings.csv": "not a scan"}
    (tmp_path / name).write_text(CLEAN, "utf-16")
    with pytest.raises(CsamError, match="UTF-8"):
        find_cases(tmp_path, ZONES)


def test_a_table_without_a_label_column_leaves_masks_to_their_names(tmp_path):
    (touch(tmp_path, "a a_gt b") / "people.csv").write_text("file,patient\na.nii.gz,P\nb.nii.gz,P\n")
    assert labels(tmp_path, OWN) == {"a": "a_gt", "b": None}


def test_several_manifests_are_joined_unless_they_overlap(tmp_path):
    touch(tmp_path, "a b")
    for part, name in (("train", "a"), ("test", "b")):
        (tmp_path / f"{part}.csv").write_text(f"image\n{name}.nii.gz\n")
    assert {case.id: case.held_out for case in find_cases(tmp_path, OWN)} == {"a": False, "b": True}
    (tmp_path / "all.csv").write_text("image\na.nii.gz\nb.nii.gz\n")
    with pytest.raises(CsamError, match="several manifests"):
        find_cases(tmp_path, OWN)


def with_column(folder, column, values):
    rows = "".join(f"s{row},s{row}.nii,{value}\n" for row, value in enumerate(values.split()))
    return cases_in(folder, f"id,image,{column}\n{rows}")


@pytest.mark.parametrize(
    ("column", "values"),
    [("kennung", "a a b b c c"), ("record_id", "7 8 9 10 11 7"), ("who", "1 1 2 3 3 4"), ("x", "K1 K2 K3 K4 K5 K1")],
)
def test_a_column_that_may_name_people_is_not_ignored(column, values, tmp_path):
    with pytest.raises(CsamError, match=f"column '{column}' may name people"):
        Split(with_column(tmp_path, column, values))


@pytest.mark.parametrize(
    ("column", "values"),
    [("patient_age", "61 61 70 52 52 48"), ("psa", "4.1 4.1 7 9 12 5"), ("sex", "f f m m f m"), ("x", "3 5 9 3 12 7")],
)
def test_a_column_that_describes_people_is_carried_along(column, values, tmp_path):
    cases = with_column(tmp_path, column, values)
    assert [case.columns[column] for case in cases] == values.split() and len(Split(cases).train) == 4


def test_rows_that_agree_in_any_identifier_are_one_patient(tmp_path):
    cases = cases_in(tmp_path, "id,patient,MRN,image\na,P1,77,a.nii\nb,P2,077,b.nii\nc,P3,78,c.nii\nd,P4,,d.nii\n")
    assert [case.patient for case in cases] == ["P1", "P1", "P3", "P4"]


def test_without_a_patient_column_ids_and_paths_both_count(tmp_path):
    text = "id,image\ns0,P01/v1.nii\ns1,P01/v2.nii\ns2_ED,P02/v1.nii\ns2_ES,P03/v1.nii\n"
    assert [case.patient for case in cases_in(tmp_path, text, HEART)] == ["s0", "s0", "s2", "s2"]


def test_a_name_typed_in_two_ways_is_one_patient_and_one_site(tmp_path):
    rows = "id,patient,image,appendicitis,site\na,M\u00fcller,a.nii,1.00E+00,North.\nb,MU\u0308LLER,b.nii,0,north\n"
    first, second = cases_in(tmp_path, rows, APPENDICITIS)
    assert (first.patient, first.site, first.answers) == (second.patient, second.site, {"appendicitis": 1})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("height_cm;weight_kg;heart_rate_bpm", "182,9;81.647;60"),
        ("Height (m);Weight;HR", "1,829;81,647 kg;60 bpm"),
        ("PatientSize;PatientWeight;Pulse", "1.829;81.647;60.0"),
        ("height [in];weight_lbs;heart rate (1/min)", "72;180;60"),
    ],
)
def test_the_body_in_any_unit(header, cells, tmp_path):
    (case,) = cases_in(tmp_path, f"id;image;{header}\na;a.nii;{cells}\n", HEART)
    assert case.body == pytest.approx({"height_cm": 182.9, "weight_kg": 81.647, "heart_rate_bpm": 60}, abs=0.03)


def test_phases_pair_by_the_visit_column_or_else_by_the_names(tmp_path):
    rows = [("s0", "ED", "x"), ("s1", "ES", "x"), ("s2", "ed", "y"), ("s3", "end systole", "y")]
    text = "id,patient,phase,session,image\n" + "".join(f"{i},P,{p},{v},{v}/{p}.nii\n" for i, p, v in rows)
    for table in (text, text.replace("session", "remark")):
        found = [(case.phase, case.visit) for case in cases_in(tmp_path, table, HEART)]
        assert found == [("ED", "x"), ("ES", "x"), ("ED", "y"), ("ES", "y")]


def test_series_and_structures_have_columns(tmp_path):
    (case,) = cases_in(tmp_path, "id,t2,adc,hbv,series,adc_series\na,d,d,d,4.0,ep2d ADC\n", CANCER)
    assert [source.series for source in case.inputs.values()] == ["4", "ep2d ADC", None]
    (tmp_path / "manifest.csv").write_text("id,image,LV,myo_path\na,a.nii.gz,x.nii.gz,y.nii.gz\n")
    assert labels(tmp_path, HEART) == {"a": {"lv": "x", "myo": "y"}}


@pytest.mark.parametrize(
    ("task", "files"),
    [
        (HEART, "train/P01/v1_ED train/P01/v1_ES train/P01/v1_ES_gt train/P01/v2_ED test/P02/ED test/-x"),
        (OWN, "a/ct a/liver a/kidney_left b/ct b/label"),
        (CANCER, "a_t2 a_adc a_hbv a_zones a_lesion b_adc"),
    ],
)
def test_a_written_manifest_gives_the_same_cases(task, files, tmp_path):
    cases = find_cases(touch(tmp_path / "data", files), task)
    write_manifest(tmp_path / "out.csv", cases, task)
    assert find_cases(tmp_path / "out.csv", task) == cases


def test_real_data_sets_survive_a_written_manifest(real_data, tmp_path):
    for folder, task in (("acdc", HEART), ("prostate_zones", ZONES), ("prostatex", CANCER)):
        cases = find_cases(real_data / folder, task)
        write_manifest(tmp_path / "out.csv", cases, task)
        assert find_cases(tmp_path / "out.csv", task) == cases
