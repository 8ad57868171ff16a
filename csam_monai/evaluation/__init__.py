"""What the configs name, imported on demand: comparing saved results needs neither torch nor MONAI."""

from csam_monai.startup import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "ClassificationAnalysis": "classification",
        "LesionAnalysis": "lesions",
        "Pipeline": "pipeline",
        "Predictor": "evaluator",
        "Scorer": "evaluator",
        "SegmentationAnalysis": "segmentation",
        "load_network": "loading",
        "zone_maker": "pipeline",
    },
)
