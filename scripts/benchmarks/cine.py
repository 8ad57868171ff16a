"""A cine from DICOM to its table, in this checkout and in an older one.

python -m scripts.benchmarks.cine OLDER_CHECKOUT DICOM_FOLDER [--repeats 5] [--options '{"mirror": False}']
"""

from pathlib import Path
from typing import Any

import fire

from scripts.benchmarks.releases import in_both, print_comparison
from scripts.benchmarks.timing import describe_machine

SHOWN = ["seconds", "cpu_seconds", "ed_frame", "es_frame", "lv_edv_ml", "lv_esv_ml", "lv_ef_percent"]
SHOWN += ["rv_edv_ml", "rv_esv_ml", "rv_ef_percent", "myocardial_mass_g"]


def main(older: str, study: str, repeats: int = 5, options: dict[str, Any] | None = None) -> None:
    describe_machine()
    print_comparison(in_both(older, "cine", {"study": Path(study).resolve()}, options, repeats), SHOWN)


if __name__ == "__main__":
    fire.Fire(main)
