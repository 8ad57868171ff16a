"""`csam check`: training's own check of a data set, without the training."""

from typing import Any

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build
from csam_monai.data import find_cases
from csam_monai.data.check import check_cases, describe


def check_dataset(bundle: str, dataset_dir: str, **options: Any) -> str:
    task, preprocessing = build([find_bundle(bundle) / "configs" / "train.json"], ["task", "preprocessing"], **options)
    cases = find_cases(dataset_dir, task, keep_unlabelled=True, labelled=True)
    facts = check_cases(cases, task, lambda case: preprocessing(case.data())["facts"])
    return (
        f"No faults. {describe(cases, facts, task)}\n  cases without labels: {sum(not case.labelled for case in cases)}"
    )
