"""From the network's grid back to the scan's."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Transform

from csam_monai.transforms.resample import resize


class RestoreGridd(Transform):
    """Resample the probabilities in `pred` to the scan's voxels. Choosing labels afterwards gives smooth outlines."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data, "pred": resize(data["pred"], data["stack"].grid.shape).cpu()}
