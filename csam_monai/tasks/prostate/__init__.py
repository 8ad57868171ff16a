"""Prostate zones and cancer. What its configs name is imported on demand."""

from csam_monai.names import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "ZonesTask": "task",
        "CancerTask": "task",
        "ZonesAnalysis": "gland",
        "LesionAnalysis": "lesions",
        "zone_maker": "missing_zones",
    },
)
