"""What segmentation networks return."""

from typing import Any

from torch import Tensor


def heads_of(output: Any) -> list[Tensor]:
    """Logits of each head, the main one first. Networks give one tensor, a list, or heads stacked on a second axis."""
    if isinstance(output, list | tuple):
        return [head for head in output if isinstance(head, Tensor) and head.dim() == 5]
    return list(output.unbind(1)) if output.dim() == 6 else [output]


def main_output(output: Any) -> Tensor:
    return heads_of(output)[0]
