"""Training shows the network structures that a random slice or window would miss."""

import numpy as np
import torch

from csam_monai.io.mask_rules import IGNORED
from csam_monai.transforms import RandSlicesd
from csam_monai.transforms.rand_region_window import RandRegionWindowd


def test_slices_on_a_structure_stay_in_order():
    image = torch.arange(37.0).expand(1, 4, 4, 37)
    for place in range(37):
        label = torch.zeros(1, 4, 4, 37, dtype=torch.uint8)
        label[0, 0], label[0, 2, 2, place] = IGNORED, 1
        transform = RandSlicesd(count=5, on_structure=1).set_random_state(place)
        kept = transform({"image": image, "label": label})["image"][0, 0, 0].numpy()
        assert place in kept and len(kept) == 5 and (np.diff(kept) >= 0).all()


def test_a_window_lies_on_each_region_in_turn():
    label = torch.zeros(1, 100, 100, 2, dtype=torch.uint8)
    label[0, 3, 3, 0], label[0, 90:93, 90:93, 1], label[0, 5:7, 90:92, 1] = 1, 1, 2
    transform = RandRegionWindowd(window=[16, 16]).set_random_state(0)
    windows = [transform({"image": label.float(), "label": label})["label"] for _ in range(30)]
    assert {int(window.count_nonzero()) for window in windows} == {1, 9, 4}
