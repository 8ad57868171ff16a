"""Augmentation in worker processes, which is the default on a GPU."""

import json
import sys

import pytest

from tests.support import HEART, TOY, config, run_config, same_weights, shell, weights


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_workers_need_no_main_guard_and_no_pickling_and_change_no_weight(phantoms, tmp_path):
    data, overlay, script = phantoms(HEART, 3, 2), tmp_path / "overlay.json", tmp_path / "script.py"
    unpicklable = {"_target_": "Lambdad", "keys": "image", "func": "$lambda image: image * 1.1"}
    overlay.write_text(json.dumps({"+augmentation#transforms": [unpicklable]}))
    files = [str(config(HEART, "train")), str(overlay)]
    options = TOY[HEART] | {"dataset_dir": str(data), "epochs": 2}
    script.write_text(
        f"import monai.bundle\nmonai.bundle.run(config_file={files}, output_dir='two', num_workers=2, **{options})"
    )
    done = shell([sys.executable, script], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    run_config(files, output_dir=tmp_path / "none", num_workers=0, **options)
    assert same_weights(weights(tmp_path / "two" / HEART), weights(tmp_path / "none" / HEART))
