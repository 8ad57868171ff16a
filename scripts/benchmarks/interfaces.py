"""Every feature through every interface, with default settings, on small and on scanner-sized phantoms."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fire

from csam_monai import Model
from csam_monai.bundle.folders import find_bundle
from csam_monai.data import Case, find_cases
from csam_monai.io.nifti import to_nifti, write_nifti
from csam_monai.io.read import read_scan, stem
from csam_monai.tasks.phantoms import write_phantoms
from scripts.benchmarks.inputs import enlarge, write_cine
from scripts.benchmarks.timing import describe_machine, measured, side_by_side, workflow
from tests.deploy.label_server import serving
from tests.support import APPENDICITIS, CANCER, HEART, NAMES, PLACENTA, ZONAL, unused_port

CSAM = [sys.executable, "-m", "csam_monai"]
# Patients, and training's options. The segmenters take 48 steps, after which they find their phantoms' organs.
TRAINING: dict[str, tuple[int, dict[str, Any]]] = {
    HEART: (2, {"fold": "all", "epochs": 12, "finetune": HEART}),
    ZONAL: (2, {"fold": "all", "epochs": 24}),
    CANCER: (2, {"fold": "all", "epochs": 24}),
    PLACENTA: (2, {"fold": "all", "epochs": 8}),
    APPENDICITIS: (5, {"holdout": None, "epochs": 1, "pretrained": False}),
}
# How much finer (in plane, across slices) and wider the large scans are.
LARGE = {
    HEART: ((1, 2), 2.1),
    ZONAL: ((2, 2), 2.2),
    CANCER: ((2, 2), 2.2),
    PLACENTA: ((3, 3), 1.8),
    APPENDICITIS: ((4, 8), 1),
}
Timings = Iterator[tuple[str, float]]


def seconds(*command: Any) -> float:
    return measured(command)[0]


def warm(call: Callable[[], Any]) -> float:
    return side_by_side({"call": call}, 1)["call"]


def served(run: Path, name: str, case: Case, folder: Path) -> Timings:
    (folder / "studies").mkdir()
    scan, *_ = (Path(shutil.copy(source.path, folder / "studies")) for source in case.inputs.values())
    port, started = unused_port(), time.perf_counter()
    with serving([*CSAM, "serve", run, folder / "studies", "--port", port], port, folder) as label:
        yield "serve", time.perf_counter() - started
        yield "request", warm(lambda: label.infer(name, stem(scan)))


def one_bundle(name: str, large: bool, folder: Path) -> Timings:
    data, run = folder / "data", folder / "run"
    patients, recipe = TRAINING[name]
    write_phantoms(name, data, patients)
    for path in data.rglob("*.nii.gz") if large else ():
        enlarge(path, *LARGE[name])
    yield "check", seconds(*CSAM, "check", name, data)
    for verb, config, options in (
        (
            "training",
            find_bundle(name) / "configs" / "train.json",
            {"output_dir": run, **recipe},
        ),
        ("evaluation", run / name / "configs" / "evaluate.json", {"output_dir": folder / "scores"}),
        ("inference", run / name / "configs" / "inference.json", {"output_dir": folder / "results"}),
    ):
        yield verb, seconds(*workflow(verb, config, dataset_dir=data, **options))
    model = Model(run)
    case = find_cases(data, model.task)[0]
    yield "call", warm(lambda: model(case))
    yield from served(run, name, case, folder)


def the_rest(root: Path, dicom: str | None) -> Timings:
    heart, zonal = root / f"{HEART} large" / "run" / HEART, root / f"{ZONAL} small" / "run" / ZONAL
    data = root / "hearts"
    yield "help", seconds(*CSAM, "--help")
    yield "import monai", seconds(sys.executable, "-c", "import monai")
    yield "load a model", seconds(sys.executable, "-c", f"import csam_monai; csam_monai.Model({HEART!r})")
    yield "phantoms", seconds(*CSAM, "phantoms", HEART, data)
    yield "crossval", seconds(*CSAM, "crossval", HEART, data, root / "folds", "--epochs", 1)
    for size, run in (("small", root / "folds"), ("large", Path("docs/acdc_crossval"))):
        twin = shutil.copytree(run, root / f"{size} twin")
        yield f"compare, {size}", seconds(*CSAM, "compare", run, twin, "--output_dir", root / f"{size} comparison")
    for extra in ((), ("--torchscript",), ("--onnx",)):
        yield " ".join(["export", *extra]), seconds(*CSAM, "export", HEART, root / "".join(["export", *extra]), *extra)
    frames = sorted(data.rglob("phantom001_frame??.nii.gz"))
    for frame in frames:
        enlarge(frame, *LARGE[HEART])
    scans = {"a cine of 30 frames": (heart, write_cine(frames, root / "cine.nii.gz", 30), {})}
    if dicom:
        t2 = read_scan(dicom, "t2")
        write_nifti(root / "t2.nii.gz", to_nifti(t2.array, t2))
        scans["the study's T2 as NIfTI"] = zonal, root / "t2.nii.gz", {}
        scans |= {"DICOM in": (zonal, dicom, {}), "DICOM in and out": (zonal, dicom, {"dicom_seg": True})}
    for what, (bundle, scan, options) in scans.items():
        config = bundle / "configs" / "inference.json"
        yield what, seconds(*workflow("inference", config, dataset_dir=scan, output_dir=root / what, **options))


def main(dicom: str | None = None) -> None:
    """DICOM is the folder of a prostate study."""
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        rows = {
            f"{name} {size}": one_bundle(name, size == "large", Path(temporary, f"{name} {size}"))
            for name in NAMES
            for size in ("small", "large")
        }
        for row, timings in (rows | {"the rest": the_rest(Path(temporary), dicom)}).items():
            print(f"{row}: {', '.join(f'{what} {taken:.2f} s' for what, taken in timings)}", flush=True)


if __name__ == "__main__":
    fire.Fire(main)
