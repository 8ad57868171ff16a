import highdicom as hd
import numpy as np
import pydicom
import pytest

from csam_monai.errors import CsamError
from csam_monai.geometry import resample
from csam_monai.io import read_scan
from csam_monai.io.dicom_seg import TISSUE, is_dicom_seg, read_dicom_seg, seg_written_by_us, write_dicom_seg
from tests.io.dicom_support import OBLIQUE, cine, enhanced, image, per_slice, save, stack

LABELS = {"wall": 1, "Höhle": 5}


def assert_reads_back(path, mask, scan):
    segments = read_dicom_seg(path)
    assert [name for name, _ in segments] == list(LABELS)
    for name, segment in segments:
        assert np.array_equal(resample(segment.array, segment.grid, scan.grid, nearest=True), mask == LABELS[name])


@pytest.mark.parametrize("study", ["per slice", "enhanced", "real"])
def test_a_cine_gets_a_file_per_frame_that_refers_to_its_images(study, tmp_path, request):
    if study == "real":
        folder = request.getfixturevalue("real_data") / "sunnybrook" / "dicom"
    else:
        folder = save(
            tmp_path / "in", per_slice(5, 100, plane=OBLIQUE) if study == "per slice" else enhanced(cine(5, 0))
        )
    scan = read_scan(folder, "cine")
    mask = np.array([0, 1, 5], np.uint8)[scan.array.astype(int) % 3]
    written = write_dicom_seg(tmp_path / "a_seg.dcm", mask, scan, LABELS, "test", frames={"ED": 0, "ES": 2})
    assert [path.name for path in written] == ["a_seg_ED.dcm", "a_seg_ES.dcm"]
    assert is_dicom_seg(written[1]) and seg_written_by_us(written[1])
    assert_reads_back(written[1], mask[..., 2], scan)

    sources = {one.SOPInstanceUID: one for one in map(pydicom.dcmread, {path for path, _ in scan.dicom_images[2]})}
    seg = hd.seg.segread(written[1])
    for plane, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        pixels = sources[reference.ReferencedSOPInstanceUID].pixel_array.reshape(-1, *plane.shape)
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert np.array_equal(plane, pixels[reference.get("ReferencedFrameNumber", 1) - 1] % 3 == number)
    listed = {(series, instance) for _, series, instance in seg.get_source_image_uids()}
    assert listed == {(one.SeriesInstanceUID, uid) for uid, one in sources.items()}


@pytest.mark.parametrize("encoding", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_writers_omitted_frames_are_empty(encoding, tmp_path):
    blank = dict.fromkeys(["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"])
    images = stack(4, 0, plane=OBLIQUE, SpacingBetweenSlices=10, **blank)
    scan = read_scan(save(tmp_path / "in", images))
    numbered = np.zeros(scan.array.shape, np.uint8)
    numbered[2:5, 1:3, 1], numbered[6, 4, [1, 4]] = 1, 2
    tissue = pydicom.sr.coding.Code(*TISSUE)
    segments = [hd.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate(LABELS, 1)]
    seg = hd.seg.Segmentation(images, numbered.T, encoding, segments, hd.UID(), 1, hd.UID(), 1, "other", "m", "1", "1")
    seg.SpecificCharacterSet = "ISO_IR 100"
    seg.save_as(tmp_path / "seg.dcm")
    assert not seg_written_by_us(tmp_path / "seg.dcm")
    assert_reads_back(tmp_path / "seg.dcm", np.array([0, 1, 5])[numbered], scan)


@pytest.mark.parametrize("read", [read_dicom_seg, read_scan])
def test_contours_are_refused_by_name(read, tmp_path):
    contours = image(1, 0, 0, Modality="RTSTRUCT", SOPClassUID=pydicom.uid.RTStructureSetStorage)
    del contours.PixelData, contours.Rows
    with pytest.raises(CsamError, match="found an RTSTRUCT"):
        read(save(tmp_path, [contours]) / "IM0")
