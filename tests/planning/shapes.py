"""Small data sets of ellipsoids, each made to need one of the planner's rules."""

import json

import numpy as np

from tests.support import save


def ball(centre, radii, shape=(48, 48, 8)):
    places = np.ogrid[tuple(map(slice, shape))]
    return sum(((x + 0.5 - c) / r) ** 2 for x, c, r in zip(places, centre, radii, strict=True)) <= 1


def drawn(*structures, shape=(48, 48, 8)):
    """Each structure is a value, a centre and radii, in voxels. Later ones lie on top."""
    mask = np.zeros(shape, np.int32)
    for value, centre, radii in structures:
        mask[ball(centre, radii, shape)] = value
    return mask


def one_organ(index):
    return drawn((1, (24, 24, 4), (8 + index % 3, 7, 3)))


def pair(right=1, left=2):
    return lambda index: drawn((right, (36, 24, 4), (5, 7, 3)), (left, (12, 24, 4), (5, 7 + index % 2, 3)))


def mr(mask, noise):
    return 300 + 400 * (mask != 0) + 40 * (mask % 7) + 20 * noise


def ct(mask, noise):
    image = 40 + 100 * (mask != 0) + 10 * noise
    image[:4] = -1000
    return image


def write_cases(folder, mask_of, cases=6, spacing=(2, 2, 6), channels=None, labels=None):
    """In nnU-Net's layout if `channels` (name -> image maker) and `labels` are given, and otherwise as loose files."""
    generator, affine = np.random.default_rng(0), np.diag([*spacing, 1.0])
    for index in range(cases):
        mask, name = mask_of(index), f"smith_{index:04d}"
        images = [
            make(mask, generator.normal(size=mask.shape)).astype(np.float32) for make in (channels or {"": mr}).values()
        ]
        if labels is None:
            save(folder / "images" / f"{name}.nii.gz", images[0], affine)
            save(folder / "labels" / f"{name}.nii.gz", mask, affine)
            continue
        save(folder / "labelsTr" / f"{name}.nii.gz", mask, affine)
        for channel, image in enumerate(images):
            save(folder / "imagesTr" / f"{name}_{channel:04d}.nii.gz", image, affine)
    if labels is not None:
        names = dict(enumerate(channels or ["MR"]))
        (folder / "dataset.json").write_text(json.dumps({"channel_names": names, "labels": {"background": 0} | labels}))
    return folder
