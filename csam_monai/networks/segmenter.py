"""The segmentation bundles' `network_def`."""

from collections.abc import Mapping, Sequence
from typing import Any

from csam_monai.data.task import Task
from csam_monai.errors import CsamError, choose
from csam_monai.networks.backbones import BACKBONES
from csam_monai.networks.slice_segmenter import SliceSegmenter
from csam_monai.networks.volume_segmenter import VolumeSegmenter
from csam_monai.networks.volumetric import RIVALS_3D


def build_segmenter(
    *,
    task: Task,
    backbone: str,
    attention: str,
    features: Sequence[int],
    num_slices: int,
    window: Sequence[int],
    options: Mapping[str, Mapping[str, Any]],
    patch: int = 1,
) -> SliceSegmenter | VolumeSegmenter:
    """`options` holds keyword arguments by backbone or attention name, so one option swaps either.

    Cross-slice attention is a part of 2D backbones: a 3D backbone has none, whatever `attention` says.
    """
    choose("backbone", backbone, {**BACKBONES, **RIVALS_3D})
    shared: dict[str, Any] = {
        "features": features,
        "patch": patch,
        "backbone_options": options.get(backbone),
        "strict_weights": True,
    }
    sizes = task.in_channels, task.out_channels, num_slices
    network: SliceSegmenter | VolumeSegmenter
    try:
        if backbone in RIVALS_3D:
            network = VolumeSegmenter(*sizes, backbone, window=window, **shared)
        else:
            network = SliceSegmenter(*sizes, backbone, attention, attention_options=options.get(attention), **shared)
    except TypeError as error:
        raise CsamError(f"network_options does not fit {backbone} with {attention}: {error}. Correct it.") from None
    step = network.size_multiple
    fitting = [max(-(-side // step), 2) * step for side in window]
    if fitting != list(window):
        raise CsamError(f"--window {list(window)} must be multiples of {step} for this network. Use {fitting}.")
    return network
