"""Inference for Label, through the same code as the command line."""

from __future__ import annotations

import os
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.exception import MONAILabelError, MONAILabelException
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from csam_monai.bundle.folders import WEIGHTS, weights_of
from csam_monai.deploy.label.studies import Studies
from csam_monai.errors import CsamError, choose
from csam_monai.files import plain
from csam_monai.inference.model import Model, Prediction
from csam_monai.io.itk import write_itk
from csam_monai.io.nifti import world_affine, write_nifti


def _save(prediction: Prediction, ending: str) -> str:
    assert prediction.mask is not None
    choose("result_extension", ending, dict.fromkeys((".nii.gz", ".nii", ".nrrd", ".seg.nrrd", ".mha")))
    descriptor, name = tempfile.mkstemp(ending)  # Label deletes it once it is sent
    os.close(descriptor)
    if ending == ".nii.gz":
        write_nifti(Path(name), prediction.mask)
    elif ending == ".nii":
        prediction.mask.to_filename(name)
    else:
        write_itk(Path(name), np.asarray(prediction.mask.dataobj), world_affine(Path(name), prediction.mask.header))
    return name


class Infer(InferTask):
    def __init__(self, bundle: Path, studies: Studies, options: dict[str, Any]) -> None:
        task = studies.task
        labels = dict(task.labels) or {question: index for index, question in enumerate(task.questions)}
        super().__init__(
            InferType.CLASSIFICATION if task.classifies else InferType.SEGMENTATION,
            labels,
            3,
            f"{task.name}. For research, not diagnosis.",
        )
        self.bundle, self.studies, self.options = bundle, studies, options
        self.loaded: tuple[int, Model] | None = None
        self.lock = threading.Lock()

    def is_valid(self) -> bool:
        return (self.bundle / WEIGHTS).is_file()

    def get_path(self, validate: bool = True) -> str:
        return str(self.bundle / WEIGHTS)

    def version(self) -> int:
        """Changes whenever training replaces the weights."""
        return weights_of(self.bundle).stat().st_mtime_ns

    def predict(self, image: str) -> Prediction:
        with self.lock:
            if self.loaded is None or self.loaded[0] != self.version():
                self.loaded = self.version(), Model(self.bundle, **self.options)
            return self.loaded[1](self.studies.case_of(image))

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        started = time.perf_counter()
        try:
            prediction = self.predict(request["image"])
            file = None if prediction.mask is None else _save(prediction, request.get("result_extension") or ".nii.gz")
        except CsamError as error:
            raise MONAILabelException(MONAILabelError.INVALID_INPUT, str(error)) from None
        answer = plain(prediction.values) | {
            "label_names": self.labels,
            "latencies": {"total": round(time.perf_counter() - started, 3)},
        }
        if file is None:
            scores = ((index, question, answer[f"p_{question}"]) for question, index in self.labels.items())
            answer["prediction"] = [
                {"idx": i, "label": question, "score": p} for i, question, p in scores if p is not None
            ]
        return file, answer
