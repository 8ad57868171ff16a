from collections.abc import Callable
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts import acdc, aocr, dataset_json, loose, manifest, picai, prostate158
from csam_monai.data.task import Task

# Tried in order. A reader returns None for a layout that is not its own.
LAYOUTS: dict[str, Callable[[Path, Task], list[Case] | None]] = {
    "Prostate158": prostate158.read,
    "CSV manifest": manifest.read,
    "Decathlon or nnU-Net raw": dataset_json.read,
    "AOCR2024": aocr.read,
    "ACDC": acdc.read,
    "PI-CAI": picai.read,
    "scans named by case": loose.read,
}
