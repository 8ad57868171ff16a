"""What the runner would let pass is refused before any work."""

import json
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest

from csam_monai.bundle.runner import build, run_config
from csam_monai.errors import CsamError
from csam_monai.studies.checking import check_dataset
from tests.support import HEART, ZONAL, config, noise, runner, save, shell, table, train


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epocs": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "a whole number"),
        ({"resume": "maybe"}, "True or False"),
        ({"attention": "casm"}, "Did you mean 'csam'"),
        ({"network_options#csam#semantik": False}, "semantik"),
        ({"inferer#miror": False}, "Did you mean 'mirror'"),
        ({"window": [50, 50]}, "multiples of"),
        ({"fold": 7}, "Choose from: 0, 1"),
        ({"device": "cuda:99"}, "cannot be used"),
        ({"precision": "half"}, "float32 or bfloat16"),
    ],
)
def test_bad_options(options, message, phantoms, tmp_path):
    with pytest.raises(CsamError, match=message):
        train(HEART, phantoms(HEART), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_false_as_a_word_is_false():
    (inferer,) = build([config(HEART, "train")], ["inferer"], mirror="false")
    assert inferer.mirrors == [[]]


def test_an_empty_data_set_ends_in_a_plain_message(tmp_path):
    done = shell(runner("training", config(HEART, "train"), dataset_dir=tmp_path, output_dir=tmp_path / "run"))
    assert done.returncode == 1 and "found no scans" in done.stderr and "Traceback" not in done.stderr


def test_an_unknown_label_stops_training_and_leaves_nothing(phantoms, tmp_path):
    data = shutil.copytree(phantoms(ZONAL, 6, 1), tmp_path / "data")
    save(min((data / "labels").iterdir()), noise() * 0 + 9)
    with pytest.raises(CsamError, match="label value 9"):
        train(ZONAL, data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_identifier_cannot_leave_the_output_folder(tmp_path):
    save(tmp_path / "a.nii", noise())
    (tmp_path / "m.csv").write_text("id,image,label\n../../escape,a.nii,a.nii\n")
    with pytest.raises(CsamError, match="without slashes"):
        train(ZONAL, tmp_path / "m.csv", tmp_path / "run")


def test_a_splits_file_chooses_the_patients(phantoms, tmp_path):
    (tmp_path / "splits.json").write_text(
        json.dumps({"fold_0": ["phantom002"], "fold_1": ["phantom001", "phantom003"]})
    )
    train(HEART, phantoms(HEART, 6, 1), tmp_path / "run", splits=tmp_path / "splits.json", fold=1)
    validation = json.loads((tmp_path / "run" / "split.json").read_text())["validation"]
    assert {case.split("_")[0] for case in validation} == {"phantom001", "phantom003"}


def test_a_scan_annotated_twice_is_never_on_both_sides(phantoms, tmp_path):
    data = shutil.copytree(phantoms(ZONAL, 6, 1), tmp_path / "data")
    rows = table(data / "manifest.csv")
    mask = nib.load(data / rows["label"].iloc[0])
    second = np.asarray(mask.dataobj).copy()
    second[tuple(np.argwhere(second)[:20].T)] = 0
    rows.loc["again"] = {**rows.iloc[0], "patient": "again", "label": save(data / "second.nii", second, mask.affine)}
    rows.to_csv(data / "manifest.csv")
    (tmp_path / "splits.json").write_text('{"fold_0": ["again"]}')
    train(ZONAL, data / "manifest.csv", tmp_path / "run", splits=tmp_path / "splits.json")
    assert json.loads((tmp_path / "run" / "split.json").read_text())["train"] == list(rows.index[1:-1])


def test_the_acdc_download_passes_the_check(real_data):
    assert "patient074_frame01, patient076_frame01" in check_dataset(HEART, str(real_data / "acdc"))


@pytest.mark.parametrize("workflow", ["train", "evaluate", "inference"])
@pytest.mark.parametrize("missing", ["dataset_dir", "output_dir"])
def test_a_missing_path_is_asked_for(workflow, missing, trained, phantoms, tmp_path):
    paths = {"dataset_dir": phantoms(HEART, 6, 1), "output_dir": tmp_path / "out", missing: None}
    with pytest.raises(CsamError, match=f"--{missing} is missing"):
        run_config([config(trained(HEART), workflow)], **paths)


@pytest.mark.parametrize(
    "module", ["studies.comparison_report", "tasks.phantoms", "deploy.serve", "deploy.copying", "networks"]
)
def test_what_needs_no_monai_does_not_wait_for_it(module):
    result = shell([sys.executable, "-c", f"import sys, csam_monai.{module}; print('monai' in sys.modules)"])
    assert result.stdout.strip() == "False", result.stderr
