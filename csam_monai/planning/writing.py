"""The folder that `csam new` leaves: whole, or not at all."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from pathlib import Path
from string import Template

import pandas as pd

from csam_monai.bundle.entries import Entries
from csam_monai.bundle.folders import shipped_bundles
from csam_monai.bundle.writing import describe_network, with_model
from csam_monai.errors import fault, listing
from csam_monai.files import PARTIAL, read_json, write_config, write_file
from csam_monai.planning.configs import TEMPLATES, overlays, training_config
from csam_monai.planning.plan import Plan
from csam_monai.reports.words import markdown_table, markdown_text, words
from csam_monai.transforms.normalise import UNCALIBRATED

# The same in every bundle.
COMMON_FILES = ("LICENSE", "configs/logging.conf", "configs/multi_gpu_train.json")
COMMON_METADATA = ("schema", "monai_version", "pytorch_version", "numpy_version", "required_packages_version")


def check_folder(folder: Path) -> None:
    if os.path.lexists(folder):
        remedy = "Choose another name, or remove it."
        raise fault(folder, found="that it exists", expected="the name of a new folder", remedy=remedy)
    # The name goes into configs, where a leading @, $ or % is code, and into commands.
    if not re.fullmatch(r"\w[\w.-]*", folder.name):
        expected = "letters, digits, and _ - or . between them"
        raise fault(folder, found=f"the name '{folder.name}'", expected=expected, remedy="Choose such a name.")


def _modality(kind: str) -> str:
    return "MR" if kind in (*UNCALIBRATED, "adc") else "CT" if kind == "ct" else "calibrated"


def _metadata(plan: Plan, training: Entries, shipped: Path) -> Entries:
    common, task = read_json(shipped / "configs" / "metadata.json"), plan.task
    modalities = " and ".join(dict.fromkeys(map(_modality, task.inputs.values())))
    purpose = f"Segmentation of {listing(map(words, task.labels))}"
    metadata = {key: common[key] for key in COMMON_METADATA} | read_json(TEMPLATES / "metadata.json")
    metadata |= {
        "name": task.name,
        "task": purpose,
        "description": f"{purpose} on {modalities} images",
        "data_source": f"Planned from {plan.cases} cases of {plan.patients} patients. See docs/data_license.txt.",
    }
    image_format = "hounsfield" if set(task.inputs.values()) == {"ct"} else "magnitude"
    metadata["network_data_format"]["inputs"]["image"] |= {"format": image_format, "modality": modalities}
    describe_network(metadata, training)
    return metadata


def _card(plan: Plan, description: str) -> str:
    choices = pd.DataFrame(plan.choices, columns=["", "choice", "why"])
    return Template((TEMPLATES / "README.md").read_text("utf-8")).substitute(
        title=markdown_text(description),
        name=plan.task.name,
        inputs=markdown_text(", ".join(f"{name} ({kind})" for name, kind in plan.task.inputs.items())),
        labels=", ".join(f"{value} {words(name)}" for name, value in plan.task.labels.items()),
        cases=plan.cases,
        patients=plan.patients,
        choices="\n".join(markdown_table(choices)),
    )


def _write_files(folder: Path, plan: Plan) -> None:
    shipped, training = next(iter(shipped_bundles().values())), training_config(plan)
    for name in COMMON_FILES:
        write_file(folder / name, (shipped / name).read_bytes())
    metadata = _metadata(plan, training, shipped)
    configs = {name: with_model(read_json(TEMPLATES / name), training) for name in ("evaluate.json", "inference.json")}
    for name, entries in {**configs, **overlays(plan), "train.json": training, "metadata.json": metadata}.items():
        write_config(folder / "configs" / name, entries)
    write_file(folder / "docs" / "README.md", _card(plan, metadata["description"]))
    write_file(folder / "docs" / "data_license.txt", (TEMPLATES / "data_license.txt").read_bytes())


def write_bundle(folder: Path, plan: Plan) -> None:
    partial = folder.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        _write_files(partial, plan)
        check_folder(folder)  # planning takes a while
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
