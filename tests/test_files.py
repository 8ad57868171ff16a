import errno
import json
import os

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from csam_monai import files
from csam_monai.errors import CsamError, explain
from csam_monai.io.weights import load_tensors


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_litter(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    files.write_file(tmp_path / "model.pt", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)) as caught:
        files.write_file(tmp_path / "model.pt", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert ("model.pt" if isinstance(failure, OSError) else "--resume") in explain(caught.value)


@given(st.lists(st.text("=+-@'01a ,\"NA", min_size=1, max_size=5).filter(str.strip), min_size=1, max_size=4))
def test_identifiers_stay_text_and_read_back_whole(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    files.write_table(path, pd.DataFrame({"id": names, "value": -1.5}))
    assert not any(cell[0] in "=+-@" for cell in pd.read_csv(path, dtype=str, keep_default_na=False)["id"])
    assert files.read_table(path).to_dict("list") == {"id": names, "value": [-1.5] * len(names)}


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": files.FORMAT_VERSION + 1}))
    with pytest.raises(CsamError, match=rf"format version {files.FORMAT_VERSION + 1}.*upgrade"):
        files.read_record(tmp_path / "run.json")


def test_pickled_code_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Payload()}, tmp_path / "model.pt")
    with pytest.raises(CsamError, match="pickled"):
        load_tensors(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_running_out_of_memory_names_a_setting():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert "Lower --window" in explain(caught.value)


def test_text_that_looks_missing_stays_text(tmp_path):
    files.write_table(
        tmp_path / "t.csv", pd.DataFrame({"id": ["NA", "007"], "warnings": ["", ""], "dice": [0.5, None]})
    )
    table = files.read_table(tmp_path / "t.csv")
    assert list(table["id"]) == ["NA", "007"] and list(table["warnings"]) == ["", ""]
    assert list(table["dice"].isna()) == [False, True]
