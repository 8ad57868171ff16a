"""The heart's report: the cohort's table, and agreement with the experts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from csam_monai.inference.results import Results
from csam_monai.reports.figures import bland_altman_plot
from csam_monai.reports.view import Section, View
from csam_monai.reports.words import cell, markdown_table
from csam_monai.tasks.heart.agreement import ICC_FORM, TITLES, agreement, outliers, pairs

SHORT_TITLES = {
    "lv_edv_ml": "LV EDV, ml",
    "lv_esv_ml": "LV ESV, ml",
    "lv_sv_ml": "LV SV, ml",
    "lv_ef_percent": "LV EF, %",
    "rv_edv_ml": "RV EDV, ml",
    "rv_esv_ml": "RV ESV, ml",
    "rv_sv_ml": "RV SV, ml",
    "rv_ef_percent": "RV EF, %",
    "myocardial_mass_g": "LV mass, g",
}
MEASURED = SHORT_TITLES | {
    **{f"{name}_per_m2": f"{title}/m²" for name, title in SHORT_TITLES.items() if not name.endswith("percent")},
    "lv_co_l_per_min": "LV output, l/min",
    "rv_co_l_per_min": "RV output, l/min",
    "heart_rate_bpm": "heart rate, bpm",
    "bsa_m2": "BSA, m²",
}
HEADINGS = MEASURED | {f"true_{name}": f"experts' {title}" for name, title in MEASURED.items()}
HEADINGS |= {"ed_frame": "ED frame", "es_frame": "ES frame"}
METHOD = (
    "Differences are model less experts; those of a percentage are in percentage points. Limits of agreement are the "
    f"bias ± 1.96 SD. {ICC_FORM}. Brackets, and the plots' grey bands, are 95% confidence intervals."
)


def _plot_file(measure: str) -> str:
    return f"agreement/{measure}.svg"


def _patients(results: Results) -> pd.DataFrame:
    """Results that have no table of patients repeat each patient's measures on the rows of the cases."""
    if "patients" in results.tables:
        return results.tables["patients"]
    cases = results.tables["cases"]
    return cases.dropna(subset="lv_edv_ml").drop_duplicates("patient") if "lv_edv_ml" in cases else pd.DataFrame()


def _cohort(patients: pd.DataFrame) -> list[Section]:
    rows = []
    for name, title in MEASURED.items():
        values = pd.to_numeric(patients[name], errors="coerce").dropna() if name in patients else pd.Series()
        if len(values) > 1:
            digits = 2 if name == "bsa_m2" else 1
            quartiles = cell(values.quantile([0.25, 0.75]).tolist(), digits)
            mean, sd, median = (cell(float(value), digits) for value in (values.mean(), values.std(), values.median()))
            rows.append([title, len(values), f"{mean} ± {sd}", f"{median} ({quartiles})"])
    table = pd.DataFrame(rows, columns=["measure", "n", "mean ± SD", "median (quartiles)"])
    note = "Over every study that has the value, whatever its warnings and marks."
    return [Section("The cohort", [table], notes=[note])] if rows else []


def _with_interval(row: Mapping[str, Any], key: str, digits: int = 1) -> str:
    interval = [row[f"{key}_low"], row[f"{key}_high"]]
    return cell(row[key], digits) + ("" if pd.isna(interval[0]) else f" ({cell(interval, digits)})")


def _readable(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "measure": f"{row['title']}, {row['unit']}",
        "n": row["n"],
        "bias": _with_interval(row, "bias"),
        "SD": cell(row["sd"], 1),
        "lower limit": _with_interval(row, "lower_limit"),
        "upper limit": _with_interval(row, "upper_limit"),
        "mean absolute error": cell(row["mean_absolute_error"], 1),
        "ICC": _with_interval(row, "icc", 3),
    }


def _cautions(table: pd.DataFrame) -> list[str]:
    cautions = []
    if unmeasured := table["unmeasured"].max():
        cautions.append(
            f"The model gave no value for up to {unmeasured} of the studies that the experts measured. They are left "
            "out here, so the agreement is optimistic."
        )
    if (table["n"] > table["patients"]).any():
        cautions.append(
            "Some patients have several visits. Each counts as independent, so the intervals are too narrow."
        )
    return cautions


def _agreement(patients: pd.DataFrame) -> list[Section]:
    table = agreement(patients)
    if table.empty:
        return []
    rows: list[Any] = table.to_dict("records")
    plots, files = {}, {}
    for row in (row for row in rows if row["n"]):
        paired = pairs(patients, row["measure"]).dropna(subset="measured")
        beyond = outliers(paired, row["lower_limit"], row["upper_limit"]).index
        unit = "percentage points" if row["unit"] == "%" else row["unit"]
        plot = bland_altman_plot(paired, beyond, {**row, "difference_unit": unit})
        plots[f"Bland-Altman plot of {row['title']}"] = files[_plot_file(row["measure"])] = plot
    named = [
        f"Beyond the limits of {row['title']}, farthest first: {row['outliers']}." for row in rows if row["outliers"]
    ]
    readable = pd.DataFrame(map(_readable, rows))
    saved: dict[str, str | pd.DataFrame] = {"agreement.csv": table, **files}
    return [Section("Agreement with the experts", [readable], plots, [METHOD, *named], _cautions(table), saved)]


class HeartView(View):
    lead_columns = ("phase", "frames", "ed_frame", "es_frame")
    headings = HEADINGS
    cohort_table = "patients"
    cohort_columns = ("patient", "visit", *SHORT_TITLES, "review_score", "warnings")
    file_names = ("agreement.csv", *map(_plot_file, TITLES))

    def sections(self, results: Results) -> list[Section]:
        patients = _patients(results)
        return [*_agreement(patients), *_cohort(patients)]

    def card_lines(self, summary: Mapping[str, Any]) -> list[str]:
        rows = [
            {
                "measure": ", ".join(TITLES[name]),
                "patients": found["patients"],
                "bias": f"{found['bias']:+z.1f}",
                "SD": cell(found["sd"], 1),
                "mean absolute error": cell(found["mean_absolute_error"], 1),
            }
            for name, found in (summary.get("heart_function") or {}).items()
            if name in TITLES and pd.notna(found["bias"])
        ]
        if not rows:
            return []
        lead = "Agreement with the experts on those patients. A positive bias means that the model reads high."
        return [lead, "", *markdown_table(pd.DataFrame(rows))]


VIEW = HeartView()
