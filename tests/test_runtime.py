import pytest

from csam_monai.bundle import runner
from tests.support import HEART, config


@pytest.mark.parametrize(
    ("given", "processes", "expected"), [("cuda:0", 2, "cuda:1"), ("cuda:3", 1, "cuda:3"), ("cpu", 2, "cpu")]
)
def test_ranks_that_are_told_one_gpu_take_one_each(given, processes, expected, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    monkeypatch.setenv("LOCAL_RANK", str(processes - 1))
    joined = []
    monkeypatch.setattr(runner, "pick_device", str)  # the GPUs need not exist
    monkeypatch.setattr(runner, "join_process_group", joined.append)
    files = [config(HEART, "train"), config(HEART, "multi_gpu_train")]
    assert runner.build(files, ["device"], device=given) == joined == [expected]
