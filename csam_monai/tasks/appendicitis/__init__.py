"""Appendicitis on CT. What its configs name is imported on demand."""

from csam_monai.names import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "AbdomenRegiond": "region",
        "AppendicitisLoss": "loss",
        "AppendicitisNet": "network",
        "AppendicitisTask": "task",
        "AppendiXNet": "baselines",
        "AuxiliarySlices": "auxiliary",
        "ClassificationAnalysis": "analysis",
        "DenseNet3D": "baselines",
        "Probabilitiesd": "probabilities",
        "RandPlacementd": "rand_placement",
        "parameter_groups": "loss",
    },
)
