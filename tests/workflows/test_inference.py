"""Resuming inference, masks from elsewhere, and the Python call."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.transforms import LoadImage

from csam_monai import Model, __version__, cli
from csam_monai.bundle.command_line import text_options
from csam_monai.deploy.export import export_bundle
from csam_monai.errors import CsamError
from csam_monai.inference.predictor import Predictor
from tests.support import CANCER, HEART, ZONAL, evaluate, first_scan, infer, save, table, torch_threads, voxels


@pytest.fixture
def scans(phantoms, tmp_path):
    return shutil.copytree(phantoms(ZONAL, 6, 1) / "images", tmp_path / "scans")


def spy_on_cases(monkeypatch, stop_at=None):
    seen, examine = [], Predictor.examine

    def examining(self, case):
        if case.id == stop_at:
            raise KeyboardInterrupt
        seen.append(case.id)
        return examine(self, case)

    monkeypatch.setattr(Predictor, "examine", examining)
    return seen


@pytest.fixture
def in_two_lanes():
    with torch_threads(2):
        yield


@pytest.mark.usefixtures("in_two_lanes")
def test_inference_continues_after_a_kill_and_with_new_or_changed_scans(trained, scans, tmp_path, monkeypatch):
    bundle, out, files = trained(ZONAL), tmp_path / "out", sorted(scans.iterdir())
    whole = infer(bundle, scans, tmp_path / "whole").drop(columns="seconds")
    late = files[-1].rename(tmp_path / files[-1].name)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        spy_on_cases(patch, stop_at=whole.index[3])
        infer(bundle, scans, out)
    assert list(table(out / "results.csv").index) == list(whole.index[:3])
    with pytest.raises(CsamError, match="--resume True"):
        infer(bundle, scans, out)
    with pytest.raises(CsamError, match="mirror was True"):
        infer(bundle, scans, out, resume=True, mirror=False)
    late.rename(files[-1])
    seen = spy_on_cases(monkeypatch)
    assert infer(bundle, scans, out, resume=True).drop(columns="seconds").equals(whole)
    assert sorted(seen) == list(whole.index[3:])

    for file in files[:2]:
        save(file, voxels(file) + 1, nib.load(file).affine)
    corrected = nib.load(out / f"{whole.index[1]}_seg.nii.gz")
    drawn = np.asarray(corrected.dataobj).clip(max=1)
    nib.save(nib.Nifti1Image(drawn, None, corrected.header), corrected.get_filename())
    with pytest.raises(CsamError, match="a mask that was edited"):
        infer(bundle, scans, out, resume=True)
    assert sorted(seen[3:]) == list(whole.index[:2]) and np.array_equal(voxels(corrected.get_filename()), drawn)
    assert table(out / "results.csv")["fingerprint"].iloc[0] != whole["fingerprint"].iloc[0]


@pytest.mark.usefixtures("in_two_lanes")
def test_a_case_gets_the_same_result_alone_among_others_and_from_the_call(trained, scans, tmp_path):
    bundle, (broken, scan, *_) = trained(ZONAL), sorted(scans.iterdir())
    broken.write_bytes(broken.read_bytes()[:500])
    with pytest.raises(CsamError, match="1 of 6 cases failed"):
        infer(bundle, scans, tmp_path / "all")
    assert list(table(tmp_path / "all" / "results.csv")["status"]) == ["failed"] + ["ok"] * 5
    (name,) = infer(bundle, scan, tmp_path / "alone").index
    for file in (f"{name}_seg.nii.gz", f"uncertainty/{name}_uncertainty.nii.gz"):
        assert (tmp_path / "alone" / file).read_bytes() == (tmp_path / "all" / file).read_bytes()
    assert np.array_equal(Model(bundle)(scan).mask.dataobj, voxels(tmp_path / "all" / f"{name}_seg.nii.gz"))


def test_a_failed_case_leaves_no_mask(trained, scans, tmp_path):
    with pytest.raises(CsamError, match="DICOM"):
        infer(trained(ZONAL), first_scan(scans), tmp_path / "out", dicom_seg=True)
    assert not list((tmp_path / "out").rglob("*.gz"))


def test_saved_masks_score_as_the_network_did_and_compare_with_it(trained, phantoms, tmp_path):
    data = phantoms(ZONAL, 6, 1)
    own = evaluate(trained(ZONAL), data, tmp_path / "own", save_masks=True)
    given = evaluate(ZONAL, data, tmp_path / "given", masks=tmp_path / "own")
    assert given["mean_dice"] == own["mean_dice"] and given["variant"] == "given masks"
    cli.run(["compare", str(tmp_path / "own"), str(tmp_path / "given"), "--output_dir", str(tmp_path / "table")])
    assert (tmp_path / "table" / "tests.csv").is_file()
    min((tmp_path / "own").glob("*_seg.nii.gz")).unlink()
    with pytest.raises(CsamError, match="no mask of phantom001"):
        evaluate(ZONAL, data, tmp_path / "lacking", masks=tmp_path / "own")


@pytest.mark.parametrize(("scans_name", "out_name"), [("scans#2", "2024.10"), ("a,b", "1_000"), ("$x", "[1]")])
def test_paths_stay_text(scans_name, out_name, trained, scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / scans_name).mkdir()
    shutil.copy(first_scan(scans), tmp_path / scans_name / "only.nii.gz")
    cli.run(["predict", str(trained(ZONAL)), scans_name, out_name])
    assert list(table(tmp_path / out_name / "results.csv").index) == ["only"]
    words = ["--dataset_dir", scans_name, f"--output-dir={out_name}", "--epochs", "3", "--splits", "None"]
    assert text_options(words) == {"dataset_dir": scans_name, "output_dir": out_name}


def test_the_version(capsys):
    cli.run(["--version"])
    assert capsys.readouterr().out.split() == ["csam_monai", __version__]


def test_the_call_takes_images_in_memory_and_an_exported_zip(trained, phantoms, tmp_path):
    path, archive = first_scan(phantoms(HEART, 6, 1)), export_bundle(trained(HEART), tmp_path)[1]
    cli.run(["predict", str(archive), str(path), str(tmp_path / "out")])
    assert list(table(tmp_path / "out" / "results.csv")["status"]) == ["ok"]
    model = Model(archive)
    image, expected = nib.load(path), Model(trained(HEART))(path)
    for given in (image, sitk.ReadImage(path), LoadImage()(path), LoadImage(ensure_channel_first=True)(path)):
        result = model(given)
        assert np.array_equal(result.mask.dataobj, expected.mask.dataobj)
        assert np.allclose(result.mask.affine, image.affine, atol=1e-4)
    result = model(np.asarray(image.dataobj), spacing=image.header.get_zooms())
    assert result.values["volume_ml_myocardium"] == pytest.approx(expected.values["volume_ml_myocardium"])
    wrong = {"spacing": np.zeros((9, 9, 9)), "found a list": [1], "3D or 4D": sitk.Image(9, 9, sitk.sitkUInt8)}
    for message, given in (wrong | {"Unknown input": {"t1": path}, "spacing None": torch.zeros(9, 9, 9)}).items():
        with pytest.raises(CsamError, match=message):
            model(given)


def test_threads_get_their_own_cases(trained, phantoms):
    data, model = phantoms(CANCER, 6, 1), Model(trained(CANCER))
    cases = [
        {name: data / row[name] for name in model.task.inputs} for _, row in table(data / "manifest.csv").iterrows()
    ]
    alone = [model(case).values["score"] for case in cases]
    with ThreadPoolExecutor(6) as pool:
        assert [result.values["score"] for result in pool.map(model, cases * 4)] == alone * 4


def test_loading_a_model_leaves_the_callers_generator_alone(trained):
    bundle, before = trained(HEART), torch.get_rng_state()
    Model(bundle)
    assert torch.equal(torch.get_rng_state(), before)
