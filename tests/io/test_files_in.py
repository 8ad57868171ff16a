import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from csam_monai.errors import CsamError
from csam_monai.io import read_scan
from csam_monai.io.itk import write_itk
from csam_monai.io.nifti import to_nifti, write_nifti, written_by_us
from tests.support import noise, save
from tests.test_geometry import affine


@pytest.mark.parametrize("ending", [".mha", ".mhd", ".nrrd", ".nii"])
def test_formats_agree(ending, tmp_path):
    original = read_scan(save(tmp_path / "a.nii.gz", noise(), affine((0.6, 0.6, 3), (20, 5, 0), (4, 5, 6))))
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii.gz"), tmp_path / f"b{ending}")
    scan = read_scan(tmp_path / f"b{ending}")
    assert np.array_equal(scan.array, original.array) and scan.grid.matches(original.grid)


def test_a_4d_mask_survives_nrrd(tmp_path):
    array, placed = noise(shape=(5, 6, 7, 3)), affine((1, 2, 3), (10, 20, 30), (1, 2, 3))
    write_itk(tmp_path / "a.nrrd", array, placed)
    scan = read_scan(tmp_path / "a.nrrd")
    assert np.array_equal(scan.array, array) and np.allclose(scan.grid.affine, placed)


def with_pixdim(path, sform, pixdim):
    image = nib.Nifti1Image(noise(), np.diag([*sform, 1.0]))
    image.header.set_zooms(pixdim)
    nib.save(image, path)
    return path


def test_an_sform_left_at_1_mm_yields_to_pixdim_and_the_mask_keeps_both(tmp_path):
    scan = read_scan(with_pixdim(tmp_path / "a.nii.gz", (-1, -1, 1), (1.5, 1.5, 10)))
    assert scan.grid.voxel_ml == pytest.approx(0.0225)
    write_nifti(tmp_path / "mask.nii.gz", to_nifti(np.ones(scan.grid.shape, np.uint8), scan))
    mask, source = nib.load(tmp_path / "mask.nii.gz"), nib.load(tmp_path / "a.nii.gz")
    assert np.array_equal(mask.affine, source.affine) and mask.header.get_zooms() == source.header.get_zooms()
    assert mask.get_data_dtype() == np.uint8


def test_two_different_spacings_are_refused(tmp_path):
    with pytest.raises(CsamError, match=r"sform but .* pixdim"):
        read_scan(with_pixdim(tmp_path / "a.nii.gz", (2, 2, 4), (1.5, 1.5, 10)))


@pytest.mark.parametrize("damage", ["cut", "bit", "empty"])
@pytest.mark.parametrize("name", ["a.nii.gz", "a.mha"])
def test_damaged_files_are_named(name, damage, tmp_path):
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(noise()), path, useCompression=True)
    content = bytearray(path.read_bytes())
    content[-2000] ^= 1
    path.write_bytes({"cut": content[:3000], "bit": content, "empty": b""}[damage])
    with pytest.raises(CsamError, match=f"{name}.*corrupt"):
        read_scan(path)


@pytest.mark.parametrize(
    ("shape", "message"), [((30000, 30000, 3000), "the limits"), ((1000, 1000, 1000), "too short")]
)
def test_a_header_is_not_taken_at_its_word(shape, message, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(CsamError, match=message):
        read_scan(tmp_path / "a.nii.gz")


def test_a_metaimage_beyond_the_limits(tmp_path):
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 5000 5000 5000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(CsamError, match="the limits"):
        read_scan(tmp_path / "a.mha")


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_what_we_write_holds_no_text_from_the_scan(kind, tmp_path):
    image = kind(noise(), np.eye(4))
    for field in {"descrip", "aux_file", "intent_name", "db_name"} & set(image.header):
        image.header[field] = b"SURNAME"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"SURNAME"))
    nib.save(image, tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    for predicted in (False, True):
        assert b"SURNAME" not in to_nifti(scan.array, scan, predicted=predicted).to_bytes()


def test_a_prediction_is_ours_until_it_is_edited(tmp_path):
    scan, path = read_scan(save(tmp_path / "a.nii", noise())), tmp_path / "mask.nii.gz"
    mask = (scan.array > 1000).astype(np.uint8)
    write_nifti(path, to_nifti(mask, scan))
    assert not written_by_us(path)
    write_nifti(path, to_nifti(mask, scan, predicted=True))
    assert written_by_us(path)
    header = nib.load(path).header
    header.set_data_dtype(np.int16)
    nib.save(nib.Nifti1Image(mask, None, header), path)
    assert written_by_us(path)
    mask[0, 0, 0] ^= 1
    nib.save(nib.Nifti1Image(mask, None, header), path)
    assert not written_by_us(path)
