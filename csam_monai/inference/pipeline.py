"""A bundle's steps from a scan to a prediction. Every interface goes through here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from csam_monai.bundle.folders import find_bundle, weights_of
from csam_monai.bundle.runner import build
from csam_monai.data.task import ZONES, Task
from csam_monai.errors import CsamError, fault
from csam_monai.io import Scan
from csam_monai.io.read import digest
from csam_monai.runtime import pick_device
from csam_monai.transforms import LoadScansd


def loader_of(preprocessing: Compose) -> LoadScansd:
    first = preprocessing.transforms[0]
    if not isinstance(first, LoadScansd):
        raise CsamError(
            "`preprocessing` must begin with csam_monai.transforms.LoadScansd, which reads and checks scans."
        )
    return first


@dataclass
class Pipeline:
    task: Task
    network: nn.Module
    preprocessing: Compose
    inferer: Inferer
    postprocessing: Callable[..., Any]
    device: Any = "auto"

    def __post_init__(self) -> None:
        self.device = pick_device(self.device)
        self.loader = loader_of(self.preprocessing)
        self.network.to(self.device)

    def prepare(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        data = self.preprocessing({key: value for key, value in inputs.items() if key != "label"})
        return {**data, "image": data["image"].to(self.device)}

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        data = self.prepare(inputs)
        outputs = self.inferer(data["image"][None], self.network)
        first = {key: value[0] for key, value in outputs.items()} if isinstance(outputs, dict) else outputs[0]
        return dict(self.postprocessing({**data, "pred": first}))


class ZoneMaker:
    """A trained zonal bundle, as the source of the cancer bundle's missing zones."""

    def __init__(self, bundle: Path, device: str, precision: str) -> None:
        config = bundle / "configs" / "inference.json"
        self.identity = [digest(weights_of(bundle)), digest(config), precision]
        (self.pipeline,) = build([config], ["pipeline"], device=device, precision=precision)
        if self.pipeline.task.labels != ZONES:
            found = f"a bundle that segments {list(self.pipeline.task.labels)}"
            raise fault(bundle, found=found, expected=str(list(ZONES)), remedy="Correct --zonal_bundle.")

    def __call__(self, t2: Scan) -> Scan:
        mask = self.pipeline({self.pipeline.task.first_input: t2})["pred"][0].numpy()
        return Scan(mask, t2.grid, f"the zones made from {t2.name}")


def zone_maker(bundle: str | None, device: str = "auto", precision: str = "auto") -> ZoneMaker | None:
    return None if bundle is None else ZoneMaker(find_bundle(bundle), device, precision)
