from csam_monai.names import on_demand
from csam_monai.training.building import build_trainer
from csam_monai.training.data import TrainingData
from csam_monai.training.muon import Muon
from csam_monai.training.run import Run
from csam_monai.training.schedules import WarmupThenLinear
from csam_monai.training.trainer import Trainer
from csam_monai.training.validator import Validator

__getattr__ = on_demand(__name__, {})
__all__ = ["Muon", "Run", "Trainer", "TrainingData", "Validator", "WarmupThenLinear", "build_trainer"]
