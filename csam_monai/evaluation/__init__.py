from csam_monai.evaluation.bundle import load_network
from csam_monai.evaluation.classification import ClassificationAnalysis
from csam_monai.evaluation.evaluator import Predictor, Scorer
from csam_monai.evaluation.lesions import LesionAnalysis
from csam_monai.evaluation.pipeline import Pipeline, zone_maker
from csam_monai.evaluation.segmentation import SegmentationAnalysis

__all__ = [
    "ClassificationAnalysis",
    "LesionAnalysis",
    "Pipeline",
    "Predictor",
    "Scorer",
    "SegmentationAnalysis",
    "load_network",
    "zone_maker",
]
