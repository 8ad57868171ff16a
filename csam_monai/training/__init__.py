from csam_monai.training.data import TrainingData
from csam_monai.training.muon import Muon
from csam_monai.training.progress import Progress
from csam_monai.training.run import Run
from csam_monai.training.schedules import ReduceOnPlateau, WarmupThenLinear
from csam_monai.training.start import parameter_groups
from csam_monai.training.trainer import Trainer

__all__ = [
    "Muon",
    "Progress",
    "ReduceOnPlateau",
    "Run",
    "Trainer",
    "TrainingData",
    "WarmupThenLinear",
    "parameter_groups",
]
