import pytest

from csam_monai import cli
from csam_monai.files import read_json
from tests.planning.shapes import write_cases


@pytest.fixture
def new(tmp_path):
    """Runs `csam new` on tmp_path/data, which is written first if `mask_of` is given, and returns train.json."""

    def run(mask_of=None, *options, name="own", **phantoms):
        if mask_of:
            write_cases(tmp_path / "data", mask_of, **phantoms)
        cli.run(["new", str(tmp_path / name), str(tmp_path / "data"), *options])
        return read_json(tmp_path / name / "configs" / "train.json")

    return run
