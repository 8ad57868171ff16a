"""The Python call, for notebooks and servers."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import pandas as pd

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build, unwrapped
from csam_monai.data import Case, find_cases
from csam_monai.errors import fault, listing
from csam_monai.io import Source
from csam_monai.io.nifti import to_nifti

log = logging.getLogger(__name__)


@dataclass
class Prediction:
    """`values` is the case's row of results.csv; `tables` has its lesions, volume curve or attention profile."""

    values: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    mask: nib.Nifti1Image | None
    uncertainty: nib.Nifti1Image | None


class Model:
    """A trained bundle (its folder, its run, or a shipped name), loaded once. `options` are inference.json's."""

    def __init__(self, bundle: str | Path, **options: Any) -> None:
        (self.analysis,) = build([find_bundle(bundle) / "configs" / "inference.json"], ["analysis"], **options)
        self.analysis.require_trained()
        self.task = self.analysis.task

    def _case(self, scan: str | Path | Mapping[str, str | Path] | Case) -> Case:
        if isinstance(scan, Case):
            return scan
        if isinstance(scan, Mapping):
            return Case("scan", "scan", {name: Source(Path(path)) for name, path in scan.items()})
        cases = find_cases(scan, self.task)
        if len(cases) > 1:
            found = f"{len(cases)} cases ({listing(case.id for case in cases)})"
            raise fault(scan, found=found, expected="one", remedy="Call the model on each.")
        return cases[0]

    def __call__(self, scan: str | Path | Mapping[str, str | Path] | Case) -> Prediction:
        """`scan` is a file, a DICOM folder, or a path for each of the bundle's inputs."""
        case = self._case(scan)
        result = unwrapped(lambda: self.analysis.predict(case))
        tables = {"cases": pd.DataFrame([{"id": case.id, **result.row}])}
        self.analysis.finish(tables)
        if result.row["warnings"]:
            log.warning("%s: %s", case.id, result.row["warnings"])
        values = {str(key): value for key, value in tables["cases"].to_dict("records")[0].items()}
        further = {name: pd.DataFrame(rows) for name, rows in result.tables.items()}
        if result.mask is None:
            return Prediction(values, further, None, None)
        images = to_nifti(result.mask, result.scan), to_nifti(result.uncertainty.astype("float32") / 255, result.scan)
        return Prediction(values, further, *images)


def predict(bundle: str | Path, scan: str | Path | Mapping[str, str | Path], **options: Any) -> Prediction:
    """`Model(bundle, **options)(scan)`."""
    return Model(bundle, **options)(scan)
