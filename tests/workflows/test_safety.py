"""Nothing that a run has done is lost."""

import errno
import json
import os
import re
import shutil
import sys
from pathlib import Path

import nibabel as nib
import pytest
import torch

from csam_monai.bundle.runner import run_config
from csam_monai.errors import CsamError
from csam_monai.files import claim
from csam_monai.training import Trainer
from scripts.benchmarks.kills import kill_and_resume
from tests.support import (
    APPENDICITIS,
    CANCER,
    HEART,
    NAMES,
    TOY,
    ZONAL,
    config,
    evaluate,
    first_scan,
    flags,
    infer,
    same_weights,
    save,
    shell,
    summary,
    table,
    train,
    unused_port,
    voxels,
    weights,
)


def fail_at(monkeypatch, epoch, action):
    """Run `action(trainer)` before each step of that epoch."""
    step = Trainer._iteration

    def failing(self, engine, batch):
        if self.state.epoch == epoch:
            action(self)
        return step(self, engine, batch)

    monkeypatch.setattr(Trainer, "_iteration", failing)


def interrupt(_):
    raise KeyboardInterrupt


@pytest.fixture
def stopped(phantoms, tmp_path, monkeypatch):
    """A heart run that was interrupted in the second of its three epochs, and its data."""
    data = shutil.copytree(phantoms(HEART, 6, 1), tmp_path / "data")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 2, interrupt)
        train(HEART, data, tmp_path / "run", epochs=3)
    return data, tmp_path / "run"


@pytest.mark.parametrize("name", NAMES)
def test_resuming_is_exact(name, phantoms, tmp_path, monkeypatch):
    data, options = phantoms(name, 12 if name == APPENDICITIS else 6, 1), {"epochs": 2, "val_interval": 1}
    unbroken = train(name, data, tmp_path / "unbroken", resume=True, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 2, interrupt)
        train(name, data, tmp_path / "run", **options)
    assert not same_weights(weights(tmp_path / "run" / name), weights(unbroken))
    assert same_weights(weights(train(name, data, tmp_path / "run", resume=True, **options)), weights(unbroken))


def test_kills_at_random_moments(phantoms, tmp_path):
    kill_and_resume(HEART, phantoms(HEART, 6, 1), tmp_path, kills=3, options=TOY[HEART] | {"epochs": 8})
    assert same_weights(weights(tmp_path / "killed_0" / HEART), weights(tmp_path / "unbroken" / HEART))


def test_resuming_with_other_settings_or_data_is_refused(stopped):
    data, run = stopped
    before = weights(run / HEART)
    with pytest.raises(CsamError, match=r"learning_rate was 0.01 and is now 0.02"):
        train(HEART, data, run, epochs=3, resume=True, learning_rate=0.02)
    scan = first_scan(data)
    save(scan, voxels(scan) + 1, nib.load(scan).affine)
    with pytest.raises(CsamError, match=f"data changed.*{scan.name[:10]}"):
        train(HEART, data, run, epochs=3, resume=True)
    assert same_weights(weights(run / HEART), before)


def test_a_newer_format_is_refused(stopped):
    data, run = stopped
    (run / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(CsamError, match=r"format version 99.*upgrade"):
        train(HEART, data, run, epochs=3, resume=True)


def test_a_full_disk_keeps_the_last_state(stopped, monkeypatch):
    data, run = stopped
    before, write = (run / "resume.pt").read_bytes(), Path.write_bytes

    def half_written(path, content):
        write(path, bytes(content)[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(CsamError, match="free disk space"):
        fail_at(patch, 2, lambda _: patch.setattr(Path, "write_bytes", half_written))
        train(HEART, data, run, epochs=3, resume=True)
    assert torch.load(run / "resume.pt")["epoch"] == 1 and len((run / "resume.pt").read_bytes()) >= 0.9 * len(before)
    assert not list(run.rglob("*.partial"))
    train(HEART, data, run, epochs=3, resume=True)
    assert summary(run)["cases"] > 0


def test_a_non_finite_loss_stops_and_keeps_the_last_good_weights(stopped, monkeypatch):
    data, run = stopped
    before = weights(run / HEART)
    fail_at(monkeypatch, 2, lambda trainer: trainer.network.heads[0].bias.data.fill_(torch.nan))
    with pytest.raises(CsamError, match="Non-finite loss in epoch 2"):
        train(HEART, data, run, epochs=3, resume=True)
    assert same_weights(weights(run / HEART), before)


def test_running_out_of_memory_names_the_setting(phantoms, tmp_path, monkeypatch):
    fail_at(monkeypatch, 1, lambda _: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(CsamError, match="Lower --window"):
        train(HEART, phantoms(HEART, 6, 1), tmp_path)


def test_nothing_is_overwritten_and_no_folder_is_shared(trained, phantoms, tmp_path):
    bundle, data = trained(HEART), phantoms(HEART, 6, 1)
    run = shutil.copytree(bundle.parent, tmp_path / "run")
    for again in (
        lambda: train(HEART, data, run),
        lambda: evaluate(bundle, data, run),
        lambda: infer(bundle, data, run),
    ):
        with pytest.raises(CsamError, match="would be overwritten"):
            again()
    assert same_weights(weights(run / HEART), weights(bundle))
    scan = Path(shutil.copy(first_scan(data), tmp_path / "a.nii.gz"))
    (tmp_path / "a_seg.nii.gz").write_text("drawn by the user")
    with pytest.raises(CsamError, match=r"a_seg\.nii\.gz"):
        infer(bundle, scan, tmp_path)
    with claim(tmp_path / "busy"), pytest.raises(CsamError, match="Another run"):
        train(HEART, data, tmp_path / "busy", resume=True)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_weights_never_run_code_and_must_fit(trained, phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle, data = shutil.copytree(trained(HEART), tmp_path / HEART), phantoms(HEART, 6, 1)
    with pytest.raises(CsamError, match="do not fit"):
        infer(bundle, data, tmp_path / "out", attention="none")
    torch.save({"weight": Payload()}, bundle / "models" / "model.pt")
    with pytest.raises(CsamError, match="pickled"):
        infer(bundle, data, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_fine_tuning_with_other_labels_and_channels(trained, phantoms, tmp_path, capfd):
    tuned = train(CANCER, phantoms(CANCER, 6, 1), tmp_path, finetune=trained(ZONAL).parent, learning_rate=1e-9)
    before, after = weights(trained(ZONAL)), weights(tuned)
    skipped = [name for name in after if name not in before or before[name].shape != after[name].shape]
    assert len(skipped) >= 3 and f"Tensors not loaded: {', '.join(skipped)}" in "".join(capfd.readouterr())
    assert all(torch.allclose(before[name], after[name], atol=1e-5) for name in after if name not in skipped)


def test_the_bundle_of_a_run_names_no_patient_and_no_path(trained, phantoms):
    for name in NAMES:
        text = "".join(path.read_text("latin-1") for path in trained(name).rglob("*") if path.is_file())
        assert str(phantoms(name).parent) not in text
        assert not any(case in text for case in json.loads((trained(name).parent / "split.json").read_text())["train"])


def test_a_stored_run_of_format_1_opens_and_resumes(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("stored_run_1"), tmp_path / "stored")
    bundle, data = stored / "run" / ZONAL, stored / "data"
    assert set(infer(bundle, data, tmp_path / "masks")["status"]) == {"ok"}
    run_config([config(bundle, "train")], dataset_dir=data, output_dir=stored / "run", resume=True)
    assert (stored / "run" / "train.log").read_text().count("epoch") == 2
    scores = evaluate(bundle, data, tmp_path / "scores", fold=0)
    assert scores["mean_dice"] == summary(stored / "run")["mean_dice"]


# Two ranks die after the first epoch, and two more resume. They are forked, which spares three imports of MONAI.
RANK_SCRIPT = """
import json, logging, multiprocessing, os, sys, torch
from csam_monai.bundle.runner import run_config
from csam_monai.training import Trainer
logging.basicConfig(level=logging.INFO)
files, options, port = json.loads(sys.argv[1])
def one_rank(rank, last_epoch):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    save = Trainer._save
    def recording(self):
        save(self)
        torch.save(self.network.state_dict(), f"rank{rank}.pt")
        if self.state.epoch == last_epoch:
            torch.distributed.barrier()
            os._exit(3)
    Trainer._save = recording
    run_config(files, **options)
for last_epoch in (1, None):
    ranks = [multiprocessing.get_context("fork").Process(target=one_rank, args=(n, last_epoch)) for n in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    print("exit codes", *(process.exitcode for process in ranks), flush=True)
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", 2, "--master_addr", "127.0.0.1"]


def test_two_ranks_agree_score_each_case_once_and_resume(phantoms, tmp_path, free_port):
    data, torchrun = phantoms(ZONAL, 6, 1), [*TORCHRUN, "--master_port", free_port]
    files = [str(config(ZONAL, name)) for name in ("train", "multi_gpu_train")]
    options = TOY[ZONAL] | {"epochs": 2, "val_interval": 1, "fold": 1, "device": "cpu", "dataset_dir": str(data)}
    command = [*torchrun, "-m", "monai.bundle", "run", "training", "--config_file", files, *flags(options)]
    done = shell([*command, "--output_dir", tmp_path / "unbroken"])
    assert done.returncode == 0, done.stderr
    validation = json.loads((tmp_path / "unbroken" / "split.json").read_text())["validation"]
    assert list(table(tmp_path / "unbroken" / "cases.csv").index) == validation and len(validation) == 1
    assert (tmp_path / "unbroken" / "train.log").read_text().count("epoch") == 2

    job = json.dumps([files, options | {"output_dir": str(tmp_path / "run"), "resume": True}, unused_port()])
    done = shell([sys.executable, "-c", RANK_SCRIPT, job], cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert re.findall("exit codes (.*)", done.stdout)[1:] == ["0 0"], done.stderr
    assert "Resuming after epoch 1 of 2" in done.stderr + done.stdout
    for result in (
        torch.load(tmp_path / "rank0.pt"),
        torch.load(tmp_path / "rank1.pt"),
        weights(tmp_path / "run" / ZONAL),
    ):
        assert same_weights(result, weights(tmp_path / "unbroken" / ZONAL))


def test_having_monai_label_imported_does_not_stand_for_an_output_folder(trained, phantoms, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "monailabel", sys)
    bundle = shutil.copytree(trained(HEART), tmp_path / HEART)
    with pytest.raises(CsamError, match="--output_dir is missing"):
        run_config([config(bundle, "train")], dataset_dir=phantoms(HEART, 3, 2))
    assert same_weights(weights(bundle), weights(trained(HEART)))
