"""The folder that `csam new` writes is an ordinary bundle."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
import torch

from csam_monai import cli
from csam_monai.bundle.entries import MODEL_IDS
from csam_monai.bundle.runner import build
from csam_monai.errors import CsamError
from csam_monai.files import read_json
from csam_monai.planning import plan
from csam_monai.planning.configs import TEMPLATES
from tests.deploy.test_export import zoo_checks
from tests.planning.shapes import ct, drawn, mr, one_organ, pair, write_cases
from tests.support import ZONAL, config, save, summary, voxels


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_the_same_data_gives_the_same_bundle_which_names_nobody(new, tmp_path):
    new(pair(), channels={"CT": ct}, name="a/own")
    (tmp_path / "data").rename(tmp_path / "moved")
    cli.run(["new", str(tmp_path / "b/own"), str(tmp_path / "moved")])
    files = contents(tmp_path / "a/own")
    assert files == contents(tmp_path / "b/own")
    assert not any("smith" in text or tmp_path.name in text for text in files.values())


def test_the_card_and_metadata_are_true(new, tmp_path, capsys):
    new(pair(), channels={"T2": mr, "CT": ct}, labels={"right lobe": 1, "left lobe": 2})
    card, metadata = (tmp_path / "own/docs/README.md").read_text(), read_json(tmp_path / "own/configs/metadata.json")
    assert metadata["description"] == "Segmentation of right lobe, left lobe on MR and CT images"
    assert card.startswith(f"# {metadata['description']}\n") and "6 cases of 6 patients" in card
    assert metadata["network_data_format"]["inputs"]["image"]["channel_def"] == {"0": "t2", "1": "ct"}
    reasons = [line.strip() for line in capsys.readouterr().out.splitlines() if line.startswith("    ")]
    assert len(reasons) == 11 and all(reason in card.replace("\\", "") for reason in reasons)


def test_it_trains_predicts_and_exports_under_a_shipped_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cases(tmp_path / "data", pair(42, 300), channels={"CT": ct, "T1": mr}, labels={"a": 42, "b": 300})
    cli.run(["new", "heart", "data", "--labels", "right,left"])
    cli.run(["train", "heart", "data", "run", "--steps", "60", "--features", "[16,32,48]", "--learning_rate", "0.01"])
    assert summary(tmp_path / "run")["mean_dice"] > 0.8
    assert "Validation scores" in (tmp_path / "run/heart/docs/README.md").read_text()
    cli.run(["export", "run", "shared"])
    assert (tmp_path / "shared/heart/models/model.pt").is_file()
    cli.run(["predict", "run", "data/imagesTr", "out"])
    mask = voxels(tmp_path / "out/smith_0000_seg.nii.gz")
    assert (mask[36, 24, 4], mask[12, 24, 4]) == (1, 2)


def test_it_passes_the_zoos_checks(new, tmp_path, real_data):
    new(one_organ, channels={"T2": mr, "FLAIR": mr}, labels={"organ": 1})
    zoo_checks(tmp_path / "own", next((real_data / "monai").glob("*.json")))


def test_the_overlays_build(new, tmp_path):
    new(one_organ)
    files = [config(tmp_path / "own", name) for name in ("train", "paper", "long")]
    with torch.device("meta"):
        network, steps = build(files, ["network_def", "steps"])
    assert sum(parameter.numel() for parameter in network.parameters()) > 1e8 and steps == 9600


@pytest.mark.parametrize("name", ["train", "evaluate", "inference"])
def test_the_templates_keep_up_with_the_shipped_bundles(name):
    template, shipped = read_json(TEMPLATES / f"{name}.json"), read_json(config(ZONAL, name))
    shipped["analysis"]["_target_"] = "csam_monai.evaluation.SegmentationAnalysis"
    left_to_the_plan = {key for key, value in read_json(TEMPLATES / "train.json").items() if value is None}
    own = {*MODEL_IDS, "augmentation", "network_options", "metrics"} | (left_to_the_plan - set(template))
    own |= {key for key, value in template.items() if value is None}
    assert {key: template.get(key) for key in shipped.keys() - own} == {
        key: shipped[key] for key in shipped.keys() - own
    }


def test_an_existing_folder_and_an_unusable_name_are_refused(new, tmp_path):
    (tmp_path / "own").mkdir()
    with pytest.raises(CsamError, match="that it exists"):
        new(one_organ)
    with pytest.raises(CsamError, match="letters, digits"):
        new(name="$own")


def test_all_faults_come_at_once_and_nothing_is_left(new, tmp_path):
    data = write_cases(tmp_path / "data", one_organ)
    (data / "images/smith_0000.nii.gz").write_bytes(b"cut short")
    (data / "labels/smith_0001.nii.gz").write_bytes(b"cut short")
    save(data / "labels/smith_0002.nii.gz", one_organ(0).astype(np.float32) / 2, np.diag([2.0, 2, 6, 1]))
    with pytest.raises(CsamError, match=r"(?s)^3 faults.*smith_0000.*smith_0001.*smith_0002"):
        new()
    assert list(tmp_path.iterdir()) == [data]


def test_test_cases_shape_nothing(new, tmp_path):
    data = write_cases(tmp_path / "data", one_organ, labels={"organ": 1})
    save(data / "imagesTs/late_0000.nii.gz", mr(pair()(0), 0).astype(np.float32))
    save(data / "labelsTs/late.nii.gz", pair(1, 1)(0))
    assert new()["keep_largest"] is True


def test_work_grows_in_proportion_and_no_voxels_are_kept(tmp_path, monkeypatch):
    """Counts calls and bytes, which a busy machine does not change."""
    shape = (32, 32, 8)
    monkeypatch.setattr(plan, "check_cases", lambda cases, _, examine: [examine(case) for case in cases])

    def cost(cases):
        data = write_cases(tmp_path / str(cases), lambda _: drawn((1, (16, 16, 4), (6, 6, 3)), shape=shape), cases)
        calls = [0]

        def count(_frame, event, _argument):
            calls[0] += event == "call"

        gc.collect()
        tracemalloc.start()
        sys.setprofile(count)
        try:
            plan.make_plan("own", data)
            return np.array([calls[0], tracemalloc.get_traced_memory()[1]])
        finally:
            sys.setprofile(None)
            tracemalloc.stop()

    cost(2)  # imports and caches
    few, many = cost(5), cost(25)
    assert many[0] < 5 * few[0]
    assert (many[1] - few[1]) / 20 < 4 * np.prod(shape) / 2
