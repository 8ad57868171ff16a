"""The package outside the checkout."""

import os
import shutil
import sys

from tests.support import HEART, NAMES, ROOT, first_scan, runner, shell, voxels


def test_a_wheel_brings_the_bundles_and_their_weights(phantoms, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    done = shell(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", tmp_path / "site", source]
    )
    assert done.returncode == 0, done.stderr
    assert {path.relative_to(source) for path in source.glob("csam_monai/**/*.py")} == {
        path.relative_to(tmp_path / "site") for path in (tmp_path / "site").glob("csam_monai/**/*.py")
    }
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert sorted(path.name for path in (tmp_path / "site" / "csam_monai" / "bundles").iterdir()) == sorted(NAMES)
    assert (
        shell([tmp_path / "site" / "bin" / "csam", "bundles", HEART, "--copy_to", "mine"], **installed).returncode == 0
    )
    scan = first_scan(phantoms(HEART, 6, 1))
    done = shell(
        runner("inference", f"mine/{HEART}/configs/inference.json", dataset_dir=scan, output_dir="out"), **installed
    )
    assert done.returncode == 0, done.stderr
    assert voxels(next((tmp_path / "out").glob("*_seg.nii.gz"))).shape == voxels(scan).shape


def test_help_does_not_load_torch():
    done = shell([sys.executable, "-X", "importtime", "-m", "csam_monai", "--help"])
    assert done.returncode == 0 and "crossval" in done.stdout + done.stderr and "torch._C" not in done.stderr
