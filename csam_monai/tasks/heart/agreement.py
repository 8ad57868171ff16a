"""How well the measures of heart function agree with the experts'."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.metrics.agreement import BlandAltman, bland_altman, icc

# Each measure's title and unit.
TITLES = {
    "lv_edv_ml": ("LV end-diastolic volume", "ml"),
    "lv_esv_ml": ("LV end-systolic volume", "ml"),
    "lv_sv_ml": ("LV stroke volume", "ml"),
    "lv_ef_percent": ("LV ejection fraction", "%"),
    "rv_edv_ml": ("RV end-diastolic volume", "ml"),
    "rv_esv_ml": ("RV end-systolic volume", "ml"),
    "rv_sv_ml": ("RV stroke volume", "ml"),
    "rv_ef_percent": ("RV ejection fraction", "%"),
    "myocardial_mass_g": ("LV myocardial mass", "g"),
}
ICC_FORM = "ICC(2,1): two-way random effects, absolute agreement, single measurement"
STATISTICS = [field.name for field in fields(BlandAltman)]
COLUMNS = ["measure", "title", "unit", *STATISTICS, "icc", "icc_low", "icc_high", "icc_form"]
COLUMNS += ["patients", "unmeasured", "outliers"]


def pairs(patients: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Every study that has the experts' value: its `name`, `patient`, `measured` (or NaN) and `reference`."""
    table = patients.reindex(columns=["patient", "visit", measure, f"true_{measure}"])
    names = table["patient"].astype(str)
    with_visit = names + " " + table["visit"].fillna("").astype(str)
    found = pd.DataFrame(
        {
            "name": with_visit.str.strip().where(names.duplicated(keep=False), names),
            "patient": names,
            "measured": pd.to_numeric(table[measure], errors="coerce"),
            "reference": pd.to_numeric(table[f"true_{measure}"], errors="coerce"),
        }
    )
    return found.dropna(subset="reference")


def outliers(paired: pd.DataFrame, lower: float, upper: float) -> pd.DataFrame:
    """The pairs beyond the limits of agreement, the farthest first. Rounding makes none of identical differences."""
    difference = paired["measured"] - paired["reference"]
    beyond = np.maximum(lower - difference, difference - upper).to_numpy()
    farthest_first = np.argsort(-beyond, kind="stable")
    return paired.iloc[farthest_first[beyond[farthest_first] > 1e-9]]


def agreement(patients: pd.DataFrame) -> pd.DataFrame:
    """A row per measure that the experts gave, with differences as model less experts.

    `n` counts the studies with both values and `patients` their patients. `unmeasured` counts the studies that only
    the experts could measure: they are failures, which no statistic here includes.
    """
    rows = []
    for measure, (title, unit) in TITLES.items():
        known = pairs(patients, measure)
        if known.empty:
            continue
        paired = known.dropna(subset="measured")
        values = paired["measured"].to_numpy(float), paired["reference"].to_numpy(float)
        found = bland_altman(*values)
        rows.append(
            {
                "measure": measure,
                "title": title,
                "unit": unit,
                **asdict(found),
                **dict(zip(("icc", "icc_low", "icc_high"), icc(*values), strict=True)),
                "icc_form": ICC_FORM,
                "patients": paired["patient"].nunique(),
                "unmeasured": len(known) - len(paired),
                "outliers": "; ".join(outliers(paired, found.lower_limit, found.upper_limit)["name"]),
            }
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def agreement_summary(patients: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """`heart_function` of summary.json. It names nobody, since the model card is made from it."""
    kept = ["patients", "n", "unmeasured", "bias", "sd", "lower_limit", "upper_limit", "mean_absolute_error", "icc"]
    return {row["measure"]: {key: row[key] for key in kept} for row in agreement(patients).to_dict("records")}
