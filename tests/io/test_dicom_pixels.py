import logging
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest

from csam_monai.geometry import Stack
from csam_monai.io import read_scan
from csam_monai.io.dicom_series import identity_of, looks_like_dicom
from tests.io.dicom_support import OBLIQUE, cine, save, stack, values

PHILIPS = {"Manufacturer": "Philips"}
RESCALED = {"RescaleSlope": 2, "RescaleIntercept": 10}


def scale_slope(slope):
    return {"private": [(0x20050010, "LO", "Philips MR Imaging DD 001"), (0x2005100E, "FL", slope)]}


def real_world(slope, units=None):
    item, code = pydicom.Dataset(), pydicom.Dataset()
    item.RealWorldValueSlope, item.RealWorldValueIntercept = slope, 0.0
    code.CodeValue = units or "1"
    item.MeasurementUnitsCodeSequence = [code]
    return {"RealWorldValueMappingSequence": [item]}


def assert_is_dcm2niixs(folder, kind, out):
    if not shutil.which("dcm2niix"):
        pytest.skip("dcm2niix is not on PATH")
    subprocess.run(["dcm2niix", "-z", "n", "-f", "reference", "-o", out, folder], check=True, capture_output=True)
    ours, theirs = read_scan(folder, kind), read_scan(next(out.glob("reference*.nii")))
    first, second = Stack.of(ours.grid), Stack.of(theirs.grid)
    assert first.grid.matches(second.grid)
    assert np.allclose(first.from_stored(ours.array), second.from_stored(theirs.array), rtol=1e-5)


VARIANTS = {
    "signed": {},
    "oblique": {"plane": OBLIQUE},
    "rescaled": RESCALED,
    "shown as a negative": {"PhotometricInterpretation": "MONOCHROME1"},
    "bits above the stored ones": {"PixelRepresentation": 0, "BitsStored": 12, "HighBit": 11},
    "real world": PHILIPS | real_world(3.0),
    "real world, of another maker": {"Manufacturer": "SIEMENS"} | real_world(3.0),
    "real world and rescaled": PHILIPS | real_world(3.0) | RESCALED,
    "scale slope": PHILIPS | RESCALED | scale_slope(0.25),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_values_and_geometry_are_dcm2niixs(name, tmp_path):
    assert_is_dcm2niixs(save(tmp_path / "in", stack(4, -20, **VARIANTS[name])), "mr", tmp_path)


def test_a_real_cine_is_dcm2niixs(real_data, tmp_path, caplog):
    folder = real_data / "sunnybrook" / "dicom" / "SCD0000101"
    with caplog.at_level(logging.WARNING):
        assert 60 < read_scan(folder, "cine").facts["heart_rate_bpm"] < 100
    assert not caplog.records
    assert_is_dcm2niixs(folder, "cine", tmp_path)


@pytest.mark.parametrize(
    "scale",
    [
        real_world(20.0),
        real_world(2e-5, "mm2/s"),
        {"RescaleSlope": 0.02, "RescaleType": "10^-3 mm^2/s"},
        PHILIPS | {"RescaleSlope": 20} | scale_slope(50),
    ],
)
def test_adc_comes_in_its_usual_units(scale, tmp_path):
    folder = save(tmp_path, stack(7, 50, ImageType=["DERIVED", "PRIMARY", "ADC"], **scale))
    assert values(read_scan(folder, "adc"))[0] == 1000


def test_an_image_stored_as_a_negative_is_restored(tmp_path):
    images, signal = stack(4, 0, PhotometricInterpretation="MONOCHROME1"), np.pad([[500, 900]], ((2, 3), (3, 3)))
    for one in images:
        one.PixelData = (4095 - signal).astype(np.int16).tobytes()
    assert np.array_equal(read_scan(save(tmp_path, images)).array[..., 0], signal.T)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_need_no_preamble(implicit, tmp_path):
    for k, one in enumerate(stack(4, 100, PatientID="p1")):
        del one.file_meta
        one.save_as(tmp_path / f"IM{k}", implicit_vr=implicit, little_endian=True)
    (tmp_path / "notes").write_text("not a scan")
    assert not looks_like_dicom(tmp_path / "notes") and identity_of(tmp_path / "IM0").patient == "p1"
    assert values(read_scan(tmp_path)) == list(range(100, 106))


def test_each_header_is_parsed_once_until_its_file_changes(tmp_path, monkeypatch):
    folder, parsed, parse = save(tmp_path, cine(5, 100)), [], pydicom.filereader.read_partial
    monkeypatch.setattr(pydicom.filereader, "read_partial", lambda *a, **k: parsed.append(a) or parse(*a, **k))
    assert {identity_of(file).study for file in folder.iterdir()} == {"2.25.1"}
    with ThreadPoolExecutor(4) as pool:
        assert {values(scan)[0][0] for scan in pool.map(read_scan, [folder] * 8, ["cine"] * 8)} == {100}
    assert len(parsed) == 18
    assert read_scan(save(tmp_path, cine(5, 0, RescaleIntercept=7)), "cine").array.min() == 7
