"""Agreement between two measurements of the same subjects: Bland-Altman and the intraclass correlation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

LIMIT_SDS = 1.96


@dataclass(frozen=True)
class BlandAltman:
    """The differences, measured less reference. Names ending in _low and _high bound a 95% confidence interval."""

    n: int
    bias: float = math.nan
    bias_low: float = math.nan
    bias_high: float = math.nan
    sd: float = math.nan
    lower_limit: float = math.nan
    lower_limit_low: float = math.nan
    lower_limit_high: float = math.nan
    upper_limit: float = math.nan
    upper_limit_low: float = math.nan
    upper_limit_high: float = math.nan
    mean_absolute_error: float = math.nan


def bland_altman(measured: np.ndarray, reference: np.ndarray) -> BlandAltman:
    """The limits of agreement are bias ± 1.96 SD, each with the standard error SD √(1/n + 1.96² / (2 (n - 1))).

    Intervals use Student's t. What too few pairs leave undefined is NaN.
    """
    differences = np.asarray(measured, float) - np.asarray(reference, float)
    n = len(differences)
    if n == 0:
        return BlandAltman(0)
    bias, mean_absolute_error = float(differences.mean()), float(np.abs(differences).mean())
    if n == 1:
        return BlandAltman(1, bias, mean_absolute_error=mean_absolute_error)
    sd, t = float(differences.std(ddof=1)), float(stats.t.ppf(0.975, n - 1))
    bias_margin = t * sd / math.sqrt(n)
    limit_margin = t * sd * math.sqrt(1 / n + LIMIT_SDS**2 / (2 * (n - 1)))
    lower, upper = bias - LIMIT_SDS * sd, bias + LIMIT_SDS * sd
    return BlandAltman(
        n=n,
        bias=bias,
        bias_low=bias - bias_margin,
        bias_high=bias + bias_margin,
        sd=sd,
        lower_limit=lower,
        lower_limit_low=lower - limit_margin,
        lower_limit_high=lower + limit_margin,
        upper_limit=upper,
        upper_limit_low=upper - limit_margin,
        upper_limit_high=upper + limit_margin,
        mean_absolute_error=mean_absolute_error,
    )


def icc(measured: np.ndarray, reference: np.ndarray) -> tuple[float, float, float]:
    """ICC(2,1) and its 95% interval: two-way random effects, absolute agreement, single measurement.

    Absolute agreement counts a bias against the method, where consistency would forgive it. The interval is from the
    F distribution with Satterthwaite's degrees of freedom. NaN where too few or equal values leave it undefined.
    """
    measured, reference = np.asarray(measured, float), np.asarray(reference, float)
    n = len(measured)
    if n < 2:
        return math.nan, math.nan, math.nan
    # The mean squares of a two-way analysis of variance, as they simplify for two methods.
    subjects = (measured + reference).var(ddof=1) / 2
    methods = n * (measured - reference).mean() ** 2 / 2
    error = (measured - reference).var(ddof=1) / 2
    total = subjects + error + 2 * (methods - error) / n
    if total <= 0:
        return math.nan, math.nan, math.nan
    value = float((subjects - error) / total)
    if value >= 1:
        return 1.0, 1.0, 1.0
    a = 2 * value / (n * (1 - value))
    b = 1 + a * (n - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        freedom = (a * methods + b * error) ** 2 / ((a * methods) ** 2 + (b * error) ** 2 / (n - 1))
        f_low, f_high = stats.f.ppf(0.975, n - 1, freedom), stats.f.ppf(0.975, freedom, n - 1)
        disagreement = 2 * methods + (n - 2) * error
        low = n * (subjects - f_low * error) / (f_low * disagreement + n * subjects)
        high = n * (f_high * subjects - error) / (disagreement + n * f_high * subjects)
    return value, float(low), float(high)
