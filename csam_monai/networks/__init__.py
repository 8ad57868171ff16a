from csam_monai.names import on_demand
from csam_monai.networks.attention.csam import CSAM
from csam_monai.networks.slice_segmenter import SliceSegmenter

# MONAI and timm take seconds to import, which users of CSAM alone should not pay.
__getattr__ = on_demand(
    __name__,
    {
        "VolumeSegmenter": "volume_segmenter",
        "build_segmenter": "segmenter",
    },
)
__all__ = [
    "CSAM",
    "SliceSegmenter",
    "VolumeSegmenter",
    "build_segmenter",
]
