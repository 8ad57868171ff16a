"""Tasks, and folders of empty files: finding cases reads names, not voxels."""

from csam_monai.data import Task, find_cases
from csam_monai.data.find import read_dataset
from csam_monai.tasks.appendicitis.task import AppendicitisTask
from csam_monai.tasks.heart.task import HeartTask
from csam_monai.tasks.placenta.task import PlacentaTask
from csam_monai.tasks.prostate.task import CancerTask, ZonesTask

HEART = HeartTask("heart", {"image": "cine"}, {"right_ventricle": 1, "myocardium": 2, "left_ventricle": 3})
ZONES = ZonesTask("zones", {"image": "t2"}, {"peripheral_zone": 1, "transition_zone": 2})
CANCER = CancerTask("cancer", {"t2": "t2", "adc": "adc", "hbv": "hbv", "zones": "zones"}, {"lesion": 1})
PLACENTA = PlacentaTask("placenta", {"image": "mr"}, {"placenta": 1})
APPENDICITIS = AppendicitisTask("appendicitis", {"image": "ct"})
OWN = Task("own", {"image": "mr"}, {"liver": 1, "left_kidney": 2})


def touch(root, names):
    """A name without a dot gets .nii.gz."""
    for name in names.split() if isinstance(names, str) else names:
        path = root / (name if "." in name.rpartition("/")[2] else f"{name}.nii.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root


def short(path, root):
    return path.relative_to(root).as_posix().removesuffix(".nii.gz")


def labels(root, task):
    """Each scan's label: a file, its files by structure, or None."""

    def named(label):
        if label is not None and label.parts:
            return {name: short(path, root) for name, path in label.parts.items()}
        return label and short(label.path, root)

    cases = find_cases(root, task, labelled=True, keep_unlabelled=True)
    return {short(case.inputs[task.first_input].path, root): named(case.label) for case in cases}


def left_out(root, task, labelled=True):
    return {short(path, root): reason for path, reason in read_dataset(root, task, labelled).left_out.items()}
