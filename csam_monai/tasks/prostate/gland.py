"""The whole gland: its volume, and PSA density."""

from __future__ import annotations

import math
import re

from csam_monai.data import Case
from csam_monai.evaluation.segmentation import SegmentationAnalysis
from csam_monai.inference.analysis import Result
from csam_monai.inference.segmentation import Segmentation

PSA_COLUMN = re.compile(r"(total_|serum_|t)?psa(_level|_value)?(_ng_ml|_ngml|_ug_l|_µg_l|_μg_l)?")
PSA_CELL = re.compile(r"(\d+(?:[.,]\d*)?)\s*(ng/ml|[uµμ]g/l)?", re.IGNORECASE)
MISSING = ("", "na", "n/a", "nan", "-")


def add_gland_measures(case: Case, result: Result, gland_ml: float) -> None:
    """PSA density is in ng/ml per ml of gland."""
    result.row["gland_volume_ml"] = gland_ml
    cell = next((cell.strip() for name, cell in case.columns.items() if PSA_COLUMN.fullmatch(name)), None)
    if cell is None:
        return
    number = PSA_CELL.fullmatch(cell)
    result.row["psa_density"] = float(number[1].replace(",", ".")) / gland_ml if number and gland_ml else math.nan
    if not number and cell.lower() not in MISSING:
        reason = f"no PSA density, since the PSA '{cell}' is not a number"
        result.row["warnings"] = "; ".join(filter(None, (result.row["warnings"], reason)))


class ZonesAnalysis(SegmentationAnalysis):
    """Adds the volume of the zones together, and PSA density where the manifest has a PSA."""

    def measure(self, case: Case, found: Segmentation) -> Result:
        result = super().measure(case, found)
        add_gland_measures(case, result, sum(result.row[f"volume_ml_{name}"] for name in self.task.labels))
        return result
