"""From scans to results. Imported on demand: reading saved results needs neither torch nor MONAI."""

from csam_monai.names import on_demand

__getattr__ = on_demand(
    __name__, {"build_pipeline": "pipeline", "build_predictor": "predictor", "load_network": "loading"}
)
