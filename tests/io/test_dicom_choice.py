import numpy as np
import pydicom
import pytest

from csam_monai.errors import CsamError
from csam_monai.io import Source, read_scan
from tests.io.dicom_support import OBLIQUE, SAGITTAL, cine, enhanced, image, per_slice, save, stack, values

CINE = [[100 + k + 10 * t for t in range(3)] for k in range(6)]
STACK = [100 + k for k in range(6)]
PHASE = ["ORIGINAL", "PRIMARY", "P"]
EARLY, LATE = {"AcquisitionTime": "100000"}, {"AcquisitionTime": "101500"}
GE_PHASE = [(0x00430010, "LO", "GEMS_PARM_01"), (0x0043102F, "SS", 1)]


def perfusion():
    return [one for t in range(4) for one in stack(30, 0, TriggerTime=200 + t, SequenceName="tfl")]


def numbered_at_random(images):
    for one, number in zip(images, np.random.default_rng(1).permutation(len(images)), strict=True):
        one.InstanceNumber = int(number)
    return images


CINES = {
    "series per slice": lambda: [per_slice(5, 100)],
    "two slices per series": lambda: [cine(5 + k, 100, [2 * k, 2 * k + 1]) for k in range(3)],
    "beside long axes": lambda: [
        per_slice(5, 100),
        cine(2, 0, [0], plane=SAGITTAL),
        cine(3, 0, range(3), plane=OBLIQUE),
    ],
    "beside an axial cine": lambda: [cine(5, 100, plane=OBLIQUE), cine(6, 0, range(9))],
    "beside a planning scan": lambda: [cine(5, 100), stack(4, 0, range(3), SeriesDescription="short-axis")],
    "beside a planning slice": lambda: [per_slice(5, 100), cine(20, 0, [2.4])],
    "beside perfusion": lambda: [cine(5, 100), perfusion()],
    "beside tagging": lambda: [per_slice(5, 100), per_slice(20, 0, [1, 3], SequenceName="*fl2d1")],
    "beside a derived copy": lambda: [per_slice(5, 100), cine(20, 0, ImageType=["DERIVED", "SECONDARY"])],
    "with phase images": lambda: [cine(5, 100), cine(5, 0, ImageType=PHASE)],
    "phase images of one slice": lambda: [per_slice(5, 100), cine(5, 0, [0], ImageType=PHASE)],
    "GE's b-value attribute in use": lambda: [cine(5, 100, ScanningSequence="GR", private=[(0x00431039, "IS", 16)])],
    "with GE's phase images": lambda: [cine(5, 100), cine(5, 0, private=GE_PHASE)],
    "a slice repeated": lambda: [cine(5, 0, [2]), per_slice(6, 100)],
    "repeated within the series": lambda: [cine(5, 0, [2], interval=280), cine(5, 100)],
    "repeated whole, shifted": lambda: [cine(5, 0, np.arange(6) + 0.3), cine(6, 100)],
    "repeated with other phases": lambda: [cine(5, 0, phases=4), cine(6, 100)],
    "a repeat broken off": lambda: [per_slice(5, 100), cine(20, 0, [0], phases=2)],
    "numbered at random": lambda: [numbered_at_random(cine(5, 100))],
    "without trigger times": lambda: [cine(5, 100, interval=0)],
    "enhanced, with phase images": lambda: [enhanced(cine(5, 100) + cine(5, 0, ImageType=PHASE))],
    "enhanced, a file per slice": lambda: [enhanced(cine(5 + k, 100, [k])) for k in range(6)],
}


@pytest.mark.parametrize("name", CINES)
def test_the_cine_is_found_and_joined(name, tmp_path):
    assert values(read_scan(save(tmp_path, *CINES[name]()), "cine")) == CINE


NO_CINES = {
    "a missing slice": lambda: [per_slice(5, 0, [0, 1, 2, 4, 5])],
    "2 or 3 images at each position": lambda: [per_slice(5, 0), cine(20, 0, [6], phases=2)],
    "mixed pixel sizes": lambda: [per_slice(5, 0), cine(20, 0, [6], PixelSpacing=[2, 2])],
    "uneven slice spacing": lambda: [per_slice(5, 0), cine(20, 0, [6.5])],
    "a single slice": lambda: [cine(2, 0, [0], plane=SAGITTAL), stack(4, 0, SeriesDescription="sax")],
    "no matching series": lambda: [perfusion()],
    "a Siemens mosaic": lambda: [cine(5, 0, [0], ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])],
}


@pytest.mark.parametrize("found", NO_CINES)
def test_no_part_of_a_cine_passes_for_the_whole(found, tmp_path):
    with pytest.raises(CsamError, match=f"found {found}"):
        read_scan(save(tmp_path, *NO_CINES[found]()), "cine")


def test_a_lone_still_stack_is_one_volume(tmp_path):
    assert values(read_scan(save(tmp_path, stack(4, 100)), "cine")) == STACK


def test_a_scan_names_its_series_and_the_patient(tmp_path):
    folder = save(tmp_path, per_slice(5, 100, PatientSize=1.8, PatientWeight=0, HeartRate=0, NominalInterval=800))
    scan = read_scan(folder, "cine")
    assert scan.series == "series 5-10 'CINE_SAX_b*' (MR, 6 slices, 3 phases)"
    assert scan.facts == {"height_cm": 180, "heart_rate_bpm": 75}
    assert values(read_scan(Source(folder, series="5-7,8"), "cine", "99")) == CINE[:4]


def t2(series, value, slices=range(6), **attributes):
    return stack(series, value, slices, **{"EchoTime": 100, "SeriesDescription": "t2_tra"} | attributes)


T2S = {
    "unnamed": lambda: [t2(4, 100, SeriesDescription=""), t2(5, 0, EchoTime=10)],
    "dual echo": lambda: [t2(4, 0, EchoTime=12), t2(4, 100)],
    "repeated": lambda: [t2(9, 0, **EARLY), t2(4, 100, SeriesDescription="again", **LATE)],
    "a repeat broken off": lambda: [t2(4, 100, **EARLY), t2(9, 0, range(2), **LATE)],
    "repeated in its series": lambda: [t2(4, 100, **LATE), t2(4, 0, **EARLY)],
    "one slice repeated": lambda: [t2(4, 100, **LATE), t2(4, 0, [3], **EARLY)],
    "beside fat suppression": lambda: [t2(4, 100), t2(5, 0, ScanOptions="FS")],
    "with a localizer": lambda: [t2(4, 100), t2(4, 0, [9], ImageType=["DERIVED", "SECONDARY", "LOCALIZER"])],
    "with an unmarked localizer": lambda: [t2(4, 100), t2(4, 0, [0], plane=SAGITTAL)],
    "two planes in a series": lambda: [t2(4, 100), t2(4, 0, plane=SAGITTAL)],
    "real and imaginary": lambda: [t2(4, 100), *(t2(4, 0, ImageType=["ORIGINAL", "PRIMARY", x]) for x in "RI")],
    "Dixon": lambda: [t2(4, 100), t2(4, 0, ImageType=["DERIVED", "PRIMARY", "OP"])],
    "jittered": lambda: [[image(4, 10 * k + 0.3 * (k % 2), 100 + k) for k in range(6)]],
}


@pytest.mark.parametrize("name", T2S)
def test_the_t2_is_found(name, tmp_path):
    assert values(read_scan(save(tmp_path, *T2S[name]()), "t2")) == STACK


def test_proton_density_is_not_t2_unless_chosen(tmp_path):
    folder = save(tmp_path, t2(4, 100, EchoTime=12))
    with pytest.raises(CsamError, match="echo time"):
        read_scan(folder, "t2")
    assert values(read_scan(folder, "t2", "4")) == STACK


def test_different_protocols_are_listed_with_the_matching_ones_first(tmp_path):
    folder = save(tmp_path, t2(1, 0, EchoTime=9), t2(4, 0), t2(5, 0, PixelSpacing=[3, 3]))
    with pytest.raises(CsamError, match=r"2 matching series among: series 4.*series 5.*series 1"):
        read_scan(folder, "t2")


def test_a_part_of_a_series_is_chosen_by_its_letter(tmp_path):
    folder = save(tmp_path, stack(4, 0, EchoTime=2.3), stack(4, 100, EchoTime=4.6))
    with pytest.raises(CsamError, match=r"series 4b \(MR, TE 4.6 ms"):
        read_scan(folder, "mr")
    assert values(read_scan(folder, "mr", "4b")) == STACK


B_VALUES = {
    "standard": lambda b: {"DiffusionBValue": b},
    "Siemens": lambda b: {"private": [(0x00190010, "LO", "SIEMENS MR HEADER"), (0x0019100C, "IS", b)]},
    "Siemens, anonymised": lambda b: {"SequenceName": f"*ep_b{b}#1"},
    "Philips": lambda b: {"private": [(0x20010010, "LO", "Philips Imaging DD 001"), (0x20011003, "FL", b)]},
    "GE": lambda b: {"private": [(0x00430010, "LO", "GEMS_PARM_01"), (0x00431039, "IS", [10**9 + b, 8, 0, 0])]},
}


@pytest.mark.parametrize("maker", B_VALUES)
def test_the_highest_b_value_gives_its_trace(maker, tmp_path):
    directions = [stack(6, value, **B_VALUES[maker](1400)) for value in (10, 100, 1000)]
    adc = stack(6, 100, ImageType=["ORIGINAL", "PRIMARY", "ADC_UNSPECIFIED"], **B_VALUES[maker](1400))
    save(tmp_path, stack(6, 0, **B_VALUES[maker](50)), *directions, adc, syntax=pydicom.uid.ImplicitVRLittleEndian)
    expected = [((10 + k) * (100 + k) * (1000 + k)) ** (1 / 3) for k in range(6)]
    assert values(read_scan(tmp_path, "hbv")) == pytest.approx(expected, abs=0.01)
    assert values(read_scan(tmp_path, "adc")) == STACK


def test_the_scanners_own_trace_beats_its_directions(tmp_path):
    directions = [stack(6, 0, DiffusionBValue=1000, DiffusionGradientOrientation=d) for d in np.eye(3).tolist()]
    trace = stack(6, 100, DiffusionBValue=1000, DiffusionGradientOrientation=[0, 0, 0])
    assert values(read_scan(save(tmp_path, *directions, trace), "hbv")) == STACK
