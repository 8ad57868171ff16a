"""Hierarchical slice attention for appendicitis on CT."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from csam_monai.networks.base import Network
from csam_monai.tasks.appendicitis.pretrained import load_swin
from csam_monai.tasks.appendicitis.swin import SliceSwin


def _classifier(parts: int, width: int) -> nn.Sequential:
    """The pooled vector is a sum over slices, whose size grows with their number; each part is normalised first."""
    return nn.Sequential(nn.GroupNorm(parts, parts * width), nn.Linear(parts * width, 1))


class AppendicitisNet(Network):
    """(B, 1, H, W, N) in [0, 1] -> logits (B, 2) of appendicitis and of its being complicated, for any N.

    With slice features F_i: w_i = sigmoid(FC(F_i)) and A = sum of w_i F_i give the first answer. T_i = (A, F_i),
    u_i = sigmoid(FC(T_i)) and the sum of u_i T_i give the second.

    Args:
        pretrained: True for ImageNet's Swin-Tiny from the model hub, or the path of RadImageNet's.
        hierarchy: False answers the second question from A too.
        auxiliary: add the 2D slice classifier and the class centres, which only training uses.
        swin: keyword arguments of timm's `SwinTransformer`. The default is Swin-Tiny at 224x224.
        input_mean, input_std: the scaling that the pretrained weights expect, per colour channel.
        chunk_size: slices per pass through the Swin on a CPU; a GPU takes 16 times as many.
    """

    def __init__(
        self,
        pretrained: bool | str | Path = False,
        *,
        hierarchy: bool = True,
        auxiliary: bool = True,
        swin: Mapping[str, Any] | None = None,
        input_mean: Sequence[float] = (0.485, 0.456, 0.406),
        input_std: Sequence[float] = (0.229, 0.224, 0.225),
        chunk_size: int = 4,
        strict_weights: bool = False,
    ) -> None:
        super().__init__(strict_weights)
        self.encoder = SliceSwin(swin or {}, input_mean, input_std, chunk_size)
        width = self.encoder.num_features
        self.slice_attention = nn.Linear(width, 1)
        self.appendicitis_classifier = _classifier(1, width)
        self.type_attention = nn.Linear(2 * width, 1) if hierarchy else None
        self.type_classifier = _classifier(2 if hierarchy else 1, width)
        self.slice_classifier = nn.Linear(width, 2) if auxiliary else None
        self.centres = nn.Parameter(0.1 * torch.randn(2, width)) if auxiliary else None
        if self.type_attention is not None:
            nn.init.zeros_(self.type_attention.weight[:, :width])  # A is large, and would saturate the sigmoid
        if pretrained:
            self.load_pretrained(None if pretrained is True else pretrained)

    def load_pretrained(self, file: str | Path | None) -> None:
        load_swin(self.encoder.swin, file)

    def features(self, x: Tensor) -> Tensor:
        """(B, 1, H, W, N) -> (B, N, F)."""
        if x.dim() != 5 or x.shape[1] != 1 or list(x.shape[2:4]) != self.encoder.image_size:
            raise ValueError(
                f"The network takes (batch, 1, height, width, slices) with slices of {self.encoder.image_size}, "
                f"not {list(x.shape)}."
            )
        return self.encoder(x.permute(0, 4, 1, 2, 3).flatten(0, 1)).unflatten(0, (x.shape[0], -1))

    def head(self, features: Tensor) -> dict[str, Tensor]:
        attention = torch.sigmoid(self.slice_attention(features))
        pooled = (attention * features).sum(1)
        for_type = pooled
        if self.type_attention is not None:
            joined = torch.cat([pooled[:, None].expand_as(features), features], 2)
            for_type = (torch.sigmoid(self.type_attention(joined)) * joined).sum(1)
        logits = torch.cat([self.appendicitis_classifier(pooled), self.type_classifier(for_type)], 1)
        return {"logits": logits, "attention": attention[:, :, 0], "features": features}

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self.head(self.features(x))["logits"]
        else:
            return self.training_outputs(x)["logits"]

    @torch.jit.unused
    def training_outputs(self, x: Tensor, slices: Tensor | None = None) -> dict[str, Tensor]:
        """All that the losses need. `slices` (1, 1, H, W, M) are the auxiliary module's labelled 2D slices."""
        features = self.features(x)
        slice_features = None if slices is None else self.features(slices)[0]
        with torch.autocast(x.device.type, enabled=False):
            outputs = self.head(features)
            if slice_features is not None and self.slice_classifier is not None and self.centres is not None:
                outputs |= {"slice_features": slice_features, "centres": self.centres}
                outputs["slice_logits"] = self.slice_classifier(slice_features)
        return outputs
