import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from csam_monai.errors import CsamError
from csam_monai.geometry import Stack
from csam_monai.io import read_scan
from csam_monai.io.dicom_seg import write_dicom_seg
from csam_monai.tasks.prostate.codes import CODES


def canonical(scan):
    stack = Stack.of(scan.grid)
    return stack.from_stored(scan.array), stack.grid


def assert_same(first, second):
    (a, grid_a), (b, grid_b) = canonical(first), canonical(second)
    assert np.array_equal(a, b) and grid_a.matches(grid_b)


@pytest.fixture
def study(real_data):
    return real_data / "prostatex" / "dicom" / "ProstateX-0000"


@pytest.fixture
def t2_copy(study, tmp_path):
    (tmp_path / "t2").mkdir()
    return [shutil.copyfile(file, tmp_path / "t2" / file.name) for file in sorted(study.glob("*/4.*/*"))]


@pytest.mark.parametrize("name", ["uncompressed", "jpeg2000", "jpeg_lossless", "enhanced_siemens"])
def test_volumes_are_itks(name, real_data, tmp_path):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(real_data / "dicom" / name))
    sitk.WriteImage(sitk.ReadImage(files if len(files) > 1 else files[0]), tmp_path / "itk.nii")
    assert_same(read_scan(real_data / "dicom" / name), read_scan(tmp_path / "itk.nii"))


@pytest.mark.parametrize("name", ["gantry_tilt", "mixed_orientation", "missing_slice"])
def test_irregular_series_are_refused_by_name(name, real_data):
    with pytest.raises(CsamError, match=f"found (a )?{name.replace('_', ' ')}"):
        read_scan(real_data / "dicom" / name)


@pytest.mark.parametrize("kind", ["t2", "adc", "hbv"])
def test_a_study_gives_the_series_that_is_needed(kind, study, real_data):
    assert_same(read_scan(study, kind), read_scan(real_data / "prostatex" / "nifti" / f"ProstateX-0000_{kind}.nii.gz"))


def test_raw_diffusion_gives_its_highest_b_value(study):
    (folder,) = study.glob("*/6.*")
    means = [d.pixel_array.mean() for d in map(pydicom.dcmread, folder.iterdir()) if "b800" in d.SequenceName]
    assert read_scan(folder, "hbv").array.mean() == pytest.approx(np.mean(means), rel=1e-4)
    with pytest.raises(CsamError, match="3 images at each position"):
        read_scan(folder, "mr")


def test_an_ambiguous_study_lists_its_series(study):
    with pytest.raises(CsamError, match=r"t2_tse_sag.*t2_tse_tra.*--series"):
        read_scan(study, "mr")
    assert read_scan(study, "mr", "5").grid.plane == "coronal"


def test_slices_are_ordered_by_position_alone(t2_copy, study):
    for number, file in zip(np.random.default_rng(0).permutation(len(t2_copy)), t2_copy, strict=True):
        dataset = pydicom.dcmread(file)
        dataset.InstanceNumber = int(number)
        dataset.save_as(file.with_name(f"IM{number}"))
        file.unlink()
    assert_same(read_scan(t2_copy[0].parent, "t2"), read_scan(study, "t2"))


def test_uneven_spacing(t2_copy):
    dataset = pydicom.dcmread(t2_copy[4])
    dataset.ImagePositionPatient[2] = round(dataset.ImagePositionPatient[2] + 0.8, 4)
    dataset.save_as(t2_copy[4])
    with pytest.raises(CsamError, match="uneven slice spacing"):
        read_scan(t2_copy[0].parent, "t2")


@pytest.mark.parametrize("kept", [200, 3000, 50000])
@pytest.mark.parametrize("index", [0, 7])
def test_a_truncated_file_is_named_even_at_the_end_of_the_stack(t2_copy, index, kept):
    t2_copy[index].write_bytes(t2_copy[index].read_bytes()[:kept])
    with pytest.raises(CsamError, match=t2_copy[index].name):
        read_scan(t2_copy[0].parent, "t2")


def test_a_cine_is_ordered_by_trigger_time(t2_copy):
    for file in t2_copy:
        dataset = pydicom.dcmread(file)
        dataset.TriggerTime = 40
        dataset.save_as(file)
        dataset.TriggerTime, dataset.SOPInstanceUID = 0, pydicom.uid.generate_uid()
        dataset.PixelData = (dataset.pixel_array + 1).tobytes()
        dataset.save_as(file.with_name(f"z{file.name}"))
    cine = read_scan(t2_copy[0].parent, "cine").array
    assert cine.shape == (384, 384, 19, 2) and np.array_equal(cine[..., 0], cine[..., 1] + 1)


@pytest.mark.parametrize("folder", ["prostatex/dicom", "dicom/enhanced_siemens"])
def test_dicom_seg_reads_back_by_position_and_reference(folder, real_data, tmp_path):
    source, kind = real_data / folder, "mr" if "enhanced" in folder else "t2"
    if "enhanced" in folder:  # its anonymiser took the frame of reference
        scan = read_scan(source, kind)
        with pytest.raises(CsamError, match="no FrameOfReferenceUID"):
            write_dicom_seg(tmp_path / "seg.dcm", scan.array > 0, scan, {"lesion": 1}, "test")
        dataset, source = pydicom.dcmread(scan.dicom_files[0]), tmp_path / "enhanced.dcm"
        dataset.FrameOfReferenceUID = pydicom.uid.generate_uid()
        dataset.save_as(source)
    scan = read_scan(source, kind)
    mask = np.digitize(scan.array, np.percentile(scan.array, [60, 90])).astype(np.uint8)
    write_dicom_seg(tmp_path / "seg.dcm", mask, scan, {"peripheral_zone": 1, "transition_zone": 2}, "test", CODES)

    seg, rebuilt = pydicom.dcmread(tmp_path / "seg.dcm"), np.zeros_like(mask)
    sources = {pydicom.dcmread(file).SOPInstanceUID for file in scan.dicom_files}
    for plane, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        corner = np.array([*groups.PlanePositionSequence[0].ImagePositionPatient, 1], float) * (-1, -1, 1, 1)
        index = round((np.linalg.inv(scan.grid.affine) @ corner)[2])
        rebuilt[:, :, index][plane.T > 0] = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID in sources
    assert np.array_equal(rebuilt, mask)
    assert [s.SegmentedPropertyTypeCodeSequence[0].CodeValue for s in seg.SegmentSequence] == ["279706003", "399384005"]
