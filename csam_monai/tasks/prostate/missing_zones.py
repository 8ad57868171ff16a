"""A trained zonal bundle, as the source of the cancer bundle's missing zones."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from csam_monai.bundle.folders import WEIGHTS, find_bundle, shipped_bundles, weights_of
from csam_monai.bundle.runner import build
from csam_monai.errors import fault
from csam_monai.inference.pipeline import Pipeline
from csam_monai.io import Scan
from csam_monai.io.read import digest
from csam_monai.tasks.prostate.masks import ZONES


class ZoneMaker:
    """Segments a T2 into zones. The network is loaded when a case first lacks them."""

    def __init__(self, bundle: Path, device: str, precision: str) -> None:
        self.config, self.options = bundle / "configs" / "inference.json", {"device": device, "precision": precision}
        self.identity = [digest(weights_of(bundle)), digest(self.config), precision]

    @cached_property
    def pipeline(self) -> Pipeline:
        (pipeline,) = build([self.config], ["pipeline"], **self.options)
        if pipeline.task.labels != ZONES:
            found = f"a bundle that segments {list(pipeline.task.labels)}"
            raise fault(
                self.config.parents[1], found=found, expected=str(list(ZONES)), remedy="Correct --zonal_bundle."
            )
        return pipeline

    def __call__(self, t2: Scan) -> Scan:
        data = self.pipeline.prepare({self.pipeline.task.first_input: t2})
        mask, _ = self.pipeline.mask(data, self.pipeline.probabilities(data["image"]))
        return Scan(mask, t2.grid, f"the zones made from {t2.name}")


def zone_maker(bundle: str | None, device: str = "auto", precision: str = "auto") -> ZoneMaker | None:
    """With no `bundle`, the shipped weights. An exported bundle that runs without the package has none."""
    if bundle is not None:
        return ZoneMaker(find_bundle(bundle), device, precision)
    shipped = shipped_bundles().get("prostate_zonal_segmentation")
    return ZoneMaker(shipped, device, precision) if shipped and (shipped / WEIGHTS).is_file() else None
