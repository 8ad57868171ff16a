"""The trained network of a bundle, or of an ensemble."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from torch import nn

from csam_monai.bundle.config import written_out
from csam_monai.bundle.entries import Entries, differences, needed_by
from csam_monai.bundle.folders import WEIGHTS, members, provenance_of, untrained, weights_of
from csam_monai.bundle.runner import build
from csam_monai.errors import fault, listing
from csam_monai.files import read_json
from csam_monai.inferers import Ensemble
from csam_monai.io.weights import load_tensors, load_weights
from csam_monai.networks.any_slices import accept_any_slices

log = logging.getLogger(__name__)


def _input_settings(bundle: Path) -> Entries:
    """What decides the windows that a network is shown. How the files are read does not."""
    entries = written_out(read_json(bundle / "configs" / "inference.json"), bundle)
    shown = {**entries, "preprocessing": entries["preprocessing"]["transforms"][1:], "task": None}
    return needed_by(shown, ("preprocessing", "window", "inputs", "labels"))


class NoWeights(nn.Module):
    """Stands in for the network of an untrained bundle, whose objects the zoo's checks must be able to build."""

    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self.bundle = bundle

    def forward(self, *_: Any) -> NoReturn:
        raise untrained(self.bundle)


def _trained(network: nn.Module, bundle: Path) -> nn.Module:
    weights, provenance = weights_of(bundle), provenance_of(bundle)
    load_weights(network, load_tensors(weights), weights)
    if provenance.get("epochs_done") != provenance.get("epochs"):
        log.warning("%s is unfinished: epoch %s of %s.", bundle, provenance["epochs_done"], provenance["epochs"])
    accept_any_slices(network)
    return network.eval()


def load_network(network_def: nn.Module, bundle_root: str, ensemble: str | Sequence[str] | None = None) -> nn.Module:
    """The members of an `ensemble` each bring their own network, and must share their preprocessing."""
    root = Path(bundle_root)
    if ensemble is None:
        return _trained(network_def, root) if (root / WEIGHTS).is_file() else NoWeights(root)
    networks = []
    for bundle in members(root, ensemble):
        if changed := differences(_input_settings(root), _input_settings(bundle)):
            remedy = "Use one member's inference.json, and members that were trained on the same windows."
            raise fault(bundle, found=f"that {listing(changed)}", expected=f"the settings of {root}", remedy=remedy)
        (network,) = build([bundle / "configs" / "inference.json"], ["network_def"])
        networks.append(_trained(network, bundle))
    return Ensemble(networks).eval()
