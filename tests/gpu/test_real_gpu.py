import pytest
import torch

from csam_monai import Model
from csam_monai.io.weights import load_tensors
from csam_monai.metrics.overlap import dice
from csam_monai.training.graphed import GraphedStep
from tests.support import HEART, summary, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_replayed_steps_learn_what_plain_ones_do(phantoms, tmp_path, monkeypatch):
    recorded, record = [], GraphedStep._record
    monkeypatch.setattr(GraphedStep, "_record", lambda self, sample: recorded.append(1) or record(self, sample))
    options = {"epochs": 2, "learning_rate": 0.001, "precision": "float32", "network_options#csam#uncertainty": False}
    weights = {}
    for name, changes in {
        "start": {"learning_rate": 1e-9},
        "plain": {},
        "graphs": {"graphs": True},
    }.items():
        assert not recorded
        bundle = train(HEART, phantoms(HEART), tmp_path / name, **options | changes)
        weights[name] = torch.cat([tensor.flatten() for tensor in load_tensors(bundle / "models/model.pt").values()])
    assert recorded
    assert (weights["graphs"] - weights["plain"]).norm() < 0.25 * (weights["plain"] - weights["start"]).norm()
    assert summary(tmp_path / "graphs")["mean_dice"] == pytest.approx(
        summary(tmp_path / "plain")["mean_dice"], abs=0.05
    )


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_the_gpu_draws_the_cpus_mask(real_data, precision):
    scan = real_data / "acdc/training/patient001/patient001_frame01.nii.gz"
    on_cpu = Model("heart", device="cpu")(scan).mask.get_fdata()
    on_gpu = Model("heart", device="cuda", precision=precision)(scan).mask.get_fdata()
    assert all(dice(on_cpu == value, on_gpu == value) > 0.99 for value in (1, 2, 3))
