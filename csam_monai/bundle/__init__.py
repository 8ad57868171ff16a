"""Finding, reading and writing bundles. What configs name is imported on demand, since it needs MONAI."""

from csam_monai.names import on_demand

__getattr__ = on_demand(
    __name__,
    {"bundle_root": "runner", "check_options": "runner", "running_config": "runner", "from_training": "config"},
)
