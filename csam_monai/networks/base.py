"""What all of the bundles' networks share."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


class Network(nn.Module):
    """With `strict_weights`, weights that do not fit are an error even for callers that ask to ignore them.

    The bundles set it because MONAI Label loads with `strict=False` and would serve random weights.
    """

    def __init__(self, strict_weights: bool) -> None:
        super().__init__()
        self.strict_weights = strict_weights

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        return super().load_state_dict(state_dict, strict or self.strict_weights, assign)


def check_size(x: Tensor, channels: int, multiple: int) -> None:
    if x.dim() != 5 or x.shape[1] != channels:
        raise ValueError(f"The network takes (batch, {channels}, height, width, slices), not {list(x.shape)}.")
    height = max((x.shape[2] + multiple - 1) // multiple, 2) * multiple
    width = max((x.shape[3] + multiple - 1) // multiple, 2) * multiple
    if height != x.shape[2] or width != x.shape[3]:
        raise ValueError(
            f"Height and width must be multiples of {multiple} and at least {2 * multiple}, "
            f"not {x.shape[2]}x{x.shape[3]}. Pad or crop to {height}x{width}."
        )
