from pathlib import Path
from typing import Any


def experiment(file: str, dataset_dir: str, output_dir: str, only: Any = None, **options: Any) -> None:
    """Train each variant in an experiment file, continuing where it stopped, and compare them.

    Args:
        file: a JSON file, or a shipped one such as acdc_cardiac_segmentation/rivals.
        only: a list of the variants to run. The first is the reference.
        options: train.json's, for every variant. --fold N runs that fold instead of all.
    """
    from csam_monai.studies.comparison import compare_runs
    from csam_monai.studies.comparison_report import write_comparison
    from csam_monai.studies.experiment import run_experiment

    results = run_experiment(str(file), str(dataset_dir), Path(str(output_dir)), only, options)
    if len(results) > 1:
        print(
            write_comparison(
                compare_runs(list(results.values()), list(results)), Path(str(output_dir), "comparison"), replace=True
            )
        )
