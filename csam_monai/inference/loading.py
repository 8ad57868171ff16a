"""The trained network of a bundle, or of an ensemble."""

from __future__ import annotations

import copy
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from torch import nn

from csam_monai.bundle.entries import Entries, needed_by
from csam_monai.bundle.folders import WEIGHTS, members, provenance_of, untrained, weights_of
from csam_monai.bundle.migration import migrate
from csam_monai.errors import fault, listing
from csam_monai.files import read_json
from csam_monai.inferers import Ensemble
from csam_monai.io.weights import load_tensors, load_weights

log = logging.getLogger(__name__)


def _model_settings(bundle: Path) -> Entries:
    """What the members of an ensemble must share, in a form that does not depend on the release that wrote them."""
    entries = read_json(bundle / "configs" / "train.json")
    migrate(entries)
    settings = needed_by(entries, ("network_def", "preprocessing", "window"))
    # How files are read does not touch the network.
    shared = {key: value for key, value in settings.items() if key not in ("trained_on", "task", "label_values")}
    shared["preprocessing"] = {**shared["preprocessing"], "transforms": shared["preprocessing"]["transforms"][1:]}
    return shared


class NoWeights(nn.Module):
    """Stands in for the network of an untrained bundle, whose objects the zoo's checks must be able to build."""

    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self.bundle = bundle

    def forward(self, *_: Any) -> NoReturn:
        raise untrained(self.bundle)


def load_network(network_def: nn.Module, bundle_root: str, ensemble: str | Sequence[str] | None = None) -> nn.Module:
    if ensemble is None and not Path(bundle_root, WEIGHTS).is_file():
        return NoWeights(Path(bundle_root))
    networks = []
    for bundle in members(bundle_root, ensemble):
        own, theirs = ({}, {}) if ensemble is None else map(_model_settings, (Path(bundle_root), bundle))
        if different := [key for key in {**own, **theirs} if own.get(key) != theirs.get(key)]:
            remedy = "Use one member's inference.json, and members of one variant."
            raise fault(
                bundle, found=f"other {listing(different)}", expected=f"the settings of {bundle_root}", remedy=remedy
            )
        network = network_def if ensemble is None else copy.deepcopy(network_def)
        weights, provenance = weights_of(bundle), provenance_of(bundle)
        load_weights(network, load_tensors(weights), weights)
        if provenance.get("epochs_done") != provenance.get("epochs"):
            log.warning("%s is unfinished: epoch %s of %s.", bundle, provenance["epochs_done"], provenance["epochs"])
        networks.append(network)
    return (networks[0] if ensemble is None else Ensemble(networks)).eval()
