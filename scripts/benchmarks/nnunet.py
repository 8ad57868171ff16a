"""Ten ACDC volumes from files to files, start-up included, beside `nnUNetv2_predict` 2d with one fold.

nnU-Net pins another timm, so give the folder of an environment of its own: pip install nnunetv2. It plans its network
from all of ACDC. Its weights stay random, since its time does not depend on them.
"""

import json
import os
import tempfile
from pathlib import Path

import fire
import nibabel as nib
import numpy as np

from csam_monai.bundle.folders import find_bundle
from csam_monai.io import read_scan
from scripts.benchmarks.timing import describe_machine, measured, workflow

SAVE_UNTRAINED = """
import torch
from nnunetv2.run.run_training import get_trainer_from_args
trainer = get_trainer_from_args("27", "2d", 0, device=torch.device("cpu"))
trainer.initialize()
trainer.configure_rotation_dummyDA_mirroring_and_inital_patch_size()
trainer.save_checkpoint(trainer.output_folder + "/checkpoint_final.pth")
"""


def write_raw(acdc: Path, raw: Path) -> None:
    masks = sorted(acdc.rglob("*_gt.nii.gz"))
    for mask in masks:
        name = mask.name.removesuffix("_gt.nii.gz")
        for source, target in ((mask.with_name(f"{name}.nii.gz"), f"imagesTr/{name}_0000"), (mask, f"labelsTr/{name}")):
            scan = read_scan(source)
            (raw / target).parent.mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(scan.array, np.diag([*scan.grid.spacing, 1])), raw / f"{target}.nii.gz")
    labels = {name: value for value, name in enumerate(("background", "RV", "MYO", "LV"))}
    description = {
        "channel_names": {"0": "cine"},
        "labels": labels,
        "numTraining": len(masks),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description))


def main(acdc: str, environment: str) -> None:
    describe_machine()
    tools = Path(environment, "bin")
    with tempfile.TemporaryDirectory() as temporary:
        root, name = Path(temporary), "Dataset027_ACDC"
        env = os.environ | {f"nnUNet_{part}": str(root / part) for part in ("raw", "preprocessed", "results")}
        write_raw(Path(acdc), root / "raw" / name)
        measured([tools / "nnUNetv2_plan_and_preprocess", "-d", 27, "--no_pp", "-npfp", 2], env=env)
        (root / "preprocessed" / name / "nnUNetPlans_2d").mkdir()
        (root / "preprocessed" / name / "nnUNetPlans_2d" / "none.b2nd").touch()  # the trainer looks for its format
        measured([tools / "python", "-c", SAVE_UNTRAINED], env=env)
        model = root / "results" / name / "nnUNetTrainer__nnUNetPlans__2d"
        for source, target in (("nnUNetPlans.json", "plans.json"), ("dataset.json", "dataset.json")):
            (model / target).symlink_to(root / "preprocessed" / name / source)
        (root / "ten").mkdir()
        for scan in sorted((root / "raw" / name / "imagesTr").iterdir())[::20]:
            (root / "ten" / scan.name).symlink_to(scan)

        predict = ["-i", root / "ten", "-o", root / "theirs", "-d", 27, "-c", "2d", "-f", 0, "-device", "cpu"]
        theirs = measured([tools / "nnUNetv2_predict", *predict], env=env)[0]
        config = find_bundle("acdc_cardiac_segmentation") / "configs" / "inference.json"
        ours = measured(workflow("inference", config, dataset_dir=root / "ten", output_dir=root / "ours"))[0]
        assert len(list(root.glob("theirs/*.nii.gz"))) == len(list(root.glob("ours/*.nii.gz"))) == 10
    print(f"nnU-Net {theirs:.1f} s, csam_monai {ours:.1f} s ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    fire.Fire(main)
