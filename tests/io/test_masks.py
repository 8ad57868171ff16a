"""A mask means what it says."""

import re
from itertools import permutations

import nibabel as nib
import numpy as np
import pydicom
import pytest
from fire.parser import DefaultParseValue

from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import Source, read_scan
from csam_monai.io.mask_rules import MaskRules
from csam_monai.io.masks import IGNORED, label_named, stored_labels
from csam_monai.tasks import format_1
from csam_monai.tasks.prostate.masks import ZONES
from csam_monai.tasks.prostate.task import CancerTask, ZonesTask
from csam_monai.transforms import LoadScansd
from tests.io.masks import AFFINE, HEART, cancer, heart, labels, loaded, moved, renumbered, save_segments
from tests.support import save


def stored(folder, array, names=None):
    return Source(save(folder / "mask.nii", array, AFFINE), names=names)


def parts(folder, **arrays):
    files = {name: save(folder / f"{name}.nii", array.astype(np.uint8) * 255, AFFINE) for name, array in arrays.items()}
    return Source(folder, parts=files)


def advised(error):
    """The --label_values in a message, as the command line would read it."""
    return DefaultParseValue(re.search(r"--label_values '(.*?)'", str(error.value))[1])


@pytest.mark.parametrize(
    ("task", "names", "label"),
    [
        (heart(), ["LV", "Left Ventricle", "lv_cavity", "heart_ventricle_left", "LVBloodPool", "LV-mask"], 3),
        (heart(), ["Myo", "LV myocardium", "MLV", "Myocardium of left ventricle"], 2),
        (heart(), ["RV myocardium", "LA", "ventricle", "Segment_1", "", "LV epi"], None),
        (cancer(), ["csPCa", "Tumour 2", "Lesions", "clinically significant prostate cancer"], 1),
        (cancer(), ["benign lesion", "non-cancer", "no tumor", "insignificant PCa", "lesion (benign)"], None),
    ],
)
def test_a_tasks_names(task, names, label):
    assert [label_named(name, task.labels, task.mask_rules) for name in names] == [label] * len(names)


def test_a_labels_own_name_in_any_spelling():
    own = {"left_kidney": 1, "kidney tumour": 2, "class_3": 3, "Leber": 4, "T1": 5}
    names = ["Kidney_L", "KidneyTumors", "Class 3", "LEBER", "t1", "kidney", "class_4", "T2"]
    assert [label_named(name, own, MaskRules()) for name in names] == [1, 2, 3, 4, 5, None, None, None]


def test_names_beat_numbers_and_ignore_is_kept(tmp_path):
    mask = renumbered(3, 2, 1)
    mask[:3] = 4
    result = labels(tmp_path, stored(tmp_path, mask, {0: "background", 1: "LV", 2: "myo", 3: "RV", 4: "ignore"}))
    assert np.array_equal(result, np.where(mask == 4, IGNORED, HEART))


def test_a_benign_lesion_is_not_cancer_even_in_a_stored_run(tmp_path):
    run = format_1.task(name="t", inputs={"image": "t2"}, labels={"lesion": 1}, label_values=dict.fromkeys("2345", 1))
    named = stored(tmp_path, HEART, {1: "prostate", 2: "benign lesion", 3: "tumor"})
    assert np.array_equal(labels(tmp_path, named, run), HEART == 3)
    assert np.array_equal(labels(tmp_path, named, cancer(label_values={2: 1})), HEART >= 2)
    assert np.array_equal(labels(tmp_path, stored(tmp_path, HEART), run), HEART > 0)  # unnamed grades
    with pytest.raises(CsamError, match=r"value 2 \('indolent'\), 3"):
        labels(tmp_path, stored(tmp_path, HEART, {1: "lesion", 2: "indolent"}), run)


def test_label_values_take_any_value_or_name(tmp_path):
    task = Task("t", {"image": "mr"}, {"a": 1}, {"-1": "ignore", 1000: "a", "Other Thing": 0})
    mask = stored(tmp_path, renumbered(-1, 1000, 63).astype(np.float32), {63: "other_thing"})
    assert np.array_equal(labels(tmp_path, mask, task), renumbered(IGNORED, 1, 0))
    sparse = Task("t", {"image": "mr"}, {"a": 1}, {0: "ignore", 2: 0, 3: 0})
    assert np.array_equal(labels(tmp_path, stored(tmp_path, HEART), sparse), np.array([IGNORED, 1, 0, 0])[HEART])
    with pytest.raises(CsamError, match="not among"):
        heart(label_values={1: 4})


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        ((1, 2, 255), None, "value 255;"),
        ((1, 2, 3), {1: "RV", 2: "scar", 3: "LV"}, r"value 2 \('scar'\)"),
        ((1, 2, 3), {1: "LV", 2: "Myo", 3: "Segment_3"}, r"value 3 \('Segment_3'\)"),
    ],
)
def test_a_value_in_doubt_is_refused(values, names, message, tmp_path):
    with pytest.raises(CsamError, match=f"{message}.*--label_values"):
        labels(tmp_path, stored(tmp_path, renumbered(*values), names))


@pytest.mark.parametrize("value", [0.5, np.nan, np.inf])
def test_values_must_be_whole(value, tmp_path):
    with pytest.raises(CsamError, match="whole numbers"):
        labels(tmp_path, stored(tmp_path, np.where(HEART == 1, value, 0)))


@pytest.mark.parametrize(
    ("layers", "segments"),
    [
        ([renumbered(3, 2, 1)], [("LV", 1, 0), ("Myocardium", 2, 0), ("RV", 3, 0)]),
        ([HEART], [("Segment_1", 1, 0), ("Segment_2", 2, 0), ("Segment_3", 3, 0)]),
        ([renumbered(1, 2, 2), HEART == 3], [("RV", 1, 0), ("Myocardium", 2, 0), ("LV", 1, 1)]),
        ([renumbered(1, 2, 2), HEART == 3], [("Segment_1", 1, 0), ("Segment_2", 2, 0), ("Segment_3", 1, 1)]),
        ([HEART == 3, HEART == 1, HEART == 2], [("LV",), ("RV",), ("Myo",)]),
    ],
)
def test_slicers_segments_layers_and_cropped_extent(layers, segments, tmp_path):
    cropped = [layer[4:33, 11:35, 1:5] for layer in layers]
    path = save_segments(tmp_path / "a.seg.nrrd", cropped, segments, moved((4, 11, 1)))
    assert np.array_equal(labels(tmp_path, path), HEART)


def test_layers_are_not_frames_and_an_empty_segmentation_is_empty(tmp_path):
    with pytest.raises(CsamError, match="segmentation in layers"):
        read_scan(save_segments(tmp_path / "a.seg.nrrd", [HEART == 1, HEART == 3], [("RV",), ("LV",)]))
    empty = save_segments(tmp_path / "b.seg.nrrd", [np.zeros((1, 1, 1))], [("LV", 1, 0)], np.eye(4))
    assert not labels(tmp_path, empty).any()


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def save_dicom_seg(path, structures, modality="SEG"):
    """As viewers write it: a frame for each slice of each segment that is not empty."""
    lps = np.diag([-1, -1, 1, 1]) @ AFFINE
    masks = dict(enumerate(structures.values(), 1))
    frames = [(number, z) for number, mask in masks.items() for z in np.flatnonzero(mask.any(axis=(0, 1)))]
    seg = item(Modality=modality, SOPClassUID=pydicom.uid.SegmentationStorage, SOPInstanceUID="2.25.1")
    seg.SegmentationType, seg.MaximumFractionalValue = "FRACTIONAL", 255
    seg.SegmentSequence = [item(SegmentNumber=n, SegmentLabel=name) for n, name in enumerate(structures, 1)]
    orientation = item(ImageOrientationPatient=(lps[:3, :2].T.ravel() / 2).round(6).tolist())
    measures = item(PixelSpacing=[2, 2], SliceThickness=8)
    seg.SharedFunctionalGroupsSequence = [
        item(PlaneOrientationSequence=[orientation], PixelMeasuresSequence=[measures])
    ]
    seg.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(lps @ [0, 0, z, 1])[:3].round(4).tolist())],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
        )
        for number, z in frames
    ]
    seg.set_pixel_data(np.array([masks[number][..., z].T * 255 for number, z in frames], np.uint8), "MONOCHROME2", 8)
    seg.save_as(path, enforce_file_format=True)
    return path


def test_dicom_seg_is_read_by_its_labels_and_rtstruct_is_refused(tmp_path):
    structures = {"Left ventricle": HEART == 3, "RV": HEART == 1, "Myocardium": HEART >= 2}
    path = save_dicom_seg(tmp_path / "seg.dcm", structures)
    assert np.array_equal(labels(tmp_path, path), HEART)
    scan, names = stored_labels(path)
    assert names == {1: "Left ventricle", 2: "Myocardium", 3: "RV"}
    assert np.array_equal(scan.array, renumbered(3, 2, 1)[..., 1:-1])
    with pytest.raises(CsamError, match="RTSTRUCT"):
        labels(tmp_path, save_dicom_seg(tmp_path / "rt.dcm", structures, "RTSTRUCT"))


def test_one_file_per_structure(tmp_path):
    source = parts(tmp_path, lv=HEART == 3, myocardium=HEART >= 2, rv=HEART == 1, aorta=HEART > 0, liver=HEART == 0)
    assert np.array_equal(labels(tmp_path, source), HEART)
    assert "the mask's other structures were left out: liver" in loaded(tmp_path, source)["facts"].warnings
    two = parts(tmp_path, lesion_1=HEART == 1, lesion_2=HEART == 3, prostate=HEART > 0)
    assert np.array_equal(labels(tmp_path, two, cancer()), renumbered(1, 0, 1))


@pytest.mark.parametrize(
    ("task", "arrays", "message"),
    [
        (heart(), {"lv": HEART == 3, "rv": np.roll(HEART == 3, 4, 0)}, "also marked as"),
        (heart(), {"lv": HEART == 3, "rv": HEART == 3}, "100% of .* also marked as"),
        (heart(), {"lv": HEART == 3, "epi": HEART >= 2}, '"epi": LABEL'),
        (cancer(), {"lesion": HEART == 3, "finding": HEART == 1}, '"finding": LABEL'),
    ],
)
def test_structures_in_doubt_are_refused(task, arrays, message, tmp_path):
    with pytest.raises(CsamError, match=message):
        labels(tmp_path, parts(tmp_path, **arrays), task)


def test_a_label_map_is_not_one_structure(tmp_path):
    with pytest.raises(CsamError, match="1, 2, 3 in the file of one structure"):
        labels(tmp_path, Source(tmp_path, parts={"lv": save(tmp_path / "lv.nii", HEART, AFFINE)}))


def test_stored_labels_number_parts_by_name_on_a_grid_that_holds_them(tmp_path):
    left = save(tmp_path / "a.nii", (HEART == 3)[16:].astype(np.uint8), moved((16, 0, 0)))
    right = save(tmp_path / "b.nii", (HEART == 1)[:20].astype(np.uint8), AFFINE)
    scan, names = stored_labels(Source(tmp_path, parts={"spleen": right, "liver": left}))
    assert names == {1: "liver", 2: "spleen"} and np.array_equal(scan.array, renumbered(2, 0, 1))
    assert np.allclose(scan.grid.affine, AFFINE, atol=1e-4)
    scan, names = stored_labels(stored(tmp_path, renumbered(63, 1000, 0), {63: "liver", 1000: "Segment_2"}))
    assert names == {63: "liver"} and np.array_equal(scan.array, renumbered(63, 1000, 0))


@pytest.mark.parametrize(
    "values", [*list(permutations((1, 2, 3)))[1:], (0, 2, 1), (0, 1, 2), (0, 0, 1), (0, 1, 0), (3, 0, 1)]
)
def test_a_misnumbered_heart_is_refused_with_the_option_that_mends_it(values, tmp_path):
    mask = stored(tmp_path, renumbered(*values))
    with pytest.raises(CsamError, match="enclose") as error:
        labels(tmp_path, mask)
    mended = labels(tmp_path, mask, heart(label_values=advised(error)))
    assert np.array_equal(mended, HEART * (renumbered(*values) > 0))


@pytest.mark.parametrize("values", [(0, 0, 3), (1, 0, 0), (0, 2, 0), (0, 2, 3), (1, 0, 3), (1, 2, 0), (0, 0, 0)])
def test_a_heart_with_only_some_structures_passes(values, tmp_path):
    assert np.array_equal(labels(tmp_path, stored(tmp_path, renumbered(*values))), renumbered(*values))


def test_the_advice_builds_on_the_option_given_and_the_user_may_insist(tmp_path):
    mask = stored(tmp_path, renumbered(63, 126, 255))
    with pytest.raises(CsamError) as error:
        labels(tmp_path, mask, heart(label_values={63: 3, 126: 2, 255: 1}))
    assert advised(error) == {63: 1, 126: 2, 255: 3}
    data = loaded(tmp_path, stored(tmp_path, renumbered(3, 2, 1)), heart(label_values={1: 1, 3: 3}))
    assert any("labelled as the right ventricle" in warning for warning in data["facts"].warnings)


def test_real_zones_pass_and_are_refused_when_swapped(real_data, tmp_path):
    task = ZonesTask("t", {"image": "t2"}, ZONES)
    for path in sorted((real_data / "prostate_zones" / "labelsTr").glob("*.nii.gz"))[::4]:
        scan = read_scan(path)
        mask = scan.array.astype(np.uint8)
        assert np.array_equal(LoadScansd(task=task).label_on(scan, path), mask)
        swapped = save(tmp_path / "swapped.nii", renumbered(2, 1, mask=mask), scan.grid.affine)
        with pytest.raises(CsamError) as error:
            LoadScansd(task=task).label_on(scan, swapped)
        assert advised(error) == {1: 2, 2: 1}
    with pytest.raises(CsamError, match="Renumber it: 1 peripheral_zone"):
        LoadScansd(task=CancerTask("t", {"t2": "t2", "zones": "zones"}, {"lesion": 1}))({"t2": path, "zones": swapped})


def test_real_hearts_pass(real_data):
    loader = LoadScansd(task=heart())
    for path in [
        *sorted(real_data.glob("acdc/training/*/*_gt.*"))[::10],
        *real_data.glob("sunnybrook/stacks/*ES_gt.*"),
    ]:
        assert np.array_equal(loader.label_on(read_scan(path), path), nib.load(path).dataobj)
