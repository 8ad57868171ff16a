"""MONAI bundles for thick-slice scans. Imports here are lazy, so that `csam --help` does not load torch."""

from csam_monai.names import on_demand

__version__ = "0.3.0"
__getattr__ = on_demand(__name__, {"Model": "inference.model", "predict": "inference.model"})
