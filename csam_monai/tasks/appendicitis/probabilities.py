"""From the classifier's logits to its answers."""

from collections.abc import Mapping
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Transform

from csam_monai.data.task import Task


class Probabilitiesd(Transform):
    """`pred` becomes a probability for each question that was trained, and `attention` moves beside it.

    `image` is renamed `region_image`, or MONAI Label would try to resize the probabilities to it.
    """

    def __init__(self, *, task: Task) -> None:
        self.task = task

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        outputs, trained = data["pred"], (self.task.trained_on or {}).get("questions", self.task.questions)
        kept = {key: value for key, value in data.items() if key not in ("image", "image_meta_dict")}
        outputs = outputs if isinstance(outputs, dict) else {"logits": outputs}
        probabilities = outputs["logits"][: len(trained)].cpu().double().sigmoid()
        return {
            **kept,
            "region_image": data["image"],
            "pred": MetaTensor(probabilities),
            "attention": outputs.get("attention"),
        }
