"""An inference request to a warm `csam serve`, beside the Python call on the same scan."""

import shutil
import sys
import tempfile
from pathlib import Path

import fire

from csam_monai import Model
from csam_monai.io.read import stem
from scripts.benchmarks.timing import describe_machine, side_by_side
from tests.deploy.label_server import serving
from tests.support import HEART, unused_port


def main(scan: str, repeats: int = 9) -> None:
    describe_machine()
    model, port = Model(HEART), unused_port()
    with tempfile.TemporaryDirectory() as temporary:
        studies = Path(temporary, "studies")
        studies.mkdir()
        shutil.copy(scan, studies)
        command = [sys.executable, "-m", "csam_monai", "serve", HEART, studies, "--port", port]
        with serving(command, port, studies.parent) as label:
            forms = {"call": lambda: model(scan), "request": lambda: label.infer(HEART, stem(Path(scan)))}
            call, request = side_by_side(forms, repeats).values()
    print(f"call {call:.3f} s, request {request:.3f} s ({request / call:.2f} times)")


if __name__ == "__main__":
    fire.Fire(main)
