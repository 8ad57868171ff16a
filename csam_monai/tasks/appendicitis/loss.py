"""The five losses of hierarchical slice attention."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-6


class AppendicitisLoss(nn.Module):
    """The weighted sum of `terms`. The paper gives no weights; `centre` is small since it sums over all features."""

    def __init__(
        self,
        *,
        appendicitis: float = 1.0,
        complicated: float = 1.0,
        centre: float = 0.001,
        coherence: float = 0.05,
        slices: float = 1.0,
    ) -> None:
        super().__init__()
        self.weights = {
            "appendicitis": appendicitis,
            "complicated": complicated,
            "centre": centre,
            "coherence": coherence,
            "slices": slices,
        }

    @staticmethod
    def terms(outputs: Mapping[str, Tensor], answers: Tensor, slice_labels: Tensor | None = None) -> dict[str, Tensor]:
        """`answers` (B, 2) is NaN where unknown; such a scan is left out of that term."""
        known = ~answers.isnan()
        entropies = F.binary_cross_entropy_with_logits(outputs["logits"], answers.nan_to_num(), reduction="none")
        terms = dict(
            zip(("appendicitis", "complicated"), (entropies * known).sum(0) / known.sum(0).clamp(min=1), strict=True)
        )
        if slice_labels is not None:
            centres = outputs["centres"]
            terms["slices"] = F.cross_entropy(outputs["slice_logits"], slice_labels)
            terms["centre"] = (outputs["slice_features"] - centres[slice_labels]).square().sum(1).mean()
            with torch.no_grad():  # a target
                distances = (outputs["features"] - centres[1]).norm(dim=2)
                closeness = 1 - distances / (distances.amax(1, keepdim=True) + EPSILON)
            terms["coherence"] = (outputs["attention"] - closeness).square().sum(1).mean()
        return terms

    def forward(self, outputs: Mapping[str, Tensor], answers: Tensor, slice_labels: Tensor | None = None) -> Tensor:
        terms = self.terms(outputs, answers, slice_labels)
        return torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()


def parameter_groups(network: nn.Module, centre_learning_rate: float) -> list[dict[str, Any]]:
    """The class centres must keep up with the features although their loss has a small weight, and must not decay."""
    named = dict(network.named_parameters())
    centres = named.pop("centres", None)
    groups: list[dict[str, Any]] = [{"params": list(named.values())}]
    return (
        groups if centres is None else [*groups, {"params": [centres], "lr": centre_learning_rate, "weight_decay": 0}]
    )
