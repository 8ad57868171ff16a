from csam_monai.networks.attention.csam import CSAM
from csam_monai.networks.segmenter import build_segmenter
from csam_monai.networks.slice_segmenter import SliceSegmenter
from csam_monai.networks.volume_segmenter import VolumeSegmenter
from csam_monai.startup import on_demand

# timm and torchvision take over a second to import, which segmentation should not pay.
__getattr__ = on_demand(
    __name__,
    {
        "AppendicitisNet": "classifier.appendicitis_net",
        "AppendiXNet": "classifier.baselines",
        "DenseNet3D": "classifier.baselines",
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
