import pytest

from csam_monai.networks.attention import ATTENTIONS
from tests.gpu.emulator import on_emulated_gpu

LAUNCHES_IN_RELEASE_0_2 = 1456


@pytest.fixture(scope="module")
def found():
    return on_emulated_gpu("tests.gpu.network_probe")


def test_a_heart_step_has_half_the_launches_and_no_wait(found):
    assert 100 < found["heart_step"]["launches"] <= LAUNCHES_IN_RELEASE_0_2 / 2
    assert found["heart_step"]["waits"] == {}


def test_the_emulator_sees_launches_and_waits(found):
    assert found["known_counts"] == {"launches": {"mul": 1, "sum": 1, "_foreach_add_": 1}, "waits": 3}


def test_volumes_share_a_pass_and_stay_apart(found):
    assert len(found["shared_pass"]) > len(ATTENTIONS)
    for variant, result in found["shared_pass"].items():
        assert result["error"] < 1e-9, variant
        assert result["passes"] == (3 if variant == "msunet csam batch training" else 1), variant


def test_a_batch_costs_hardly_more_launches_than_one_volume(found):
    one, many = found["inference_counts"]["1"], found["inference_counts"]["32"]
    assert many["launches"] < 1.6 * one["launches"]
    assert one["waits"] == many["waits"] == {}


def test_muon_in_padded_batches_is_muon_one_by_one(found):
    assert found["muon_error"] < 0.05


def test_float16_skips_an_overflow_and_then_learns(found):
    losses = found["float16_training"]["losses"]
    assert found["float16_training"]["scale"] == 2**10
    assert losses[1] == pytest.approx(losses[0], abs=0.01) and losses[-1] < losses[0] - 0.1


def test_csam_does_not_overflow_in_float16(found):
    assert found["csam_float16_error"] < 0.01


def test_the_swin_recomputes_only_when_memory_is_short(found):
    assert found["swin_passes"] == [1, 2]
