from typing import Any


def crossval(name: str, dataset_dir: str, output_dir: str, overlay: Any = (), **options: Any) -> None:
    """Train every fold of the bundle NAME, continuing where it stopped, and pool the out-of-fold results.

    Args:
        overlay: a config overlay or a list of them, such as paper.json.
        options: train.json's, such as --epochs, --attention or --splits.
    """
    from csam_monai.studies.crossval import cross_validate

    print(f"Report: {cross_validate(name, dataset_dir, output_dir, overlay, options) / 'report.html'}")
