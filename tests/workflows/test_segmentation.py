"""Training, evaluation and inference of the four segmentation bundles."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
from nibabel.processing import resample_from_to

from csam_monai import Model
from csam_monai.bundle.config import written_out
from csam_monai.bundle.entries import MODEL_IDS, needed_by
from csam_monai.bundle.runner import build, run_config
from csam_monai.errors import CsamError
from tests.support import (
    CANCER,
    HEART,
    NAMES,
    PLACENTA,
    ZONAL,
    config,
    dice,
    evaluate,
    first_scan,
    flags,
    infer,
    runner,
    save,
    shell,
    summary,
    table,
    train,
    voxels,
)
from tests.test_geometry import ORDERS

SEGMENTERS = NAMES[:4]


@pytest.mark.parametrize("name", SEGMENTERS)
def test_a_bundle_learns_its_phantoms(name, trained, phantoms, tmp_path):
    bundle, unseen = trained(name), phantoms(name, 6, 1)
    for file in ("split.json", "resume.pt", "cases.csv", "summary.json", "report.html", "run.json"):
        assert (bundle.parent / file).is_file()
    assert any((bundle.parent / "tensorboard").iterdir())
    scores = evaluate(bundle, unseen, tmp_path / "scores")
    assert scores["seen_in_training"] == 0 and "warning" not in scores
    assert min(structure["dice_where_present"] for structure in scores["structures"].values()) >= 0.8

    results, cases = infer(bundle, unseen, tmp_path / "masks"), table(tmp_path / "scores" / "cases.csv")
    for structure, value in scores["labels"].items():
        for case, volume in cases[f"volume_ml_{structure}"].items():
            mask = nib.load(tmp_path / "masks" / f"{case}_seg.nii.gz")
            assert mask.get_data_dtype() == np.uint8
            counted = (mask.get_fdata() == value).sum() * np.prod(mask.header.get_zooms()) / 1000
            assert volume == results.loc[case, f"volume_ml_{structure}"] == pytest.approx(counted, rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_bundles_three_configs_describe_one_model(name):
    models = [
        needed_by(written_out(json.loads(config(name, file).read_text()), config(name, file).parents[1]), MODEL_IDS)
        for file in ("train", "evaluate", "inference")
    ]
    for model in models:
        model.pop("trained_on")
    assert models[0] == models[1] == models[2]


@pytest.mark.parametrize("name", SEGMENTERS)
def test_the_papers_overlay(name, phantoms, tmp_path):
    with torch.device("meta"):
        (network,) = build([config(name, "train"), config(name, "paper")], ["network_def"])
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == 139
    files, toy = [config(name, "train"), config(name, "paper")], {"features": [4, 8], "epochs": 1}
    run_config(files, dataset_dir=phantoms(name, 3, 2), output_dir=tmp_path, **toy)
    assert json.loads(config(tmp_path / name, "train").read_text())["optimizer"]["_target_"] == "torch.optim.Adam"


@pytest.mark.parametrize("name", SEGMENTERS)
def test_the_long_overlay_bends_windows_and_travels_with_the_run(name, phantoms, tmp_path):
    bundle = train(name, phantoms(name, 3, 2), tmp_path, overlays=["long"])
    (augmentation,) = build([config(bundle, "train")], ["augmentation"])
    assert any(getattr(step, "warp", 0) for step in augmentation.transforms) and config(bundle, "long").is_file()


def test_the_command_line_from_another_directory(trained, phantoms, tmp_path):
    scan = first_scan(phantoms(HEART, 6, 1))
    of_the_runner = {
        "meta_file": config(HEART, "metadata"),
        "logging_file": config(HEART, "logging").with_suffix(".conf"),
    }
    command = runner("inference", config(trained(HEART), "inference"), dataset_dir=scan, output_dir="out")
    done = shell([*command, *flags(of_the_runner)], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (mask,) = (tmp_path / "out").glob("*_seg.nii.gz")
    assert np.array_equal(voxels(mask), Model(trained(HEART))(scan).mask.dataobj)


def test_evaluation_says_when_it_scores_training_cases(trained, phantoms, tmp_path):
    bundle = trained(HEART)
    assert "trained on 16 of these 20" in evaluate(bundle, phantoms(HEART), tmp_path / "all")["warning"]
    fold = evaluate(bundle, phantoms(HEART), tmp_path / "fold", fold=0)
    assert "warning" not in fold and fold["mean_dice"] == summary(bundle.parent)["mean_dice"]


def test_all_48_storage_orders_give_one_mask(trained, phantoms, tmp_path):
    model, image = Model(trained(PLACENTA)), nib.load(first_scan(phantoms(PLACENTA, 6, 1)))
    masks = []
    for order in ORDERS:
        nib.save(image.as_reoriented(order.astype(int)), tmp_path / "scan.nii")
        masks.append(nib.as_closest_canonical(model(tmp_path / "scan.nii").mask))
    assert len(masks) == 48
    for mask in masks:
        assert np.allclose(mask.affine, masks[0].affine, atol=1e-3)
        assert dice(np.asarray(mask.dataobj), np.asarray(masks[0].dataobj)) >= 0.995


def test_each_placenta_view_is_scored_and_a_pregnancy_stays_together(trained):
    run = trained(PLACENTA).parent
    assert set(summary(run)["views"]) == {"axial", "coronal", "sagittal"}
    assert set(table(run / "cases.csv").groupby("patient").size()) == {3}


def test_one_bad_scan_does_not_cost_the_others(trained, phantoms, tmp_path):
    scan = first_scan(phantoms(ZONAL, 6, 1))
    image = nib.load(scan)
    for patient in ("p1", "p2"):  # one file name in two folders
        save(tmp_path / "in" / patient / "t2.nii.gz", image.get_fdata() + len(list(tmp_path.rglob("*"))), image.affine)
    save(tmp_path / "in" / "p3" / "t2.nii.gz", image.get_fdata(), image.affine @ np.diag([5, 5, 1, 1]))
    (tmp_path / "in" / "cut.nii.gz").write_bytes(scan.read_bytes()[:999])
    done = shell(
        runner(
            "inference", config(trained(ZONAL), "inference"), dataset_dir=tmp_path / "in", output_dir=tmp_path / "out"
        )
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    results = table(tmp_path / "out" / "results.csv")
    assert results["status"].to_dict() == {"cut": "failed", "p1_t2": "ok", "p2_t2": "ok", "p3_t2": "failed"}
    assert "spacing" in results.loc["p3_t2", "error"] and "truncated" in results.loc["cut", "error"]
    assert sorted(path.name for path in (tmp_path / "out").glob("*.gz")) == ["p1_t2_seg.nii.gz", "p2_t2_seg.nii.gz"]


def test_a_cine_gives_a_4d_mask_and_a_volume_curve(trained, phantoms, tmp_path):
    folder = first_scan(phantoms(HEART, 6, 1)).parent
    diastole, systole = (nib.load(path) for path in sorted(folder.glob("*frame??.nii.gz")))
    frames = [np.asarray(image.dataobj) for image in (systole, diastole, systole)]
    nib.save(nib.Nifti1Image(np.stack(frames, 3), None, diastole.header), tmp_path / "cine.nii.gz")
    row = infer(trained(HEART), tmp_path / "cine.nii.gz", tmp_path / "out").iloc[0]
    mask = voxels(tmp_path / "out" / "cine_seg.nii.gz")
    assert dice(mask[..., 1], np.asarray(Model(trained(HEART))(diastole.get_filename()).mask.dataobj)) > 0.97
    cavity = (mask == 3).sum((0, 1, 2))
    assert (row["ed_frame"], row["es_frame"]) == (1, 0)
    assert row["lv_ef_percent"] == pytest.approx(100 * (1 - cavity[0] / cavity[1]))
    assert len(table(tmp_path / "out" / "volume_curves.csv")) == 3


def test_sampled_uncertainty_is_seeded_and_gates_are_plotted(trained, phantoms, tmp_path):
    scan = first_scan(phantoms(HEART, 6, 1))
    maps = [
        Model(trained(HEART), uncertainty="gates", gate_samples=4, seed=seed)(scan).uncertainty for seed in (0, 0, 1)
    ]
    first, again, other = (image.get_fdata() for image in maps)
    assert first.shape == nib.load(scan).shape and np.array_equal(first, again) and not np.array_equal(first, other)
    scores = evaluate(trained(HEART), scan.parent, tmp_path, gate_samples=3, plot_gates=True)
    assert set(scores["voxel_uncertainty"]) == {"entropy", "gates"}
    assert table(tmp_path / "gates.csv")["gate"].between(0, 1).all()


@pytest.mark.parametrize("name", NAMES[2:])
def test_inference_without_weights_says_how_to_get_them(name, phantoms, tmp_path):
    with pytest.raises(CsamError, match=r"(?s)no trained weights.*run training"):
        infer(name, phantoms(name, 6, 1), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_cancer_bundle_makes_missing_zones(trained, phantoms, tmp_path):
    data = shutil.copytree(phantoms(CANCER, 6, 1), tmp_path / "data")
    table(data / "manifest.csv").drop(columns="zones").to_csv(data / "manifest.csv")
    scores = evaluate(trained(CANCER), data / "manifest.csv", tmp_path / "out", zonal_bundle=trained(ZONAL))
    assert scores["structures"]["lesion"]["dice_where_present"] > 0.7 and scores["auc"] > 0.8
    assert len(table(tmp_path / "out" / "lesions.csv")) >= scores["true_lesions"] > 0


def test_shipped_weights_segment_a_real_heart_and_keep_its_header(real_data, tmp_path):
    (scan,) = real_data.glob("acdc/**/patient090_frame04.nii.gz")
    infer(HEART, scan, tmp_path)
    mask = nib.load(tmp_path / "patient090_frame04_seg.nii.gz")
    assert (
        np.array_equal(mask.affine, nib.load(scan).affine)
        and mask.header.get_zooms() == nib.load(scan).header.get_zooms()
    )
    assert dice(mask.get_fdata(), voxels(str(scan).replace(".nii", "_gt.nii"))) > 0.88


def test_shipped_zone_weights_take_a_raw_study_to_volumes_and_a_dicom_seg(real_data, tmp_path):
    (row,) = infer(ZONAL, real_data / "prostatex" / "dicom", tmp_path).to_dict("records")
    assert row["gland_volume_ml"] == pytest.approx(
        row["volume_ml_peripheral_zone"] + row["volume_ml_transition_zone"], abs=0.1
    )
    assert 20 < row["gland_volume_ml"] < 80 and len(list(tmp_path.rglob("*.dcm"))) == 1


def test_shipped_zone_weights_take_the_finest_scans_but_not_a_header_in_centimetres(real_data):
    scan, model = (
        nib.load(real_data / "prostatex_cohort" / table(real_data / "prostatex_cohort/zones.csv")["image"].iloc[0]),
        Model("zones"),
    )
    image, spacing = scan.get_fdata(), np.array(scan.header.get_zooms())
    finer = nib.Nifti1Image(image.repeat(2, 0).repeat(2, 1), scan.affine * [0.5, 0.5, 1, 1])
    assert spacing[0] / 2 < 0.3
    assert model(finer).values["gland_volume_ml"] == pytest.approx(model(scan).values["gland_volume_ml"], rel=0.03)
    with pytest.raises(CsamError, match="spacing"):
        model(nib.Nifti1Image(image, scan.affine * [0.1, 0.1, 0.1, 1]))


def test_the_shipped_weights_make_the_cancer_bundles_zones_by_default(real_data, trained, tmp_path):
    cohort = real_data / "prostatex_cohort"
    first = table(cohort / "cancer.csv").iloc[0]
    pd.DataFrame([{"id": "case"} | {name: cohort / first[name] for name in ("t2", "adc", "hbv")}]).to_csv(
        tmp_path / "raw.csv", index=False
    )
    infer(trained(CANCER), tmp_path / "raw.csv", tmp_path / "out", spacing_tolerance=4)
    (made,) = (tmp_path / "out" / "zones").iterdir()
    another_models = resample_from_to(nib.load(cohort / first["zones"]), nib.load(made), order=0).get_fdata()
    assert dice(voxels(made) == 2, another_models == 2) > 0.75


def test_a_real_prostate_gives_one_mask_from_every_format(real_data, trained, tmp_path):
    folder, options = real_data / "prostatex", {"spacing_tolerance": 4}
    sources = [folder / "nifti" / "ProstateX-0000_t2.nii.gz", folder / "dicom", tmp_path / "t2.nrrd"]
    t2 = sitk.ReadImage(sources[0])
    sitk.WriteImage(t2, sources[2])
    masks = []
    for number, source in enumerate(sources):
        infer(trained(ZONAL), source, tmp_path / str(number), dicom_seg=source.is_dir(), **options)
        (path,) = (tmp_path / str(number)).glob("*_seg.nii.gz")
        masks.append(
            sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(path), t2, interpolator=sitk.sitkNearestNeighbor))
        )
    assert dice(masks[0], masks[1]) > 0.995 and dice(masks[0], masks[2]) > 0.995
    assert len(list((tmp_path / "1").glob("*_seg.dcm"))) == 1
    for view in sorted(folder.rglob("*.nrrd")):
        result = Model(trained(ZONAL), **options)(view)
        assert result.mask.shape == sitk.ReadImage(view).GetSize()
        assert ("trained on axial" in result.values["warnings"]) == (result.values["view"] != "axial")


def test_the_cancer_bundle_overfits_the_real_lesion(real_data, tmp_path):
    folder = real_data / "prostatex"
    row = {kind: folder / "nifti" / f"ProstateX-0000_{kind}.nii.gz" for kind in ("t2", "adc", "hbv")}
    row |= {"zones": next(folder.glob("**/*0000*zones*")), "label": next(folder.glob("**/*0000*lesion*"))}
    (tmp_path / "one.csv").write_text(f"id,{','.join(row)}\none,{','.join(map(str, row.values()))}\n")
    bundle = train(
        CANCER, tmp_path / "one.csv", tmp_path / "run", fold="all", epochs=150, spacing=[1, 1], window=[64, 64]
    )
    assert evaluate(bundle, tmp_path / "one.csv", tmp_path / "scores")["mean_dice"] > 0.7


def test_a_scan_without_a_heart_does_not_pass_silently(real_data):
    model = Model(HEART)
    assert all(
        model(scan).values["warnings"] for scan in (first_scan(real_data / "ct"), *real_data.rglob("*_tra.nrrd"))
    )


def test_ignored_voxels_stay_out_of_training_and_scores(trained, phantoms, tmp_path):
    source, data = phantoms(ZONAL, 3, 2), tmp_path / "data"
    for case, row in table(source / "manifest.csv").iterrows():
        mask = nib.load(source / row["label"])
        drawn = np.asarray(mask.dataobj).copy()
        drawn[:, :, ::2] = 3
        save(data / "labelsTr" / f"{case}.nii.gz", drawn, mask.affine)
        save(data / "imagesTr" / f"{case}_0000.nii.gz", voxels(source / row["image"]), mask.affine)
    labels = {"background": 0, "PZ": 1, "TZ": 2, "ignore": 3}
    (data / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T2"}, "labels": labels}))
    assert summary(train(ZONAL, data, tmp_path / "run").parent)["cases"] == 1
    evaluate(trained(ZONAL), data, tmp_path / "scores", save_masks=True)
    pair = (data / "labelsTr" / "phantom001.nii.gz", tmp_path / "scores" / "phantom001_seg.nii.gz")
    expected = dice(*(voxels(path)[:, :, 1::2] == 2 for path in pair))
    assert table(tmp_path / "scores" / "cases.csv")["dice_transition_zone"].iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize(("backbone", "millions"), [("unetpp", 36.8), ("msunet", 47.2)])
def test_the_papers_other_backbones_have_its_sizes(backbone, millions):
    with torch.device("meta"):
        (network,) = build([config(ZONAL, "train"), config(ZONAL, "paper")], ["network_def"], backbone=backbone)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.15)


def test_a_cine_of_any_organ_gets_a_mask_for_every_frame(trained, phantoms):
    general = {"analysis#_target_": "csam_monai.evaluation.SegmentationAnalysis"}
    model, image = Model(trained(HEART), **general), nib.load(first_scan(phantoms(HEART, 6, 1)))
    frames = np.stack([image.get_fdata(), np.roll(image.get_fdata(), 9, 0)], 3)
    result = model(nib.Nifti1Image(frames, image.affine))
    assert np.array_equal(result.mask.dataobj[..., 0], model(image).mask.dataobj)
    assert len(result.tables["volume_curves"]) == 2 and "lv_ef_percent" not in result.values
