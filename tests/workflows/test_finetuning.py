import json
import shutil

import pytest
import torch

from tests.support import HEART, TOY, config, evaluate, run_config, same_weights, summary, train, weights
from tests.workflows.test_safety import fail_at, interrupt


def test_its_own_default_and_the_score_before_and_after(trained, phantoms, tmp_path):
    data, parent = phantoms(HEART, 3, 2), shutil.copytree(trained(HEART), tmp_path / HEART)
    entries = json.loads(config(parent, "train").read_text())
    config(parent, "train").write_text(json.dumps(entries | {"finetuning": entries["finetuning"] | {"steps": 7}}))
    run_config([config(parent, "train")], dataset_dir=data, output_dir=tmp_path / "run", finetune=True)
    settings = json.loads(config(tmp_path / "run" / HEART, "train").read_text())
    assert (settings["steps"], settings["epochs"], settings["learning_rate"]) == (7, None, 0.0005)
    assert (tmp_path / "run" / "train.log").read_text().count("epoch") == 2  # four cases an epoch
    before = evaluate(parent, data, tmp_path / "before", fold=0)["mean_dice"]
    assert summary(tmp_path / "run")["before"] == {"mean_dice": before}


def test_it_resumes_after_the_starting_weights_have_changed(trained, phantoms, tmp_path, monkeypatch):
    data, parent = phantoms(HEART, 3, 2), shutil.copytree(trained(HEART), tmp_path / "parent")
    options = {"finetune": parent, "epochs": 2, "resume": True}
    unbroken = train(HEART, data, tmp_path / "unbroken", **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 2, interrupt)
        train(HEART, data, tmp_path / "run", **options)
    torch.save({name: 0 * tensor for name, tensor in weights(parent).items()}, parent / "models" / "model.pt")
    (parent / "models" / "provenance.json").unlink()
    resumed = train(HEART, data, tmp_path / "run", **options)
    assert same_weights(weights(resumed), weights(unbroken))
    ours, theirs = (json.loads((run / "models" / "provenance.json").read_text()) for run in (resumed, unbroken))
    assert (ours["fingerprints"], ours["before"]) == (theirs["fingerprints"], theirs["before"])


def test_what_a_bare_file_saw_is_unknown(trained, phantoms, tmp_path):
    bare = shutil.copy(trained(HEART) / "models" / "model.pt", tmp_path / "bare.pt")
    bundle = train(HEART, phantoms(HEART, 3, 2), tmp_path / "run", finetune=bare)
    assert "unknown" in summary(tmp_path / "run")["warning"] and "unknown" in (bundle / "docs/README.md").read_text()


def test_few_cases_get_the_recipes_steps(phantoms, tmp_path):
    toy = TOY[HEART] | {"epochs": None, "steps": 12}
    run_config([config(HEART, "train")], dataset_dir=phantoms(HEART, 3, 2), output_dir=tmp_path, **toy)
    assert (tmp_path / "train.log").read_text().splitlines()[-1].startswith("epoch 3/3")
