"""The MONAI Label app that `csam serve` starts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from csam_monai import __version__
from csam_monai.bundle.runner import build
from csam_monai.deploy.label.infer import Infer
from csam_monai.deploy.label.next_scan import MostUncertain, ScoreAll
from csam_monai.deploy.label.studies import Studies
from csam_monai.deploy.label.train import Train


class CsamApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundle = Path(conf["bundle"])
        self.options = {key: conf[key] for key in ("zonal_bundle",) if key in conf}
        (self.task,) = build([self.bundle / "configs" / "inference.json"], ["task"], **self.options)
        super().__init__(app_dir, studies, conf, name="csam_monai", description=self.task.name, version=__version__)

    def init_datastore(self) -> Studies:
        return Studies(self.studies, self.task)

    def init_infers(self) -> dict[str, Any]:
        self.inference = Infer(self.bundle, self.datastore(), self.options)
        return {self.task.name: self.inference}

    def init_trainers(self) -> dict[str, Any]:
        return {} if self.task.classifies else {self.task.name: Train(self.bundle, self.options)}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertainty": MostUncertain(self.inference), "random": Random()}

    def init_scoring_methods(self) -> dict[str, Any]:
        return {"uncertainty": ScoreAll(self.inference)}
