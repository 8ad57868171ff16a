from typing import Any


def compare(*runs: str, output_dir: str = "comparison", names: Any = None) -> None:
    """Tabulate and test runs, evaluations or cross-validations that scored the same cases.

    The first is the reference. Writes comparison.{csv,md,tex,html} and tests.csv.

    Args:
        names: a list with one name per run. The default is their folders' names.
    """
    from csam_monai.studies.comparison import compare_runs
    from csam_monai.studies.comparison_report import write_comparison

    print(write_comparison(compare_runs([str(run) for run in runs], names), str(output_dir)))
