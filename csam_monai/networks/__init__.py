from csam_monai.networks.attention.csam import CSAM
from csam_monai.networks.slice_segmenter import SliceSegmenter
from csam_monai.startup import on_demand

# MONAI and timm take seconds to import, which users of CSAM alone should not pay.
__getattr__ = on_demand(
    __name__,
    {
        "AppendicitisNet": "classifier.appendicitis_net",
        "AppendiXNet": "classifier.baselines",
        "DenseNet3D": "classifier.baselines",
        "VolumeSegmenter": "volume_segmenter",
        "build_segmenter": "segmenter",
    },
)
__all__ = [
    "CSAM",
    "AppendiXNet",
    "AppendicitisNet",
    "DenseNet3D",
    "SliceSegmenter",
    "VolumeSegmenter",
    "build_segmenter",
]
