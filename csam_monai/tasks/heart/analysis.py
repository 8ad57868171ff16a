"""Heart function, from a whole cine or from a patient's ED and ES cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from csam_monai.inference.analysis import Result
from csam_monai.io import Scan
from csam_monai.tasks.heart.measures import HEART, heart_function


def _volumes(row: Mapping[str, float] | pd.Series, prefix: str = "") -> dict[str, float]:
    return {name: row[f"{prefix}volume_ml_{name}"] for name in HEART}


def join_frames(frames: Sequence[Result], scan: Scan, labels: Mapping[str, int]) -> Result:
    """One 4D result. End-diastole is the frame with the largest left ventricle, and end-systole the smallest."""
    curve = [{"frame": t, **{f"volume_ml_{n}": f.row[f"volume_ml_{n}"] for n in labels}} for t, f in enumerate(frames)]
    row, shown = {"frames": len(frames)}, frames[0]
    warnings = [f"frame {t}: {frame.row['warnings']}" for t, frame in enumerate(frames) if frame.row["warnings"]]
    function: dict[str, float] = {}
    if set(labels) >= HEART:
        cavity = [point["volume_ml_left_ventricle"] for point in curve]
        row |= {"ed_frame": int(np.argmax(cavity)), "es_frame": int(np.argmin(cavity))}
        shown = frames[row["ed_frame"]]
        if min(cavity) > 0:  # a missed frame would pass for a perfect ejection
            function = heart_function(_volumes(shown.row), _volumes(frames[row["es_frame"]].row))
    review = {"uncertainty": max(frame.row["uncertainty"] for frame in frames), "warnings": "; ".join(warnings)}
    mask, uncertainty = (np.stack([getattr(f, name).T for f in frames]).T for name in ("mask", "uncertainty"))
    return Result(
        {**shown.row, **review, **row, **function},
        {**shown.tables, "volume_curves": curve},
        shown.preview,
        scan,
        mask,
        uncertainty,
    )


def add_heart_function(cases: pd.DataFrame) -> None:
    """Put the measures on both rows of each patient who has exactly one ED and one ES case."""
    if "phase" not in cases or "volume_ml_myocardium" not in cases:
        return
    for _, rows in cases.dropna(subset=["phase", "volume_ml_myocardium"]).groupby("patient"):
        if sorted(rows["phase"]) == ["ED", "ES"]:
            diastole, systole = (row for _, row in rows.sort_values("phase").iterrows())
            for prefix in ("", "true_"):
                if f"{prefix}volume_ml_myocardium" in cases:
                    for name, value in heart_function(_volumes(diastole, prefix), _volumes(systole, prefix)).items():
                        cases.loc[rows.index, prefix + name] = value
