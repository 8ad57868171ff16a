"""Training, evaluation and inference of the heart bundle on the emulated GPU. Prints what a step asked of it."""

import json
import sys
from pathlib import Path

from csam_monai.bundle.runner import run_config
from csam_monai.training import Trainer
from tests.gpu.emulator import counting, install
from tests.support import HEART, config, summary

if __name__ == "__main__":
    data, out, capability = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    install((capability, 0))
    steps, step = [], Trainer._iteration

    def counted(self, engine, batch):
        with counting() as counts:
            output = step(self, engine, batch)
        steps.append({"launches": counts.launches.total(), "waits": dict(counts.waits)})
        return output

    Trainer._iteration = counted
    # The default network, since launches do not depend on the window's size.
    small = {"spacing": [5, 5], "window": [32, 32], "epochs": 1, "num_workers": 0}
    run_config([config(HEART, "train")], dataset_dir=data, output_dir=out / "run", **small)
    run_config([config(out / "run" / HEART, "inference")], dataset_dir=data, output_dir=out / "masks")
    print(json.dumps({"step": steps[-1], "failed": summary(out / "masks")["failed"]}))
