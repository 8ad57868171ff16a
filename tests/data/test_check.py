import nibabel as nib
import numpy as np
import pytest
import torch
from monai.transforms import Compose

from csam_monai.data import Case
from csam_monai.data.cache import CaseCache, remove_cache
from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import Source
from csam_monai.studies.checking import check_dataset
from csam_monai.transforms import LoadScansd, Resampled
from csam_monai.transforms.chains import Preprocessing
from tests.support import ZONAL, noise, save


def test_every_fault_is_listed_at_once(tmp_path):
    for number in range(8):
        save(tmp_path / f"c{number}.nii.gz", noise(number))
        save(tmp_path / f"c{number}_gt.nii.gz", np.ones((20, 22, 5), np.uint8))
    assert "slices: 5 / 5 / 5" in check_dataset(ZONAL, str(tmp_path))

    (tmp_path / "c0.nii.gz").write_bytes(b"junk")
    save(tmp_path / "c0_gt.nii.gz", np.full((20, 22, 5), 7, np.uint8))
    save(tmp_path / "c1.nii.gz", np.where(noise() > 1490, np.nan, noise()))
    save(
        tmp_path / "c2_gt.nii.gz",
        np.ones((20, 22, 5), np.uint8),
        nib.affines.from_matvec(np.diag([1, 1, 5]), (18, 0, 0)),
    )
    nib.save(nib.load(tmp_path / "c3.nii.gz").as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "c4.nii.gz")
    for name in ("c5", "c5_gt"):
        save(tmp_path / f"{name}.nii.gz", np.ones((20, 22, 5)) if "gt" in name else noise(5), np.diag([9.0, 9, 45, 1]))
    with pytest.raises(CsamError) as caught:
        check_dataset(ZONAL, str(tmp_path))
    for expected in (
        "6 faults",
        "c0.nii.gz: found an unreadable",
        "label value 7",
        "non-finite",
        "% overlap with",
        "the same image as c4",
        "9 x 9 x 45",
    ):
        assert expected in str(caught.value)


def test_a_doubt_is_refused_and_its_manifest_can_be_passed_back(tmp_path, caplog):
    for number, name in enumerate(("ann/101", "ann/102", "bob/103", "bob/104")):
        save(tmp_path / "data" / f"{name}.nii.gz", noise(number))
    save(tmp_path / "data" / "ann" / "101_adc.nii.gz", noise())
    with pytest.raises(CsamError, match="not clear who the patients are"):
        check_dataset(ZONAL, str(tmp_path / "data"), str(tmp_path / "cases.csv"))
    assert "does not take: ann/101_adc.nii.gz" in caplog.text
    assert "4 cases of 2 patients" in check_dataset(ZONAL, str(tmp_path / "cases.csv"))
    with pytest.raises(CsamError, match="would be overwritten"):
        check_dataset(ZONAL, str(tmp_path / "data"), str(tmp_path / "cases.csv"))


def test_the_cache_is_reused_keeps_geometry_and_is_never_stale(tmp_path):
    case, folder = Case("a", "a", {"image": Source(save(tmp_path / "a.nii", noise()))}), tmp_path / "cache"

    def cached(spacing):
        steps = Compose([LoadScansd(task=Task("t", {"image": "mr"}, {"x": 1})), Resampled(spacing=[spacing] * 2)])
        cache = CaseCache(folder, Preprocessing(steps), {"spacing": spacing})
        return cache.prepare(case), cache.load(case)["image"].clone(), cache

    facts, image, _ = cached(1)
    (entry,) = folder.iterdir()
    written = entry.stat().st_mtime_ns
    assert cached(1)[0] == facts and facts.spacing == [1, 1, 5] and entry.stat().st_mtime_ns == written
    entry.write_bytes(entry.read_bytes()[:-10])
    assert torch.equal(cached(1)[1], image)
    assert cached(2)[1].shape == (1, 10, 11, 5)
    save(tmp_path / "a.nii", noise(1))
    _, changed, _ = cached(1)
    assert np.array_equal(changed[0], noise(1))
    (folder / "notes.txt").write_text("mine")
    remove_cache(folder)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
