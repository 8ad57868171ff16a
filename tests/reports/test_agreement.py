import math
import statistics
from dataclasses import asdict
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from csam_monai.metrics.agreement import bland_altman, icc
from csam_monai.reports import write_report
from csam_monai.tasks.heart.agreement import TITLES, agreement, agreement_summary
from csam_monai.tasks.heart.report import VIEW
from tests.reports.folders import patients_table, write_results


def measurements(seed, count):
    random = np.random.default_rng(seed)
    reference = random.normal(100, 20, count)
    return 0.9 * reference + random.normal(15, 6, count), reference


def literal_icc(ratings):
    """The two-way analysis of variance of n subjects by k raters, and the F interval of ICC(2,1)."""
    n, k = ratings.shape
    grand = ratings.mean()
    ss_rows = k * sum((row.mean() - grand) ** 2 for row in ratings)
    ss_columns = n * sum((column.mean() - grand) ** 2 for column in ratings.T)
    msr, msc = ss_rows / (n - 1), ss_columns / (k - 1)
    mse = (((ratings - grand) ** 2).sum() - ss_rows - ss_columns) / ((n - 1) * (k - 1))
    rho = (msr - mse) / (msr + (k - 1) * mse + k * (msc - mse) / n)
    f, rest = msc / mse, n * (1 + (k - 1) * rho) - k * rho
    v = (k - 1) * (n - 1) * (k * rho * f + rest) ** 2 / ((n - 1) * (k * rho * f) ** 2 + rest**2)
    upper, lower = stats.f.ppf(0.975, n - 1, v), stats.f.ppf(0.975, v, n - 1)
    raters = k * msc + (k * n - k - n) * mse
    return (
        rho,
        n * (msr - upper * mse) / (upper * raters + n * msr),
        n * (lower * msr - mse) / (raters + n * lower * msr),
    )


@pytest.mark.parametrize("count", [3, 10, 200])
def test_the_statistics_equal_their_equations(count):
    measured, reference = measurements(count, count)
    differences = [a - b for a, b in zip(measured, reference, strict=True)]
    bias, sd, t = statistics.mean(differences), statistics.stdev(differences), stats.t.ppf(0.975, count - 1)
    interval = stats.ttest_rel(measured, reference).confidence_interval()
    expected = {"n": count, "bias": bias, "bias_low": interval.low, "bias_high": interval.high, "sd": sd}
    expected["mean_absolute_error"] = statistics.mean(map(abs, differences))
    error = math.sqrt(sd**2 / count + 1.96**2 * sd**2 / (2 * (count - 1)))
    for name, limit in (("lower_limit", bias - 1.96 * sd), ("upper_limit", bias + 1.96 * sd)):
        expected |= {name: limit, f"{name}_low": limit - t * error, f"{name}_high": limit + t * error}
    assert asdict(bland_altman(measured, reference)) == pytest.approx(expected)
    assert icc(measured, reference) == pytest.approx(literal_icc(np.column_stack([measured, reference])))


def test_the_iccs_interval_covers_the_true_value():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        _, low, high = icc(*(random.normal(0, 3, 30) + random.normal(0, 1, (2, 30))))
        covered.append(low <= 9 / (9 + 1) <= high)
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # that one can come from an earlier test
def test_too_few_or_equal_values():
    values = np.array([1.0, 2, 4])
    assert bland_altman(values[:0], values[:0]).n == 0
    one = bland_altman(values[1:2], values[:1])
    assert one.bias == 1 and math.isnan(one.sd) and math.isnan(one.upper_limit)
    assert np.isnan([icc(values[:1], values[:1]), icc(np.ones(3), np.ones(3))]).all()
    assert icc(values, values) == (1, 1, 1)
    assert icc(values + 10, values)[0] < 0.1  # a bias counts, though the correlation is perfect


def test_outliers_are_named_and_studies_without_a_value_are_counted():
    patients = patients_table(40)
    patients.loc[[3, 4], ["patient", "visit"]] = [["twice", "baseline"], ["twice", "year 1"]]
    patients.loc[[4, 9], "lv_ef_percent"] += [30, -40]
    patients.loc[0, "lv_ef_percent"] = patients.loc[1, "true_lv_ef_percent"] = np.nan
    row = agreement(patients).set_index("measure").loc["lv_ef_percent"]
    assert row[["n", "patients", "unmeasured", "outliers"]].tolist() == [38, 37, 1, "p009; twice year 1"]
    assert row["bias"] == pytest.approx((patients["lv_ef_percent"] - patients["true_lv_ef_percent"]).mean())
    summary = agreement_summary(patients)
    assert {"patients", "bias", "sd", "mean_absolute_error"} <= set(summary["lv_ef_percent"])
    assert "p009" not in str(summary)


def test_only_what_the_experts_measured_is_compared():
    patients = patients_table()
    assert agreement(patients.drop(columns=patients.filter(like="true_"))).empty and agreement(pd.DataFrame()).empty
    patients[list(patients.filter(like="true_rv"))] = np.nan
    assert not agreement(patients)["measure"].str.startswith("rv").any()
    same = patients.assign(lv_edv_ml=patients["true_lv_edv_ml"] + 0.1)
    assert agreement(same)["outliers"][0] == ""


@pytest.mark.parametrize("count", [1, 2, 20])
def test_the_report_saves_the_table_and_a_plot_per_measure(tmp_path, count):
    patients = patients_table(count)[["patient", "id", "rv_ef_percent", "true_rv_ef_percent", "true_lv_sv_ml"]]
    patients.loc[0, ["patient", "rv_ef_percent"]] = "=$\\x$ <b>&\x07心", 200
    write_results(tmp_path, {"id": patients["id"]}, patients=patients)
    page = write_report(tmp_path, VIEW).read_text("utf-8")
    saved = pd.read_csv(tmp_path / "agreement.csv").set_index("measure")
    assert saved["n"].to_dict() == {"lv_sv_ml": 0, "rv_ef_percent": count}
    assert "ICC(2,1)" in saved["icc_form"].iloc[0] and "ICC(2,1)" in page and "agreement is optimistic" in page
    (plot,) = (tmp_path / "agreement").iterdir()
    assert plot.relative_to(tmp_path).as_posix() in VIEW.file_names
    text = " ".join(ElementTree.parse(plot).getroot().itertext())
    assert TITLES["rv_ef_percent"][0] in text and "percentage points" in text
    if count == 20:
        assert "=$\\x$ <b>& 心" in text and saved["outliers"].iloc[1].startswith("'=")
