"""The `csam` command. Each verb imports its work when it is called, so that help is instant."""

import logging
import warnings

import fire

from csam_monai.cli.bundles import bundles
from csam_monai.cli.check import check
from csam_monai.cli.compare import compare
from csam_monai.cli.crossval import crossval
from csam_monai.cli.experiment import experiment
from csam_monai.cli.export import export
from csam_monai.cli.phantoms import phantoms
from csam_monai.cli.serve import serve
from csam_monai.errors import print_errors_plainly
from csam_monai.startup import spare_the_collector

VERBS = {verb.__name__: verb for verb in (bundles, check, phantoms, crossval, compare, experiment, export, serve)}


def main() -> None:
    print_errors_plainly()
    spare_the_collector()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("csam_monai").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", "parsing config_file")
    fire.Fire(VERBS, name="csam")
