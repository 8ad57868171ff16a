"""Synthetic data sets. They show that a pipeline learns; scores on them say nothing about accuracy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from csam_monai.errors import CsamError, choose
from csam_monai.tasks.appendicitis.phantoms import write_abdomens
from csam_monai.tasks.heart.phantoms import write_hearts
from csam_monai.tasks.placenta.phantoms import write_placentas
from csam_monai.tasks.prostate.phantoms import write_prostates

# bundle: its writer, and the usual number of patients
PHANTOMS: dict[str, tuple[Callable[[Path, int, np.random.Generator], None], int]] = {
    "acdc_cardiac_segmentation": (write_hearts, 10),
    "prostate_zonal_segmentation": (partial(write_prostates, cancer=False), 20),
    "prostate_cancer_segmentation": (partial(write_prostates, cancer=True), 20),
    "placenta_segmentation": (write_placentas, 10),
    "appendicitis_classification": (write_abdomens, 24),
}


def write_phantoms(name: str, folder: Path, patients: int | None = None, seed: int = 0) -> None:
    write, usual = choose("bundle", name, PHANTOMS)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise CsamError(f"{folder} is not empty, and phantoms must not mix with real data. Choose a new folder.")
    if not all(type(n) is int and n >= least for n, least in ((seed, 0), (usual if patients is None else patients, 1))):
        raise CsamError(f"--patients {patients} and --seed {seed} must be whole numbers, from 1 and from 0.")
    write(folder, patients or usual, np.random.default_rng(seed))
