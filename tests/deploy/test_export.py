"""The zoo's form, and the zoo's own checks."""

import json
import shutil
import sys
import zipfile

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch

from csam_monai import Model
from csam_monai.bundle.runner import build
from csam_monai.deploy.export import export_bundle
from csam_monai.errors import CsamError
from tests.support import APPENDICITIS, HEART, NAMES, ROOT, config, first_scan, shell, voxels

# Runs a script with the checkout's editable install out of reach.
WITHOUT_PACKAGE = """
import importlib.util, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "csam_monai" not in getattr(finder, "__module__", "")]
assert importlib.util.find_spec("csam_monai") is None
"""


def zoo_checks(bundle, schema):
    meta_file = str(config(bundle, "metadata"))
    monai.bundle.verify_metadata(meta_file, filepath=str(schema))
    monai.bundle.verify_net_in_out("network_def", meta_file, str(config(bundle, "inference")), device="cpu")
    for kind, name in (("train", "train"), ("infer", "inference")):
        workflow = monai.bundle.create_workflow(
            config_file=str(config(bundle, name)), meta_file=meta_file, workflow_type=kind
        )
        assert workflow.check_properties() == []


@pytest.fixture
def schema(real_data):
    return next((real_data / "monai").glob("*.json"))


@pytest.mark.parametrize("name", NAMES)
def test_the_shipped_bundles_pass_the_zoos_checks(name, schema):
    zoo_checks(name, schema)
    metadata = json.loads(config(name, "metadata").read_text())
    assert metadata["version"] in metadata["changelog"]
    assert all(
        (ROOT / "bundles" / name / file).is_file() for file in ("LICENSE", "docs/README.md", "docs/data_license.txt")
    )


@pytest.mark.parametrize("name", [HEART, APPENDICITIS])
def test_an_export_passes_the_checks_and_its_graphs_match(name, trained, schema, tmp_path):
    folder, archive = export_bundle(trained(name), tmp_path, ["ts", "onnx"])
    zoo_checks(folder, schema)
    with zipfile.ZipFile(archive) as stored:
        content = b"".join(stored.read(file) for file in stored.namelist())
    for private in ("phantom0", str(trained(name).parent), str(ROOT), sys.prefix):
        assert private.encode() not in content
    with zipfile.ZipFile(folder / "models" / "model.ts") as stored:
        assert not any(str(ROOT).encode() in stored.read(file) for file in stored.namelist())

    (network,) = build([config(folder, "inference")], ["network"], device="cpu")
    session = onnxruntime.InferenceSession(folder / "models" / "model.onnx")
    size = json.loads(config(folder, "metadata").read_text())["network_data_format"]["inputs"]["image"]["spatial_shape"]
    for slices in (2, 13):
        x = torch.rand(1, 1, *size[:2], slices, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            torch.testing.assert_close(
                torch.jit.load(folder / "models" / "model.ts")(x), network(x), atol=2e-3, rtol=1e-3
            )
            assert np.allclose(session.run(None, {"image": x.numpy()})[0], network(x), atol=2e-3, rtol=1e-3)


def test_an_export_runs_where_the_package_is_not_installed(trained, phantoms, tmp_path):
    _, archive = export_bundle(trained(HEART), tmp_path / "export")
    shutil.unpack_archive(archive, tmp_path / "zoo")
    scan, bundle = first_scan(phantoms(HEART, 6, 1)), tmp_path / "zoo" / HEART
    files = {"config_file": str(config(bundle, "inference")), "meta_file": str(config(bundle, "metadata"))}
    uses = [
        f"run('inference', dataset_dir={str(scan)!r}, output_dir='out', **{files})",
        f"ckpt_export('network_def', 'model.ts', {str(bundle / 'models/model.pt')!r}, **{files})",
        f"load({HEART!r}, bundle_dir='zoo', source='local', device='cpu').skip_attention",
    ]
    for use in uses:
        script = f"{WITHOUT_PACKAGE}import monai\nmonai.bundle.{use}"
        done = shell([sys.executable, "-E", "-c", script], cwd=tmp_path)  # -E: PYTHONPATH may name the checkout too
        assert done.returncode == 0, done.stderr
    assert np.array_equal(
        voxels(next((tmp_path / "out").glob("*_seg.nii.gz"))), Model(trained(HEART))(scan).mask.dataobj
    )
    assert torch.jit.load(tmp_path / "model.ts")(torch.zeros(1, 1, 48, 48, 3)).shape == (1, 4, 48, 48, 3)


def test_stray_files_stay_behind_and_a_local_path_is_refused(trained, tmp_path):
    bundle = shutil.copytree(trained(HEART), tmp_path / HEART)
    (bundle / "docs" / "patients.csv").write_text("a name")
    assert not list(export_bundle(bundle, tmp_path / "first")[0].rglob("patients.csv"))
    (bundle / "docs" / "README.md").write_text("Trained on /home/someone/scans")
    with pytest.raises(CsamError, match="the local path /home/someone"):
        export_bundle(bundle, tmp_path / "second")
    assert not any((tmp_path / "second").iterdir())
