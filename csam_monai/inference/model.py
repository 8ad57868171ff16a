"""The Python call, for notebooks and servers."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import pandas as pd

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build
from csam_monai.data import Case, find_cases
from csam_monai.errors import CsamError, choose, fault, listing, plain_errors
from csam_monai.inference.analysis import Analysis
from csam_monai.inference.engine import Finished, tabulate, whole_row
from csam_monai.io.in_memory import source_of
from csam_monai.io.nifti import to_nifti

log = logging.getLogger(__name__)


@dataclass
class Prediction:
    """`values` is the case's row of results.csv; `tables` has its rows of the further tables."""

    values: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    mask: nib.Nifti1Image | None
    uncertainty: nib.Nifti1Image | None


class Model:
    """A trained bundle, loaded once. Threads may share it.

    Args:
        bundle: its folder, its run, an exported zip, or a shipped name.
        options: those of inference.json.
    """

    def __init__(self, bundle: str | Path, **options: Any) -> None:
        self.analysis: Analysis
        (self.analysis,) = build([find_bundle(bundle) / "configs" / "inference.json"], ["analysis"], **options)
        self.analysis.require_trained()
        self.task = self.analysis.task

    def _case(self, scan: Any, spacing: Sequence[float] | None) -> Case:
        if isinstance(scan, Case):
            return scan
        if isinstance(scan, Mapping):
            for name in scan:
                choose("input", name, {**self.task.inputs, "image": "all of them, in one 4D image"})
            return Case("scan", "scan", {name: source_of(image, spacing, name) for name, image in scan.items()})
        name = self.task.first_input if self.task.in_channels == 1 else "image"
        if (source := source_of(scan, spacing, "the image")).scan is not None:
            return Case("scan", "scan", {name: source})
        cases = find_cases(scan, self.task)
        if len(cases) > 1:
            found = f"{len(cases)} cases ({listing(case.id for case in cases)})"
            raise fault(scan, found=found, expected="one", remedy="Call the model on each.")
        if cases[0].fault:
            raise CsamError(cases[0].fault)
        return cases[0]

    def __call__(self, scan: Any, spacing: Sequence[float] | None = None) -> Prediction:
        """Segment or classify one case.

        Args:
            scan: a file or DICOM folder; a nibabel or SimpleITK image; a `MetaTensor`; an array; or a dictionary with
                one of those for each of the bundle's inputs.
            spacing: millimetres along each of an array's three axes.
        """
        case = self._case(scan, spacing)
        with plain_errors():
            (result,) = self.analysis.each(self.analysis.predict, [case])
        tables = tabulate(self.analysis, [Finished(whole_row(case, result.row), result.tables)])
        values = {str(key): value for key, value in tables.pop("cases").to_dict("records")[0].items()}
        if values["warnings"]:
            log.warning("%s: %s", case.id, values["warnings"])
        further = {name: table.drop(columns="id", errors="ignore") for name, table in tables.items()}
        if (found := result.segmentation) is None or found.uncertainty is None:
            return Prediction(values, further, None, None)
        uncertainty = to_nifti(found.uncertainty.astype("float32") / 255, found.scan)
        return Prediction(values, further, to_nifti(found.mask, found.scan, predicted=True), uncertainty)


def predict(bundle: str | Path, scan: Any, **options: Any) -> Prediction:
    """`Model(bundle, **options)(scan)`."""
    return Model(bundle, **options)(scan)
