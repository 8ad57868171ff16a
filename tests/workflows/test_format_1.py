"""Runs that release 0.2.0 really wrote: its code is taken from the repository's history, and run."""

import json
import os
import shutil
import sys
from pydoc import locate

import nibabel as nib
import numpy as np
import pytest

from csam_monai import Model, cli
from csam_monai.bundle.entries import components
from csam_monai.errors import CsamError
from csam_monai.names import MOVED
from tests.support import (
    APPENDICITIS,
    CANCER,
    HEART,
    ROOT,
    TOY,
    ZONAL,
    config,
    evaluate,
    first_scan,
    flags,
    infer,
    run_config,
    same_weights,
    save,
    shell,
    summary,
    table,
    train,
    voxels,
    weights,
)

RELEASE = "0f70d04"
PATIENTS = {HEART: 3, ZONAL: 3, CANCER: 3, APPENDICITIS: 12}
WRITE_RUNS = """
import json, sys
from pathlib import Path
import csam_monai
from csam_monai.options import run_config
from csam_monai.training import Trainer
assert csam_monai.__version__ == "0.2.0"
step = Trainer._iteration
def stopping(self, engine, batch):
    if self.state.epoch == 2:
        raise KeyboardInterrupt
    return step(self, engine, batch)
Trainer._iteration = stopping
for config, options in json.loads(sys.argv[1]):
    try:
        run_config([Path(config)], **options)
    except KeyboardInterrupt:
        pass
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory, phantoms):
    """The release's code, with a stopped run of each kind, a finished fold, and the shipped weights' mask."""
    folder = tmp_path_factory.mktemp("released")
    if shell(["git", "-C", ROOT, "archive", "--output", folder / "code.tar", RELEASE]).returncode:
        pytest.skip(f"the repository's history lacks {RELEASE}")
    shutil.unpack_archive(folder / "code.tar", folder)

    def job(name, workflow, out, **options):
        data = {"dataset_dir": str(phantoms(name, PATIENTS[name], 2)), "output_dir": out}
        return f"bundles/{name}/configs/{workflow}.json", data | options

    jobs = [job(name, "train", f"stopped/{name}", **TOY[name] | {"epochs": 2}) for name in PATIENTS]
    jobs += [job(ZONAL, "train", "folds/fold_0", **TOY[ZONAL]), job(HEART, "inference", "masks")]
    done = shell([sys.executable, "-c", WRITE_RUNS, json.dumps(jobs)], cwd=folder, env=os.environ | {"PYTHONPATH": "."})
    assert done.returncode == 0, done.stderr
    return folder


def test_every_stored_target_is_a_real_name(released):
    files = [*released.glob("bundles/*/configs/*.json"), *released.glob("stopped/*/*/configs/*.json")]
    parts = (part for file in files for _, part in components(json.loads(file.read_text())))
    targets = {part["_target_"] for part in parts if part["_target_"].startswith("csam_monai.")}
    assert len(targets) >= 42 and all(callable(locate(target)) for target in targets)
    assert {f"csam_monai.{old}" for old in MOVED} <= targets


@pytest.mark.parametrize("name", PATIENTS)
def test_a_stopped_run_resumes_by_the_same_command_with_its_own_recipe(name, released, phantoms, tmp_path):
    data, run = phantoms(name, PATIENTS[name], 2), shutil.copytree(released / "stopped" / name, tmp_path / "run")
    began = json.loads(config(run / name, "train").read_text())
    split = json.loads((run / "split.json").read_text())
    with pytest.raises(CsamError, match="epochs was 2 and is now 3"):
        train(name, data, run, epochs=3, resume=True)
    bundle = train(name, data, run, epochs=2, resume=True)
    ended = json.loads(config(bundle, "train").read_text())
    assert all(ended.get(key) == began.get(key) for key in ("network_options", "spacing", "learning_rate"))
    assert len(ended["augmentation"]["transforms"]) == len(began["augmentation"]["transforms"])
    assert list(table(run / "cases.csv").index) == split["validation"]
    assert (run / "train.log").read_text().count("epoch") == 2
    scores = evaluate(bundle, data, tmp_path / "scores", fold=0)
    assert all(scores.get(key) == summary(run).get(key) for key in ("mean_dice", "auc"))


def test_training_again_from_a_stored_config_follows_its_seed(released, phantoms, tmp_path):
    files, data = [config(released / "folds" / "fold_0" / ZONAL, "train")], phantoms(ZONAL, 3, 2)
    for name in "ab":
        run_config(files, dataset_dir=data, output_dir=tmp_path / name)
    assert same_weights(weights(tmp_path / "a" / ZONAL), weights(tmp_path / "b" / ZONAL))


def test_changed_labels_are_noticed_on_resuming(released, phantoms, tmp_path):
    data = shutil.copytree(phantoms(ZONAL, 3, 2), tmp_path / "data")
    mask = min((data / "labels").iterdir())
    save(mask, np.roll(voxels(mask), 1, 0), nib.load(mask).affine)
    with pytest.raises(CsamError, match=r"data changed \(phantom001\)"):
        train(ZONAL, data, shutil.copytree(released / "stopped" / ZONAL, tmp_path / "run"), epochs=2, resume=True)


def test_folds_from_before_and_after_pool_and_form_one_ensemble(released, phantoms, tmp_path):
    data, folds = phantoms(ZONAL, 3, 2), shutil.copytree(released / "folds", tmp_path / "folds")
    old = folds / "fold_0" / ZONAL
    assert evaluate(old, data, tmp_path / "again", fold=0)["mean_dice"] == pytest.approx(
        summary(old.parent)["mean_dice"], abs=0.02
    )
    new = train(ZONAL, data, tmp_path / "new", fold=1)
    alone, together = (Model(new, ensemble=members)(first_scan(data)) for members in (None, [old, new]))
    assert not np.array_equal(alone.uncertainty.dataobj, together.uncertainty.dataobj)
    cli.run(["crossval", ZONAL, str(data), str(folds), *flags(TOY[ZONAL])])
    recipes = [json.loads(config(fold / ZONAL, "train").read_text())["augmentation"] for fold in folds.glob("fold_*")]
    assert summary(folds)["cases"] == 3 and recipes == recipes[:1] * 3
    assert set(infer(old, data, tmp_path / "masks", ensemble=folds, resume=True)["status"]) == {"ok"}


def test_the_heart_bundle_gives_the_same_masks_from_its_old_and_new_configs(released, phantoms):
    scan = first_scan(phantoms(HEART, 3, 2))
    before = voxels(released / "masks" / scan.name.replace(".nii", "_seg.nii"))
    for bundle in (HEART, released / "bundles" / HEART):
        assert np.array_equal(Model(bundle)(scan).mask.dataobj, before)
