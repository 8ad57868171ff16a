import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csam_monai.data import Split, as_cases, find_cases
from csam_monai.data.people import people_of
from csam_monai.errors import CsamError
from tests.data.support import HEART, OWN, PLACENTA, touch

NAMES = ["alice", "bob", "carol", "dave", "erin"]


def cohort(pattern, people=5, scans=2):
    """Each path, and the number of its person."""
    return {
        pattern.format(
            p=f"{person + 1:02d}",
            v=scan + 1,
            i=scans * person + scan,
            name=NAMES[person % 5] + "x" * (person // 5),
            phase=("ED", "ES")[scan % 2],
            word=("morning", "evening", "night")[scan % 3],
            letter="abc"[scan % 3],
        ): person
        for person in range(people)
        for scan in range(scans)
    }


def groups(keys):
    return sorted({tuple(index for index, other in enumerate(keys) if other == key) for key in keys})


def judged(paths, task=HEART):
    return people_of([path.split("/") for path in paths], task.conventions)


SEVERAL_SCANS = """
    P{p}/visit{v}  P{p}_visit{v}  visit{v}/P{p}  sub-{p}/ses-{v}/anat/sub-{p}_ses-{v}_cine  subject{p}/sa_{phase}
    P{p}/{phase}/image  {phase}/{p}  {phase}{p}  {p}_{v}  {p}/{v}  1{p}_{word}  {word}/1{p}  {word}_1{p}  {word}_P{p}
    {name}_{word}  {name}/{word}  {name}{v}  {name}_{v}  {name}{phase}  {name}/scan{v}  {name}/scan_{i:03}
    visit{v}/{name}
    P{p}{letter}  1{p}{phase}  P{p}V{v}  X{p}V{v}{phase}  {name}_2020010{v}  2020010{v}_1{p}  202{v}/1{p}  case{p}_{v}
    ABC-0{p}-{v}  HCM_{p}_{word}  MRN12{p}/ACC99{i}  100{p}_10000{i:02}  t{v}/1{p}  1{p}_study{i}  siteA/0{p}_{v}
    train/P{p}/{word}  P{p}_site{letter}  images/{p}-{v}  scan_0{p}_v{v}  {name}/2020-01-0{v}/series4
"""


@pytest.mark.parametrize("task", [HEART, OWN], ids=["heart", "own"])
@pytest.mark.parametrize("people", [5, 40])
def test_a_persons_scans_stay_together_or_are_in_doubt(task, people):
    for pattern in SEVERAL_SCANS.split():
        truth = cohort(pattern, people)
        found = judged(truth, task)
        if task is HEART or not any(person.doubt for person in found):
            assert groups([person.key for person in found]) == groups(list(truth.values())), pattern
            assert len({person.name for person in found}) == people and not any(p.doubt for p in found), pattern


DISTINCT = """
    case_{i:03}  s{i}  {i}  img{i:04}  scan_{i:03}  session{i:02}  site{letter}/0{p}  centre_{v}_0{p}  A{i}B7C{i}
    train/{i:03}/image  imagesTr/liver_{i}  BraTS20_Training_{i:03}  {word}/case_{i:03}  {word}/{i:03}  {word}_{i:03}
    batch{v}/{i:03}  2019_{i:03}  ProstateX-{i:04}/07-07-2011/t2  {name}{letter}/heart  MR_202001{i:02}_1{i:02}
"""


@pytest.mark.parametrize("people", [5, 40])
@pytest.mark.parametrize("pattern", DISTINCT.split())
def test_distinct_people_stay_apart(pattern, people):
    found = judged([*cohort(pattern, people), "mine"])
    assert len({person.key for person in found}) == len({person.name for person in found}) == 2 * people + 1
    assert not any(person.doubt for person in found)


@pytest.mark.parametrize(
    "pattern", ["{name}/{i:03}", "{i:03}_{name}", "{i}_P{p}", "{word}/{name}", "0{v}_0{p}", "x{v}/{name}"]
)
def test_a_shape_that_fits_both_readings_is_in_doubt(pattern):
    assert all(person.doubt for person in judged(cohort(pattern)))


@pytest.mark.parametrize("pattern", ["{name}/{v:03}", "{name}_{v}", "{p}/{v}", "{name}/scan{v}", "{name}/{v}/image"])
@pytest.mark.parametrize("scans", [4, 7, 25])
def test_many_scans_of_a_few_people_are_never_split(pattern, scans):
    truth = cohort(pattern, scans=scans)
    assert groups([person.key for person in judged(truth)]) == groups(list(truth.values()))


@given(st.sampled_from(["P{p}_{v}", "{p}/{v}", "{name}/visit{v}", "{name}_{v}", "1{p}_x{v}"]), st.data())
def test_uneven_cohorts_never_split_a_person_silently(pattern, data):
    everything = cohort(pattern, people=12, scans=14)
    counts = data.draw(st.lists(st.integers(1, 4), min_size=11, max_size=11)) + [14]
    truth = {path: person for index, (path, person) in enumerate(everything.items()) if index % 14 < counts[person]}
    for group in groups(list(truth.values())):
        assert len({person.key for index, person in enumerate(judged(truth)) if index in group}) == 1


def test_a_short_number_above_recurring_long_ones_is_in_doubt():
    assert all(person.doubt for person in judged(["W28/101", "W28/102", "W30/101", "W32/102"]))


def test_train_and_test_numbered_afresh_are_other_people_unless_named_as_patients(tmp_path):
    touch(tmp_path / "a", [f"{part}/case{n}" for part in ("train", "test") for n in (1, 2, 3)])
    cases = find_cases(tmp_path / "a", OWN)
    assert len({case.patient for case in cases}) == 6 and [c.held_out for c in cases] == [True] * 3 + [False] * 3
    touch(tmp_path / "b", "train/P01 train/P02 train/P03 test/P01")
    assert {case.patient for case in Split(find_cases(tmp_path / "b", OWN), "all").train} == {"P02", "P03"}


def test_doubt_stops_a_split_but_not_inference(tmp_path):
    cases = find_cases(touch(tmp_path, cohort("{name}/{i:03}")), OWN)
    assert len(cases) == 10
    with pytest.raises(CsamError, match=r"alice/000, alice/001 may be one person.*--manifest"):
        Split(cases, 0)


@pytest.mark.parametrize("pattern", ["P{p}/visit{v}/sa_X", "X/P{p}_2020010{v}", "{p}_{v}_X", "{name}/{word}/X/image"])
def test_phases_pair_within_a_visit(pattern, tmp_path):
    touch(tmp_path, [path.replace("X", phase) for path in cohort(pattern) for phase in ("ED", "end-systole")])
    visits = {}
    for case in find_cases(tmp_path, HEART):
        visits.setdefault((case.patient, case.visit), []).append(case.phase)
    assert list(visits.values()) == [["ED", "ES"]] * 10


def test_phases_of_different_visits_do_not_pair(tmp_path):
    cases = find_cases(touch(tmp_path, "P01_visit1_ED P01_visit2_ES P02_ED_1 P02_ES_12"), HEART)
    assert [case.visit for case in cases] == ["visit1", "visit2", "", ""]


@pytest.mark.parametrize("pattern", ["{}_{}", "{}/{}"])
def test_the_views_of_a_pregnancy_are_one_patient(pattern, tmp_path):
    touch(tmp_path, [pattern.format(pregnancy, view) for pregnancy in ("m1", "m2") for view in ("axial", "sag")])
    assert [case.patient for case in find_cases(tmp_path, PLACENTA)] == ["m1", "m1", "m2", "m2"]


def dicom(path, study, patient, modality="MR"):
    image = pydicom.Dataset()
    image.file_meta = pydicom.dataset.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    image.preamble = bytes(128)
    image.StudyInstanceUID, image.PatientID, image.Modality = f"2.25.1.{study}", patient, modality
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path)


@pytest.mark.parametrize("folder", ["exam{}/1.dcm", "heap/{}.dcm"])
def test_dicom_says_whose_studies_are(folder, tmp_path):
    for study in range(6):
        dicom(tmp_path / folder.format(study), study, f"H{study // 2}")
    cases = find_cases(tmp_path, OWN)
    assert groups([case.patient for case in cases]) == [(0, 1), (2, 3), (4, 5)]
    assert len({(case.patient, case.visit) for case in cases}) == 6


@pytest.mark.parametrize("patient", ["Anonymous", "12345", ""])
def test_an_anonymisers_constant_joins_nobody(patient, tmp_path):
    for study in range(6):
        dicom(tmp_path / f"exam{study}" / "1.dcm", study, patient)
    assert len({case.patient for case in find_cases(tmp_path, OWN)}) == 6


def test_a_dicom_seg_is_its_studys_label_and_an_rtstruct_is_named(tmp_path):
    for study, kind in enumerate(("SEG", "RTSTRUCT")):
        dicom(tmp_path / f"P0{study}" / "mr" / "1.dcm", study, "")
        dicom(tmp_path / f"P0{study}" / "drawn.dcm", study, "", kind)
    assert [case.label.path for case in find_cases(tmp_path, OWN, labelled=True)] == [tmp_path / "P00" / "drawn.dcm"]
    with pytest.raises(CsamError, match="RTSTRUCT"):
        find_cases(tmp_path / "P01", OWN, labelled=True)


def test_a_table_without_paths_still_says_who_is_who(tmp_path):
    touch(tmp_path, "s0 s1 s2 s3")
    (tmp_path / "key.csv").write_text("Scan;Subject ID\ns0;A\ns1;A\ns2.nii.gz;B\ns3;B\n")
    assert [case.patient for case in find_cases(tmp_path, OWN)] == ["A", "A", "B", "B"]


def test_records_follow_the_same_rules(tmp_path):
    def patients(pattern):
        cases = as_cases([{"image": str(tmp_path / f"{path}.nii"), "label": "a.nii"} for path in cohort(pattern)])
        assert len({case.id for case in cases}) == 10
        return [case.patient for case in cases]

    assert patients("P{p}/visit{v}") == [f"P0{person}" for person in range(1, 6) for _ in range(2)]
    assert len(set(patients("{word}/{name}"))) == 1


def test_real_names(real_data):
    assert len({case.patient for case in find_cases(real_data / "sunnybrook" / "stacks", HEART)}) == 22
    (case,) = find_cases(real_data / "prostatex" / "dicom", OWN)
    assert (case.id, case.patient) == ("ProstateX-0000_07-07-2011", "ProstateX-0000")
