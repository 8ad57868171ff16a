"""Training for Label, split by patient."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.train import TrainTask

from csam_monai.bundle.folders import WEIGHTS, provenance_of
from csam_monai.bundle.runner import run_config
from csam_monai.data import Case
from csam_monai.deploy.label.studies import Studies
from csam_monai.deploy.stock_app import new_run_beside, serve_new_weights


def _record(case: Case) -> dict[str, str]:
    assert case.label is not None
    return {"id": case.id, "patient": case.patient, "label": str(case.label.path)} | {
        name: str(source.path) for name, source in case.inputs.items()
    }


class Train(TrainTask):
    def __init__(self, bundle: Path, options: dict[str, Any]) -> None:
        super().__init__("Trains on the submitted labels, split by patient, and serves the new weights.")
        self.bundle, self.options = bundle, options

    def config(self) -> dict[str, Any]:
        return {"max_epochs": 20, "pretrained": True, "val_split": 0.2}

    def stats(self) -> dict[str, Any]:
        return {key: value for key, value in provenance_of(self.bundle).items() if key != "fingerprints"}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any]:
        request, cases = self.config() | request, datastore.labelled_cases()
        # By a hash of the name, so that a patient stays on one side as labels are added.
        held_out = {
            case.patient
            for case in cases
            if zlib.crc32(case.patient.encode()) % 100 < 100 * float(request["val_split"])
        }
        if held_out == {case.patient for case in cases}:
            held_out = set()
        options = {
            "train#dataset#data": [_record(case) for case in cases if case.patient not in held_out],
            "validate#dataset#data": [_record(case) for case in cases if case.patient in held_out],
            "epochs": int(request["max_epochs"]),
        }
        if str(request["pretrained"]).lower() == "true" and (self.bundle / WEIGHTS).is_file():
            options["finetune"] = True
        run = new_run_beside(self.bundle)
        run_config([self.bundle / "configs" / "train.json"], output_dir=run, **options, **self.options)
        serve_new_weights(run, self.bundle)
        return self.stats()
