import pytest

from tests.gpu.emulator import on_emulated_gpu
from tests.support import HEART, summary

LAUNCHES_IN_RELEASE_0_2 = 1456


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_the_workflows_run_and_a_step_does_not_wait(has_bfloat16, phantoms, tmp_path):
    found = on_emulated_gpu("tests.gpu.workflow_probe", phantoms(HEART, 3, 2), tmp_path, 9 if has_bfloat16 else 7)
    assert found["failed"] == 0 and summary(tmp_path / "run")["cases"] == 2
    if has_bfloat16:
        assert found["step"]["launches"] <= LAUNCHES_IN_RELEASE_0_2 / 2 and found["step"]["waits"] == {}
    else:  # loss scaling must ask whether the gradients overflowed
        assert sum(found["step"]["waits"].values()) <= 1
