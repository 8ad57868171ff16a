"""The heart on cine MRI. What its configs name is imported on demand."""

from csam_monai.names import on_demand

__getattr__ = on_demand(__name__, {"HeartTask": "task", "HeartAnalysis": "analysis"})
