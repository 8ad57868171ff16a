import math

import numpy as np
import pytest
from monai.inferers import SlidingWindowInferer

from csam_monai import Model
from csam_monai.data import Case
from csam_monai.errors import CsamError
from csam_monai.inference.frames import Frames, joined
from tests.gpu.emulator import on_emulated_gpu
from tests.tasks.heart.hearts import AFFINE, WINDOW, analysis, beat, heart, ml, scanned, source, values_of

BEAT = beat()
EDV, ESV = ml(BEAT[..., 0], 3), ml(BEAT[..., 4], 3)
LAUNCHES_IN_RELEASE_0_2 = 54580  # for the cine of gpu_probe.py


@pytest.mark.parametrize("inferer", [None, SlidingWindowInferer((*WINDOW, -1))], ids=["ours", "stock"])
def test_a_cine_gives_its_mask_and_its_function(inferer):
    result = analysis(inferer=inferer).predict(Case("a", "a", {"image": source(scanned(BEAT))}))
    assert np.array_equal(result.segmentation.mask, BEAT) and result.segmentation.marks == {"ED": 0, "ES": 4}
    assert result.row["lv_ef_percent"] == pytest.approx(100 * (EDV - ESV) / EDV)
    assert result.row["myocardial_mass_g"] == pytest.approx(1.05 * ml(BEAT[..., 0], 2))
    assert result.row["warnings"] == "" and result.row["review_score"] < 1
    assert [point["volume_ml_left_ventricle"] for point in result.tables["volume_curves"]] == pytest.approx(
        [ml(BEAT[..., frame], 3) for frame in range(8)]
    )


def test_frames_share_one_search_and_only_the_extremes_are_mirrored():
    alone, together = analysis(), analysis()
    values_of(scanned(BEAT[..., 0]), alone), values_of(scanned(BEAT), together)
    assert together.pipeline.network.windows == alone.pipeline.network.windows + 7 + 3 * 4


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_frame_restored_in_its_windows_is_the_frame_restored_whole(order):
    model = analysis(spacing=(2.3, 2.3))
    scan = source(scanned(BEAT[..., :2]).transpose(*order, 3), affine=AFFINE[:, [*order, 3]]).scan
    frames = Frames(model.segmenter, {t: model.pipeline.prepare({"image": scan.volume(t)}) for t in range(2)})
    series, alone = joined(scan, frames.found, "image", {}), model.segment({"image": scan.volume(0)})
    assert frames.found[0].mask.size < alone.mask.size and alone.mask.any()
    assert np.array_equal(series.mask[..., 0], alone.mask)
    assert np.abs(series.uncertainty[..., 0].astype(int) - alone.uncertainty).max() <= 1


def test_the_windows_grow_for_a_later_frame():
    moved = np.stack([heart(1), np.roll(heart(0), 17, 1)], 3)
    result = analysis().predict(Case("a", "a", {"image": source(scanned(moved))}))
    assert np.array_equal(result.segmentation.mask, moved)


SPOILED = {
    "blank": lambda frame: 0 * frame,
    "dark": lambda frame: 0.05 * frame,
    "noise": lambda frame: np.random.default_rng(0).uniform(0, 300, frame.shape),
    "half of its slices blank": lambda frame: frame * (np.arange(9) % 2),
    "a third of the heart": lambda frame: np.where(np.arange(9) > 5, frame, scanned(0 * frame)),
}


@pytest.mark.parametrize("frame", [0, 3])
@pytest.mark.parametrize("kind", SPOILED)
def test_a_spoiled_frame_is_reported_and_never_end_systole(kind, frame):
    image = scanned(np.roll(BEAT, 2, 3))
    image[..., frame] = SPOILED[kind](image[..., frame])
    values = values_of(image)
    assert values["es_frame"] == 6 and values["lv_esv_ml"] == pytest.approx(ESV)
    assert "left out" in values["warnings"] and values["review_score"] > 1


@pytest.mark.parametrize(("frames", "lost"), [(8, [3, 4, 5]), (4, [2]), (2, [1])])
def test_no_ejection_fraction_where_systole_is_lost(frames, lost):
    image = scanned(beat(frames))
    image[..., lost] = 0
    values = values_of(image)
    assert math.isnan(values["lv_ef_percent"]) and math.isnan(values["lv_esv_ml"]) and "blank" in values["warnings"]


def test_a_heart_that_does_not_beat_has_no_ejection_fraction():
    values = values_of(scanned(BEAT[..., [0, 0, 0]]))
    assert math.isnan(values["lv_ef_percent"]) and "no smaller" in values["warnings"]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "kept", [slice(4, 5), slice(2, 6), slice(0, 5), slice(5, 9)], ids=["one", "middle", "no apex", "no base"]
)
def test_no_volumes_from_part_of_the_ventricle(kept, direction):
    values = values_of(scanned(BEAT[:, :, kept, ::4][:, :, ::direction]))
    assert np.isnan([values[name] for name in ("lv_edv_ml", "lv_esv_ml", "lv_ef_percent", "myocardial_mass_g")]).all()
    assert "does not cover" in values["warnings"]


@pytest.mark.parametrize("dark", [[4], [1], [0], [0, 1, 2, 3, 4], [5, 6, 7, 8]])
def test_no_volumes_through_dark_slices(dark):
    image = scanned(BEAT[..., ::4])
    image[:, :, dark] *= 0.02
    values = values_of(image)
    assert math.isnan(values["lv_edv_ml"]) and "no volumes" in values["warnings"]


def test_blank_padding_costs_nothing():
    values = values_of(np.pad(scanned(BEAT[..., ::4]), [(0, 0), (0, 0), (2, 2), (0, 0)]))
    assert values["lv_edv_ml"] == pytest.approx(EDV) and values["warnings"] == ""


def test_a_given_mask_may_be_drawn_at_two_frames_only():
    drawn = np.zeros_like(BEAT)
    drawn[..., 7], drawn[..., 3] = heart(0.1), heart(0.9)
    values = values_of(scanned(BEAT), mask=drawn)
    assert (values["ed_frame"], values["es_frame"], values["warnings"]) == (7, 3, "")
    assert (values["lv_edv_ml"], values["lv_esv_ml"]) == pytest.approx((ml(heart(0.1), 3), ml(heart(0.9), 3)))
    with pytest.raises(CsamError, match="8 frames"):
        values_of(scanned(BEAT), mask=heart())


def test_a_model_of_the_left_ventricle_alone_gives_what_it_can():
    values = values_of(scanned(BEAT == 3), analysis({"LV": 1}, levels=[100]))
    assert values["lv_esv_ml"] == pytest.approx(ESV) and values["warnings"] == ""
    assert math.isnan(values["rv_edv_ml"]) and math.isnan(values["myocardial_mass_g"])


def test_a_model_of_other_structures_gives_curves_alone():
    result = analysis({"left_atrium": 1}, levels=[100]).predict(Case("a", "a", {"image": source(scanned(BEAT == 3))}))
    assert "lv_edv_ml" not in result.row and result.row["warnings"] == ""
    assert result.tables["volume_curves"][4]["volume_ml_left_atrium"] == pytest.approx(ESV)


def test_a_gpu_needs_a_tenth_of_the_launches():
    found = on_emulated_gpu("tests.tasks.heart.gpu_probe")
    assert 0 < found["launches"] < LAUNCHES_IN_RELEASE_0_2 / 10 and found["agreement"] > 0.999


def test_the_real_ge_study(real_data):
    values = Model("heart")(real_data / "sunnybrook" / "dicom").values
    assert values["lv_edv_ml"] == pytest.approx(187, rel=0.06) and values["lv_ef_percent"] == pytest.approx(29, abs=4)
    assert values["warnings"] == ""
