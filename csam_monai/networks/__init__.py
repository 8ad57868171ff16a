from importlib import import_module
from typing import Any

from csam_monai.networks.attention.csam import CSAM
from csam_monai.networks.segmenter import build_segmenter
from csam_monai.networks.slice_segmenter import SliceSegmenter
from csam_monai.networks.volume_segmenter import VolumeSegmenter

# timm and torchvision take over a second to import, which segmentation should not pay.
_CLASSIFIERS = {"AppendicitisNet": "appendicitis_net", "AppendiXNet": "baselines", "DenseNet3D": "baselines"}
__all__ = [
    "CSAM",
    "AppendiXNet",
    "AppendicitisNet",
    "DenseNet3D",
    "SliceSegmenter",
    "VolumeSegmenter",
    "build_segmenter",
]


def __getattr__(name: str) -> Any:
    if name in _CLASSIFIERS:
        return getattr(import_module(f"{__name__}.classifier.{_CLASSIFIERS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
