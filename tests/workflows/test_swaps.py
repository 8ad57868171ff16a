"""The edits that a MONAI user makes to any bundle."""

import json
import shutil

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

from csam_monai.bundle.runner import build
from csam_monai.errors import CsamError
from csam_monai.io.masks import IGNORED
from csam_monai.training.objective import Objective
from csam_monai.training.samples import Sample
from tests.support import HEART, ROOT, TOY, config, first_scan, infer, run_config, summary, table

BOTH = ["image", "label"]
UNET = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 4, "channels": [8, 16]}
UNET |= {"strides": [[2, 2, 1]], "kernel_size": [3, 3, 1], "up_kernel_size": [3, 3, 1]}
DYNUNET = {"_target_": "DynUNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 4, "deep_supervision": True}
DYNUNET |= {"kernel_size": [3, 3, 3], "strides": [1, [2, 2, 1], [2, 2, 1]], "filters": [4, 8, 8]}
DYNUNET |= {"upsample_kernel_size": [[2, 2, 1], [2, 2, 1]]}
SEGRESNET = {
    "_target_": "SegResNet",
    "out_channels": 4,
    "init_filters": 8,
    "blocks_down": [1, 1, 1],
    "blocks_up": [1, 1],
}
HALVES_SLICES = UNET | {"channels": [8, 8, 8], "strides": [2, 2], "kernel_size": 3, "up_kernel_size": 3}
HALVING = {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 1, "gamma": 0.5}
CROPS = {"_target_": "RandCropByPosNegLabeld", "keys": BOTH, "label_key": "label", "spatial_size": [48, 48, 4]}
SLIDING = {"_target_": "SlidingWindowInferer", "roi_size": [48, 48, -1], "overlap": 0.5, "mode": "gaussian"}
BY_LOSS = "$monai.handlers.from_engine(['loss'], first=True)"


@pytest.fixture
def with_overlay(phantoms, tmp_path):
    def run(overlay, bundle=HEART, workflow="train", **options):
        (tmp_path / "overlay.json").write_text(json.dumps(overlay))
        options = TOY[HEART] | options if workflow == "train" else options
        files = [config(bundle, workflow), tmp_path / "overlay.json"]
        run_config(files, dataset_dir=phantoms(HEART, 3, 2), output_dir=tmp_path / "out", **options)
        return tmp_path / "out"

    return run


@pytest.mark.parametrize(
    "overlay",
    [
        {"loss": {"_target_": "DiceCELoss", "to_onehot_y": True, "softmax": True}},
        {"loss": {"_target_": "TverskyLoss", "to_onehot_y": True, "softmax": True}, "inferer": SLIDING},
        {"augmentation#transforms": [CROPS | {"num_samples": 2}]},
        {"+augmentation#transforms": [{"_target_": "RandAffined", "keys": BOTH, "prob": 1, "mode": "nearest"}]},
        {"+preprocessing#transforms": [{"_target_": "Spacingd", "keys": BOTH, "pixdim": [3.2, 3.2, 8]}]},
        {"optimizer": {"_target_": "Novograd", "params": "$@network.parameters()", "lr": "@learning_rate"}},
        {"+train#handlers": [{"_target_": "StatsHandler", "output_transform": BY_LOSS}]},
        {"+train#handlers": [{"_target_": "ValidationHandler", "validator": "@validate#evaluator", "interval": 1}]},
    ],
    ids=lambda overlay: str(overlay)[:70],
)
def test_a_stock_part_trains(overlay, with_overlay):
    assert 0 < summary(with_overlay(overlay))["mean_dice"] < 1


@pytest.mark.parametrize("network", [UNET, DYNUNET, SEGRESNET, HALVES_SLICES], ids=lambda network: network["_target_"])
def test_a_network_and_the_labels_are_one_edit_each(network, phantoms, tmp_path):
    bundle = shutil.copytree(ROOT / "bundles" / HEART, tmp_path / HEART, ignore=shutil.ignore_patterns("models"))
    entries = json.loads(config(bundle, "train").read_text()) | {"network_def": network}
    config(bundle, "train").write_text(json.dumps(entries | {"labels": {"rv": 1, "wall": 2, "lv": 3}}))
    task, built = build([config(bundle, "inference")], ["task", "network_def"])
    assert (list(task.labels), type(built).__name__) == (["rv", "wall", "lv"], network["_target_"])
    data, toy = phantoms(HEART, 3, 2), {"spacing": [3, 3], "window": [48, 48], "epochs": 1}
    run_config([config(bundle, "train")], dataset_dir=data, output_dir=tmp_path / "run", **toy)
    assert summary(tmp_path / "run")["variant"] == network["_target_"]
    assert "volume_ml_wall" in infer(tmp_path / "run" / HEART, first_scan(data), tmp_path / "out")


@pytest.mark.parametrize(
    "overlay",
    [
        {"schedule": HALVING},
        {"schedule": None, "+train#handlers": [{"_target_": "LrScheduleHandler", "lr_scheduler": HALVING}]},
    ],
    ids=["schedule", "handler"],
)
def test_a_torch_scheduler_sets_the_rate(overlay, with_overlay):
    log = (with_overlay(overlay, epochs=3, val_interval=0) / "train.log").read_text()
    assert [float(line.split()[-1]) for line in log.splitlines()] == [0.01, 0.005, 0.0025]


def test_a_handler_acts_beside_the_default_schedule(with_overlay):
    handlers = [{"_target_": "LrScheduleHandler", "lr_scheduler": HALVING}]
    out = with_overlay({"+train#handlers": handlers}, epochs=2, val_interval=0)
    rates = [float(line.split()[-1]) for line in (out / "train.log").read_text().splitlines()]
    steps = 2 * len(json.loads((out / "split.json").read_text())["train"])
    assert rates[1] == pytest.approx(0.005 / (0.95 * steps), rel=1e-3)


def test_a_2d_network_with_monais_slice_inferer(phantoms, tmp_path):
    network = {
        "_target_": "UNet",
        "spatial_dims": 2,
        "in_channels": 1,
        "out_channels": 4,
        "channels": [8, 8],
        "strides": [2],
    }
    inferer = {"_target_": "SliceInferer", "roi_size": [48, 48], "spatial_dim": 2, "sw_batch_size": 8}
    parts = {
        "network_def": network,
        "inferer": inferer,
        "train#inferer": inferer,
        "spacing": [3, 3],
        "window": [48, 48],
    }
    run_config([config(HEART, "train")], dataset_dir=phantoms(HEART, 3, 2), output_dir=tmp_path, epochs=1, **parts)
    assert 0 < summary(tmp_path)["mean_dice"] < 1


def test_handlers_save_the_best_weights_and_stop_early(with_overlay, tmp_path):
    best = {"_target_": "CheckpointSaver", "save_dir": "$@output_dir + '/best'", "save_dict": {"model": "@network"}}
    stop = {"_target_": "EarlyStopHandler", "patience": 1, "min_delta": 9, "score_function": "$lambda engine: 1"}
    overlay = {"validate#handlers": [best | {"save_key_metric": True}], "train#handlers": [stop]}
    overlay["run"] = ["$@train#handlers#0.set_trainer(@train#trainer)", "$@train#trainer.run()"]
    out = with_overlay(overlay, epochs=5, val_interval=1)
    assert (out / "train.log").read_text().count("epoch") == 2 and summary(out)["cases"] == 2
    assert len(list((out / "best").glob("*key_metric*"))) == 1


def test_an_inferer_that_gives_logits_and_a_monai_metric(trained, with_overlay):
    metrics = [{"_target_": "MeanIoU"}, {"_target_": "SurfaceDiceMetric", "class_thresholds": [2, 2, 2]}]
    cases = table(with_overlay({"inferer": SLIDING, "+metrics": metrics}, trained(HEART), "evaluate") / "cases.csv")
    overlap = cases["dice_myocardium"]
    assert np.allclose(cases["mean_iou_myocardium"], overlap / (2 - overlap), atol=1e-5)
    assert cases["surface_dice_myocardium"].between(0.3, 1).all() and cases["uncertainty"].between(0.01, 0.9).all()


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"loss": {"_target_": "DiceLoss"}}, r"`loss` \(DiceLoss\) cannot work here.*to_onehot_y"),
        ({"loss": {"_target_": "DiceLos"}}, "there is no DiceLos"),
        ({"loss": {"_target_": "DiceLoss", "sofmax": True}}, "Did you mean 'softmax'"),
        ({"loss": {"_target_": "DiceLoss", "softmax": True, "sigmoid": True}}, "DiceLoss cannot be built"),
        ({"network": UNET | {"out_channels": 2}, "optimizer#_requires_": "@network_def"}, "its output is"),
        ({"schedule": "cosine"}, "`schedule` is a str"),
        ({"lr_scheduler": HALVING}, "Unknown option --lr_scheduler"),
        ({"train#key_metric": {"_target_": "MeanDice"}}, "Unknown option --train#key_metric"),
        ({"+train#handlers": [{"_target_": "DiceLoss"}]}, "attach"),
        ({"+metrics": ["assd"]}, "Unknown metric"),
        ({"augmentation#transforms": [{"_target_": "RandFlipd", "keys": "image", "prob": 1}]}, "not the label"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_part_that_cannot_work_is_refused_in_one_line(overlay, message, with_overlay):
    with pytest.raises(CsamError, match=message) as refusal:
        with_overlay(overlay)
    assert "\n" not in str(refusal.value)


def test_a_plain_parser_runs_all_three_workflows(phantoms, tmp_path):
    data, bundle = phantoms(HEART, 3, 2), ROOT / "bundles" / HEART
    for name, engine, options in (("train", "train#trainer", TOY[HEART]), ("evaluate", "evaluator", {})):
        parser = ConfigParser()
        parser.read_config(config(bundle, name))
        parser.update({"bundle_root": str(bundle), "dataset_dir": str(data), "output_dir": str(tmp_path / name)})
        parser.update(options)
        parser.get_parsed_content(engine).run()
        bundle = tmp_path / "train" / HEART
    assert summary(tmp_path / "evaluate")["cases"] == 6
    parser = ConfigParser()
    parser.read_config(config(bundle, "inference"))
    parser.update({"bundle_root": str(bundle), "dataset_dir": str(first_scan(data)), "output_dir": str(tmp_path)})
    parser.get_parsed_content("evaluator").run()
    assert list(table(tmp_path / "results.csv")["status"]) == ["ok"]


def test_ignored_voxels_give_no_gradient():
    task, loss = build([config(HEART, "train")], ["task", "loss"])
    logits = torch.randn(1, 4, 8, 8, 2, generator=torch.Generator().manual_seed(0)).requires_grad_()
    label = torch.arange(128).view(1, 8, 8, 2) % 4
    label[:, :3] = IGNORED
    objective = Objective(task, torch.nn.Identity(), lambda *_: logits, loss, "float32")
    objective.has_ignored = True
    objective(Sample(torch.zeros(1, 8, 8, 2), label))[0].backward()
    assert not logits.grad[:, :, :3].any() and logits.grad[:, :, 3:].all()
