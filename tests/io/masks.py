"""Small masks with a known anatomy, and the files that hold them."""

import nibabel as nib
import numpy as np

from csam_monai.tasks.heart.task import HeartTask
from csam_monai.tasks.prostate.task import CancerTask
from csam_monai.transforms import LoadScansd
from tests.support import noise, save
from tests.test_geometry import affine

SHAPE = (40, 44, 6)
AFFINE = affine((2, 2, 8), (10, 5, 20), (-30, -41, 7))
_x, _y, _z = np.indices(SHAPE)
HEART = np.zeros(SHAPE, np.uint8)
HEART[np.hypot(_x - 14, _y - 22) < 9] = 1
HEART[np.hypot(_x - 22, _y - 22) < 9] = 2
HEART[np.hypot(_x - 22, _y - 22) < 6] = 3
HEART[..., [0, -1]] = 0
HEART_LABELS = {"right_ventricle": 1, "myocardium": 2, "left_ventricle": 3}


def heart(**options):
    return HeartTask("t", {"image": "cine"}, HEART_LABELS, **options)


def cancer(**options):
    return CancerTask("t", {"image": "t2"}, {"lesion": 1}, **options)


def renumbered(*values, mask=HEART):
    return np.array([0, *values], np.int16)[mask]


def moved(offset, matrix=AFFINE):
    return matrix @ nib.affines.from_matvec(np.eye(3), offset)


def loaded(folder, label, task=None, image=None):
    image = image or save(folder / "image.nii", noise(shape=SHAPE), AFFINE)
    return LoadScansd(task=task or heart())({"image": image, "label": label})


def labels(folder, label, task=None, image=None):
    """In the image's stored order."""
    data = loaded(folder, label, task, image)
    return data["stack"].to_stored(data["label"][0].numpy())


def save_segments(path, layers, segments, matrix=AFFINE):
    """As 3D Slicer does. A segment is (name, value, layer), or only a name in files from before version 4.11."""
    lps = np.diag([-1, -1, 1, 1]) @ matrix
    *directions, origin = (f"({','.join(map(str, column))})" for column in lps[:3].T)
    several = len(layers) > 1
    array = np.array(layers if several else layers[0], np.uint8)
    lines = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {array.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, array.shape))}",
        f"space directions: {'none ' * several}{' '.join(directions)}",
        f"kinds: {'list ' * several}domain domain domain",
        "encoding: raw",
        f"space origin: {origin}",
    ]
    for number, segment in enumerate(segments):
        fields = zip(("Name", "LabelValue", "Layer"), segment, strict=False)
        lines += [f"Segment{number}_{key}:={value}" for key, value in fields]
    path.write_bytes("\n".join([*lines, "\n"]).encode() + array.tobytes("F"))
    return path
