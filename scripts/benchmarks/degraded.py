"""Dice lost on degraded out-of-fold ACDC scans, and how many of the failures the review score flags.

    python scripts/benchmarks/degraded.py score RUN DATA TABLE.csv [--kinds clean,blur] [--every 2]
    python scripts/benchmarks/degraded.py report TABLE.csv [--limits_from OTHER.csv]
    python scripts/benchmarks/degraded.py limits thresholds.json TABLE.csv [MORE.csv ...]

RUN is a heart run, whose validation cases are scored, and DATA the folder that holds acdc/ and sunnybrook/. A table
keeps each case's signs, so limits can be tried without the network. They are set from its clean cases, as training
does. The checks were chosen on fold 0 and the kinds in TUNED_ON.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import fire
import numpy as np
import pandas as pd
from scipy import ndimage

from csam_monai import Model
from csam_monai.data import Case, find_cases
from csam_monai.evaluation.checks import Verdict, judge, limits_from, sound_cases
from csam_monai.files import write_record
from csam_monai.inference.results import Row
from csam_monai.io import Source, read_scan
from csam_monai.io.mask_shapes import bounding_box
from csam_monai.io.scan import make_scan
from csam_monai.metrics.overlap import dice
from csam_monai.tasks.heart.analysis import HeartAnalysis
from csam_monai.tasks.heart.measures import judged_function
from csam_monai.tasks.heart.patients import NOTES
from csam_monai.tasks.heart.profile import Profile

FAILED = 0.8  # Dice


@dataclass(frozen=True)
class Sample:
    image: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray

    @property
    def bright(self) -> float:
        return float(np.percentile(self.image, 99.5))


Degradation = Callable[[Sample, np.random.Generator], Sample]


def blur(sample: Sample, _: np.random.Generator) -> Sample:
    """A Gaussian of 3 mm."""
    return replace(sample, image=ndimage.gaussian_filter(sample.image, [*(3 / sample.spacing[:2]), 0]))


def noise(share: float) -> Degradation:
    """Rician, with this share of the bright level as its standard deviation."""

    def noisy(sample: Sample, random: np.random.Generator) -> Sample:
        real, imaginary = share * sample.bright * random.standard_normal((2, *sample.image.shape), np.float32)
        return replace(sample, image=np.hypot(sample.image + real, imaginary))

    return noisy


def spikes(sample: Sample, random: np.random.Generator) -> Sample:
    """One voxel in a hundred is ten times the bright level."""
    hit = random.random(sample.image.shape, np.float32) < 0.01
    return replace(sample, image=np.where(hit, np.float32(10 * sample.bright), sample.image))


def dark_slices(sample: Sample, random: np.random.Generator) -> Sample:
    """Two slices through the heart keep a tenth of their signal."""
    image = sample.image.copy()
    image[:, :, random.choice(np.flatnonzero(sample.truth.any((0, 1))), 2, replace=False)] *= 0.1
    return replace(sample, image=image)


def tight_crop(sample: Sample, _: np.random.Generator) -> Sample:
    """Three pixels round the heart."""
    box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in bounding_box(sample.truth)[:2])
    return replace(sample, image=sample.image[box], truth=sample.truth[box])


def extra_slices(sample: Sample, _: np.random.Generator) -> Sample:
    """Four more at each end. ACDC has none, so they are the end slices with other tissue faded in over the heart."""
    heart = ndimage.binary_dilation(sample.truth.any(2), iterations=4)
    cover = ndimage.gaussian_filter(heart.astype(np.float32), 3)
    steps = np.round(100 / sample.spacing[:2]).astype(int)
    shifts = [(steps[0], 0), (0, steps[1]), (-steps[0], 0), (0, -steps[1])]
    before, after = (
        np.stack([end * (1 - cover) + np.roll(end, shift, (0, 1)) * cover for shift in shifts], 2)
        for end in (sample.image[:, :, 0], sample.image[:, :, -1])
    )
    image = np.concatenate([before, sample.image, after], 2)
    return replace(sample, image=image, truth=np.pad(sample.truth, [(0, 0), (0, 0), (4, 4)]))


def scaled(factor: float) -> Degradation:
    """The header makes the heart this many times as wide."""
    return lambda sample, _: replace(sample, spacing=sample.spacing * [factor, factor, 1])


def shading(sample: Sample, random: np.random.Generator) -> Sample:
    """A coil's gain that falls by e every 5 cm, in any direction, and levels off beyond the heart."""
    angle, centre = random.uniform(0, 2 * np.pi), np.argwhere(sample.truth).mean(0)
    rows, columns = ((np.arange(sample.image.shape[a]) - centre[a]) * sample.spacing[a] for a in (0, 1))
    along = np.clip(rows[:, None] * np.cos(angle) + columns * np.sin(angle), -75, 75)
    return replace(sample, image=sample.image * np.exp(along / 50, dtype=np.float32)[:, :, None])


def ghosts(sample: Sample, _: np.random.Generator) -> Sample:
    """Two copies at 60%, 3 cm to either side, as from breathing."""
    step = round(30 / sample.spacing[1])
    copies = np.roll(sample.image, step, 1) + np.roll(sample.image, -step, 1)
    return replace(sample, image=sample.image + 0.6 * copies)


TUNED_ON: dict[str, Degradation] = {
    "clean": lambda sample, _: sample,
    "blur": blur,
    "noise_10": noise(0.1),
    "tight_crop": tight_crop,
    "extra_slices": extra_slices,
    "half_size": scaled(0.5),
}
HELD_BACK: dict[str, Degradation] = {
    "noise_25": noise(0.25),
    "spikes": spikes,
    "dark_slices": dark_slices,
    "oversize": scaled(1.7),
    "shading": shading,
    "ghosts": ghosts,
}
KINDS = TUNED_ON | HELD_BACK


def _scored(model: Model, case: Case, kind: str) -> tuple[Row, Profile]:
    assert case.label is not None
    scan, truth = read_scan(case.inputs["image"]), read_scan(case.label).array.astype(np.uint8)
    sample = Sample(scan.array.astype(np.float32), truth, scan.grid.spacing)
    sample = KINDS.get(kind, KINDS["clean"])(sample, np.random.default_rng(zlib.crc32(case.id.encode())))
    scan = make_scan(case.id, sample.image, scan.grid.affine * [*(sample.spacing / scan.grid.spacing), 1])
    result = model.analysis.predict(Case(case.id, case.patient, {"image": Source(Path(case.id), scan=scan)}))
    assert result.segmentation is not None
    overlaps = [dice(result.segmentation.mask == value, sample.truth == value) for value in np.unique(truth)[1:]]
    reasons = {check.reason for check in HeartAnalysis.checks.values()}
    faults = [warning for warning in Verdict.of_row(result.row).warnings if warning not in reasons]
    row = {"id": case.id, "kind": kind, "mean_dice": np.mean(overlaps), "faults": "; ".join(faults)}
    return row | result.tables["checks"][0], Profile(**result.tables[NOTES][0]["note"]["profile"])


def _patient_rows(model: Model, cases: Sequence[Case], kind: str) -> Iterator[Row]:
    """As in results.csv, what is wrong with a patient's two phases together counts against both."""
    rows, profiles = zip(
        *(_scored(model, case, kind) for case in sorted(cases, key=lambda c: c.phase or "")), strict=True
    )
    function = judged_function(*profiles)
    return (row | function.signs | {"refusals": "; ".join(function.refusals)} for row in rows)


def score(run: str, data: str, table: str, kinds: str | Sequence[str] = (*KINDS, "sunnybrook"), every: int = 1) -> None:
    """Adds to `table`. `every` thins the patients."""
    model, path = Model(run, spacing_tolerance=4), Path(table)
    validation = set(pd.read_csv(Path(run, "cases.csv"))["id"])
    acdc = [case for case in find_cases(Path(data, "acdc"), model.task) if case.id in validation]
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        cases = find_cases(Path(data, "sunnybrook", "stacks"), model.task) if kind == "sunnybrook" else acdc
        patients = sorted({case.patient for case in cases})[::every]
        rows = [row for name in patients for row in _patient_rows(model, [c for c in cases if c.patient == name], kind)]
        earlier = [pd.read_csv(path).query("kind != @kind")] if path.exists() else []
        pd.concat([*earlier, pd.DataFrame(rows)]).to_csv(path, index=False)


def _limits(table: pd.DataFrame) -> dict[str, float]:
    clean = table[table["kind"] == "clean"]
    return limits_from(clean[clean["id"].isin(sound_cases(clean))], HeartAnalysis.checks)


def limits(file: str, *tables: str) -> None:
    """For weights that were trained on every case, and so have no validation cases of their own."""
    write_record(Path(file), _limits(pd.concat(map(pd.read_csv, tables))))


def _shares(rows: pd.DataFrame) -> dict[str, str]:
    failed = rows["mean_dice"] < FAILED
    groups = {"flagged": rows, "failures flagged": rows[failed], "others flagged": rows[~failed]}
    shares = {name: f"{own['flagged'].sum()} of {len(own)}" for name, own in groups.items()}
    return {"Dice": f"{rows['mean_dice'].mean():.3f}", "lost": f"{rows['lost'].mean():.3f}", **shares}


def report(table: str, limits_from: str | None = None) -> None:
    rows = pd.read_csv(table)
    thresholds = _limits(pd.read_csv(limits_from or table))
    rows["lost"] = rows["id"].map(rows[rows["kind"] == "clean"].set_index("id")["mean_dice"]) - rows["mean_dice"]
    beyond = [judge(signs, HeartAnalysis.checks, thresholds).score > 1 for signs in rows.to_dict("records")]  # type: ignore[arg-type]
    rows["flagged"] = rows[["faults", "refusals"]].notna().any(axis=1) | np.array(beyond)
    groups = {kind: [kind] for kind in rows["kind"].unique()}
    groups |= {"all kinds tuned on": list(TUNED_ON), "all kinds held back": list(HELD_BACK)}
    print(thresholds)
    print(pd.DataFrame({name: _shares(rows[rows["kind"].isin(kinds)]) for name, kinds in groups.items()}).T.to_string())


if __name__ == "__main__":
    fire.Fire({"score": score, "report": report, "limits": limits})
