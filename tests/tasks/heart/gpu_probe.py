"""Prints the launches of a cine of twenty frames on an emulated GPU, and how well its mask agrees with the CPU's."""

import json

import nibabel as nib
import numpy as np

from tests.gpu import emulator


def main():
    emulator.install()
    from csam_monai import Model
    from tests.tasks.heart.hearts import beat

    grey = np.float32([250, 520, 110, 600])[np.pad(beat(20)[:, :, ::2], [(40, 40), (44, 44), (0, 0), (0, 0)])]
    image = grey + np.random.default_rng(0).normal(0, 20, (*grey.shape[:3], 1)).astype(np.float32)
    scan = nib.Nifti1Image(image, np.diag([2, 2, 18, 1]))
    on_gpu, on_cpu = (Model("acdc_cardiac_segmentation", device=name, precision="float32") for name in ("cuda", "cpu"))
    with emulator.counting() as counts:
        mask = np.asarray(on_gpu(scan).mask.dataobj)
    reference = np.asarray(on_cpu(scan).mask.dataobj)
    agreement = (mask == reference)[reference > 0].mean()
    print(json.dumps({"launches": sum(counts.launches.values()), "agreement": agreement}))


if __name__ == "__main__":
    main()
