"""Scoring against truth. Imported on demand: comparing saved results needs neither torch nor MONAI."""

from csam_monai.names import on_demand

__getattr__ = on_demand(
    __name__, {"Scorer": "scorer", "build_scorer": "scorer", "SegmentationAnalysis": "segmentation"}
)
