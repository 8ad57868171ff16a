"""Toy-sized settings and small helpers."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import monai.bundle
import nibabel as nib
import numpy as np
import pandas as pd
import torch

from csam_monai.errors import plain_errors
from csam_monai.files import plain

ROOT = Path(__file__).parent.parent
HEART, ZONAL, CANCER, PLACENTA, APPENDICITIS = NAMES = (
    "acdc_cardiac_segmentation",
    "prostate_zonal_segmentation",
    "prostate_cancer_segmentation",
    "placenta_segmentation",
    "appendicitis_classification",
)
SMALL = {"features": [16, 32, 48], "num_slices": 8, "learning_rate": 0.01, "epochs": 1}
TOY = {
    HEART: SMALL | {"spacing": [3, 3], "window": [48, 48]},
    ZONAL: SMALL | {"spacing": [1.5, 1.5], "window": [48, 48]},
    CANCER: SMALL | {"spacing": [1.5, 1.5], "window": [48, 48]},
    PLACENTA: SMALL | {"spacing": [4.5, 4.5], "window": [48, 48]},
    APPENDICITIS: {
        "size": 56,
        "num_slices": 24,
        "swin": {"embed_dim": 16, "depths": [1, 1], "num_heads": [1, 2]},
        "chunk_size": 32,
        "pretrained": False,
        "epochs": 1,
    },
}


def config(bundle, name):
    """Of a shipped bundle by name, or of a bundle's folder."""
    return (ROOT / "bundles" / bundle) / "configs" / f"{name}.json"


def run_config(files, **options):
    """Through MONAI's runner, as users do."""
    with plain_errors():
        monai.bundle.run(config_file=[str(file) for file in files], **plain(options))


def train(name, data, out, overlays=(), **options):
    files = [config(name, "train"), *(config(name, overlay) for overlay in overlays)]
    run_config(files, dataset_dir=data, output_dir=out, **TOY[name] | options)
    return out / name


def evaluate(bundle, data, out, **options):
    run_config([config(bundle, "evaluate")], dataset_dir=data, output_dir=out, **options)
    return summary(out)


def infer(bundle, data, out, **options):
    run_config([config(bundle, "inference")], dataset_dir=data, output_dir=out, **options)
    return table(out / "results.csv")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def table(path):
    return pd.read_csv(path, dtype={"id": str, "key_slices": str}).set_index("id")


def flags(options):
    return [word for key, value in options.items() for word in (f"--{key}", str(value))]


def runner(workflow, config_file, **options):
    return [sys.executable, "-m", "monai.bundle", "run", workflow, "--config_file", str(config_file), *flags(options)]


def shell(command, **keywords):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=600, **keywords)


def csam(*words, **keywords):
    return shell([sys.executable, "-m", "csam_monai", *words], **keywords)


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def save(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.diag([1.0, 1, 5, 1]) if affine is None else affine), path)
    return path


def noise(seed=0, shape=(20, 22, 5)):
    return np.random.default_rng(seed).uniform(500, 1500, shape).astype(np.float32)


def dice(first, second):
    return 2 * ((first == second) & (first > 0)).sum() / ((first > 0).sum() + (second > 0).sum())


def weights(bundle):
    return torch.load(bundle / "models" / "model.pt", weights_only=True)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def first_scan(folder):
    return next(path for path in sorted(folder.rglob("*.nii.gz")) if "_gt" not in path.name)


@contextmanager
def torch_threads(count):
    """scripts/test gives each process one thread, on which nothing runs in lanes."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
