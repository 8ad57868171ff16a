import atexit
import gc
import os
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from monai.transforms import Randomizable

from csam_monai.startup import keep_freed_memory, skip_last_collection
from csam_monai.tasks.phantoms import write_phantoms
from tests.support import APPENDICITIS, CANCER, HEART, PLACENTA, ZONAL, train, unused_port

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
EPOCHS_TO_LEARN = {HEART: 12, ZONAL: 10, CANCER: 12, PLACENTA: 8, APPENDICITIS: 1}


def pytest_collection_finish():
    """As the commands do. Otherwise each full collection searches all of MONAI's imports for garbage."""
    gc.freeze()
    atexit.register(skip_last_collection)
    keep_freed_memory()


@pytest.fixture(autouse=True)
def seeded():
    """What a test draws must not depend on the tests that its worker ran before."""
    torch.manual_seed(0)
    Randomizable.R.seed(0)  # shared by all transforms that were given no state of their own


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CSAM_TEST_DATA"):
        pytest.skip("CSAM_TEST_DATA does not name the folder of real scans")
    return Path(os.environ["CSAM_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """once(name, make): a folder that `make` fills a single time for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def made(name, make):
        with FileLock(base / f"{name}.lock"):
            if not (base / name).exists():
                make(base / name)
        return base / name

    return made


@pytest.fixture(scope="session")
def phantoms(once):
    return lambda name, patients=None, seed=0: once(
        f"{name}-{patients}-{seed}", lambda out: write_phantoms(name, out, patients, seed)
    )


@pytest.fixture(scope="session")
def trained(once, phantoms):
    """A bundle trained on its phantoms at toy size."""
    return lambda name: (
        once(f"run-{name}", lambda out: train(name, phantoms(name), out, epochs=EPOCHS_TO_LEARN[name])) / name
    )


@pytest.fixture
def free_port():
    return unused_port()
