"""Choosing the unlabelled scan that the current weights are least sure of."""

from __future__ import annotations

import logging
import math
import time
from typing import Any

from monailabel.interfaces.tasks.scoring import ScoringMethod
from monailabel.interfaces.tasks.strategy import Strategy

from csam_monai.deploy.label.infer import Infer
from csam_monai.deploy.label.studies import Studies
from csam_monai.errors import CsamError

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 20  # of scoring, per request for a scan
SET_ASIDE_SECONDS = 600  # a scan that was just handed out is being labelled, or was skipped


def score_unlabelled(infer: Infer, studies: Studies, seconds: float = math.inf) -> dict[str, float]:
    """Scores under the current weights: the stored ones, and as many more as there is time for."""
    scores, version, deadline = {}, str(infer.version()), time.monotonic() + seconds
    for name in studies.get_unlabeled_images():
        info = studies.get_image_info(name)
        if info.get("uncertainty_weights") != version:
            if time.monotonic() > deadline:
                continue
            try:
                values = infer.predict(studies.get_image_uri(name)).values
            except CsamError as error:
                log.warning("%s", error)
                continue
            score = values["uncertainty"]
            info = {"uncertainty": float(score), "uncertainty_weights": version}
            studies.update_image_info(name, info)
        scores[name] = info["uncertainty"]
    return scores


class MostUncertain(Strategy):
    def __init__(self, infer: Infer) -> None:
        super().__init__("The unlabelled scan that the model is least sure of")
        self.infer = infer

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any] | None:
        def rank(name: str) -> tuple[float, float]:
            handed_out = (
                datastore.get_image_info(name).get("strategy", {}).get(request.get("strategy"), {}).get("ts", 0)
            )
            return (handed_out if time.time() - handed_out < SET_ASIDE_SECONDS else 0), -scores.get(name, -1)

        scores = score_unlabelled(self.infer, datastore, PATIENCE_SECONDS) if self.infer.is_valid() else {}
        names = datastore.get_unlabeled_images()
        return {"id": min(names, key=rank)} if names else None


class ScoreAll(ScoringMethod):
    def __init__(self, infer: Infer) -> None:
        super().__init__("Scores every unlabelled scan's uncertainty in the background")
        self.infer = infer

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, float]:
        return score_unlabelled(self.infer, datastore)
