"""The segmentation bundles' `network_def`."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from csam_monai.errors import CsamError, choose
from csam_monai.networks.attention import ATTENTIONS
from csam_monai.networks.backbones import BACKBONES
from csam_monai.networks.slice_segmenter import SliceSegmenter
from csam_monai.networks.volume_segmenter import VolumeSegmenter
from csam_monai.networks.volumetric import RIVALS_3D


class Channels(Protocol):
    """All that a network needs to know of a task."""

    @property
    def in_channels(self) -> int: ...

    @property
    def out_channels(self) -> int: ...


def _check_options(options: object) -> None:
    if not isinstance(options, Mapping) or not all(isinstance(value, Mapping | None) for value in options.values()):
        example = '{"unet": {"norm": "volume"}}'
        raise CsamError(f"network_options is {options!r}; give options by backbone or attention, as in {example}.")
    for name in options:
        choose("backbone or attention in network_options", name, dict.fromkeys([*BACKBONES, *RIVALS_3D, *ATTENTIONS]))


def build_segmenter(
    *,
    task: Channels,
    backbone: str,
    attention: str,
    features: Sequence[int] | None,
    num_slices: int,
    window: Sequence[int],
    options: Mapping[str, Mapping[str, Any]],
    patch: int = 1,
) -> SliceSegmenter | VolumeSegmenter:
    """`options` holds keyword arguments by backbone or attention name, so one option swaps either.

    `features=None` gives the paper's channels for the backbone.
    Cross-slice attention is a part of 2D backbones: a 3D backbone has none, whatever `attention` says.
    """
    choose("backbone", backbone, {**BACKBONES, **RIVALS_3D})
    _check_options(options)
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
