"""MONAI Label, over HTTP against the real server."""

import json
import os
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from csam_monai import Model, cli
from csam_monai.bundle.folders import RECORD, provenance_of
from csam_monai.geometry import resample
from csam_monai.io import read_scan
from tests.deploy.label_server import LABEL_PYTHON, serving, stock_app
from tests.support import (
    APPENDICITIS,
    CANCER,
    HEART,
    NAMES,
    TOY,
    ZONAL,
    first_scan,
    flags,
    same_weights,
    save,
    table,
    weights,
)

pytestmark = pytest.mark.skipif(
    not LABEL_PYTHON.exists(), reason="scripts/label-env has not built MONAI Label's environment"
)


def awkward_copy(source, path):
    """Flipped, with its axes swapped, and oblique."""
    image = nib.load(source).as_reoriented([[2, -1], [0, 1], [1, -1]])
    tilt = nib.affines.from_matvec(Rotation.from_euler("xz", [15, 10], degrees=True).as_matrix())
    return save(path, np.asarray(image.dataobj) + 1, tilt @ image.affine)


def assert_is_the_command_lines(mask, bundle, scan):
    expected = Model(bundle)(scan).mask
    assert np.any(expected.dataobj) and np.allclose(mask.affine, expected.affine, atol=1e-3)
    assert np.array_equal(mask.dataobj, expected.dataobj)


def test_the_annotation_loop_in_the_projects_app(trained, phantoms, tmp_path, free_port):
    studies, bundle, scans = (
        tmp_path / "studies",
        trained(HEART),
        sorted(phantoms(HEART, 6, 1).rglob("*frame??.nii.gz")),
    )
    awkward = awkward_copy(scans[0], studies / "awkward.nii.gz")
    names = [shutil.copy(scan, studies) and scan.name.removesuffix(".nii.gz") for scan in scans[:9]]
    with serving(
        [sys.executable, "-m", "csam_monai", "serve", bundle, studies, "--port", free_port], free_port, tmp_path
    ) as label:
        assert f"http://127.0.0.1:{free_port}" in label.log.read_text().split("Uvicorn running")[1]
        from_a_web_page = label.call("GET", "/info/", headers={"Origin": "https://example.org"})
        assert "access-control-allow-origin" not in from_a_web_page.headers
        assert_is_the_command_lines(label.infer(HEART, "awkward")[1], bundle, awkward)
        for ending in (".nrrd", ".mha"):  # Slicer asks for the first
            (tmp_path / f"mask{ending}").write_bytes(label.infer(HEART, "awkward", ending)[1])
            mask = read_scan(tmp_path / f"mask{ending}")
            assert_is_the_command_lines(nib.Nifti1Image(mask.array, mask.grid.affine), bundle, awkward)
        for name, scan in zip(names[:7], scans, strict=False):
            label.submit(name, scan.with_name(f"{name}_gt.nii.gz"))
        label.train(HEART, max_epochs=1, val_split=0.5)

        served = tmp_path / "studies_app" / "model" / HEART
        assert not same_weights(weights(served), weights(bundle))
        split = json.loads(next(served.parent.glob("*_runs/*/split.json")).read_text())
        training, validation = ({case.split("_")[0] for case in split[part]} for part in ("train", "validation"))
        assert training and validation and not training & validation
        assert_is_the_command_lines(label.infer(HEART, "awkward")[1], served, awkward)

        doubt = {
            name: Model(served)(studies / f"{name}.nii.gz").values["uncertainty"] for name in ["awkward", *names[7:]]
        }
        order = [label.call("POST", "/activelearning/uncertainty", json={}).json()["id"] for _ in doubt]
        assert order == sorted(doubt, key=doubt.get, reverse=True)


def test_several_sequences_per_case(trained, phantoms, tmp_path, free_port):
    data, studies = phantoms(CANCER, 6, 1), tmp_path / "studies"
    shutil.copytree(data / "images", studies)
    command = [sys.executable, "-m", "csam_monai", "serve", trained(CANCER), studies, "--port", free_port]
    with serving([*command, "--zonal_bundle", trained(ZONAL)], free_port, tmp_path) as label:
        assert label.call("GET", "/datastore/").json()["total"] == 6
        _, mask = label.infer(CANCER, "phantom001_t2")
    scans = {kind: studies / f"phantom001_{kind}.nii.gz" for kind in ("t2", "adc", "hbv")}
    expected = Model(trained(CANCER), zonal_bundle=trained(ZONAL))(scans).mask.dataobj
    assert expected.any() and np.array_equal(mask.dataobj, expected)


def test_the_stock_app_serves_all_five_and_trains(trained, phantoms, tmp_path, free_port):
    app, studies = tmp_path / "app", tmp_path / "studies"
    scans = {
        name: awkward_copy(first_scan(phantoms(name, 6, 1)), studies / f"{name}.nii.gz")
        for name in NAMES
        if name not in (CANCER, APPENDICITIS)
    }
    ct = shutil.copy(first_scan(phantoms(APPENDICITIS, 12, 1)), studies / "ct.nii.gz")
    data = phantoms(CANCER, 6, 1)
    sequences = [read_scan(data / path) for path in table(data / "manifest.csv").iloc[0][["t2", "adc", "hbv", "zones"]]]
    stacked = np.stack([resample(scan.array, scan.grid, sequences[0].grid, nearest=True) for scan in sequences], 3)
    scans[CANCER] = save(studies / f"{CANCER}.nii.gz", stacked, sequences[0].grid.affine)
    labelled = sorted(phantoms(HEART, 6, 1).rglob("*frame??.nii.gz"))[:6]
    for scan in labelled:
        shutil.copy(scan, studies)

    command = stock_app(app, studies, free_port, [trained(name) for name in NAMES])
    with serving(command, free_port, tmp_path) as label:
        for name, scan in scans.items():
            assert_is_the_command_lines(label.infer(name, name)[1], trained(name), {"image": scan})
        scores = {row["label"]: row["score"] for row in label.infer(APPENDICITIS, "ct")[0]["prediction"]}
        assert scores["appendicitis"] == pytest.approx(
            Model(trained(APPENDICITIS))(ct).values["p_appendicitis"], abs=1e-5
        )

        for scan in labelled:
            label.submit(scan.name.removesuffix(".nii.gz"), scan.with_name(scan.name.replace(".nii", "_gt.nii")))
        label.train(HEART, **label.training_defaults(HEART) | {"max_epochs": 1, "device": "cpu", "multi_gpu": False})
        assert not same_weights(weights(app / "model" / HEART), weights(trained(HEART)))
        assert_is_the_command_lines(label.infer(HEART, HEART)[1], app / "model" / HEART, scans[HEART])


def test_the_stock_app_trains_with_torchrun(trained, phantoms, tmp_path, free_port):
    studies, served = tmp_path / "studies", tmp_path / "app" / "model" / HEART
    studies.mkdir()
    scans = sorted(phantoms(HEART, 6, 1).rglob("*frame01.nii.gz"))[:5]
    for scan in scans:
        shutil.copy(scan, studies)
    command = stock_app(tmp_path / "app", studies, free_port, [trained(HEART)])
    activated = {"PATH": f"{LABEL_PYTHON.parent}{os.pathsep}{os.environ['PATH']}", "PET_LOCAL_ADDR": "127.0.0.1"}
    with serving(command, free_port, tmp_path, os.environ | activated) as label:
        for scan in scans:
            label.submit(scan.name.removesuffix(".nii.gz"), scan.with_name(scan.name.replace(".nii", "_gt.nii")))
        # A queued request gets a process for each real GPU. A direct one gets one for each number in `gpus`.
        request = label.training_defaults(HEART) | {
            "max_epochs": 2,
            "device": "cpu",
            "force_multi_gpu": True,
            "gpus": "0,1",
        }
        label.call("POST", f"/train/{HEART}", params={"run_sync": True}, json=request)
        assert "Return code: 0" in label.log.read_text(), label.log.read_text()[-6000:]
        assert not same_weights(weights(served), weights(trained(HEART)))
        assert_is_the_command_lines(label.infer(HEART, scans[0].name.removesuffix(".nii.gz"))[1], served, scans[0])
    (run,) = served.parent.glob("*_runs/*")
    record, provenance = json.loads((run / RECORD).read_text()), provenance_of(served)
    assert record["finished"] and record["settings"]["processes"] == 2
    assert provenance["fine_tuned"] and (provenance["epochs"], provenance["steps"]) == (2, 4)
    assert len(table(run / "cases.csv")) == 1
    assert not [path for path in served.rglob("*.json") if str(studies) in path.read_text()]


def test_a_planned_bundle_is_served(phantoms, tmp_path, free_port):
    data, studies = phantoms(ZONAL, 3, 2), tmp_path / "studies"
    cli.run(["new", str(tmp_path / "gland"), str(data), "--labels", "outer,inner"])
    toy = {key: value for key, value in TOY[ZONAL].items() if key != "epochs"} | {"steps": 40}
    cli.run(["train", str(tmp_path / "gland"), str(data), str(tmp_path / "run"), *flags(toy)])
    scan = awkward_copy(first_scan(data), studies / "a.nii.gz")
    command = [sys.executable, "-m", "csam_monai", "serve", tmp_path / "run", studies, "--port", free_port]
    with serving(command, free_port, tmp_path) as label:
        answer, mask = label.infer("gland", "a")
    assert answer["label_names"] == {"outer": 1, "inner": 2}
    assert_is_the_command_lines(mask, tmp_path / "run", scan)
