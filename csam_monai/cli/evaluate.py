from typing import Any


def evaluate(model: str, data: str, out: str, **options: Any) -> None:
    """Score MODEL on the labelled cases of DATA, and write tables and a report into OUT.

    Args:
        model: a bundle's name, heart, zones, a run, a bundle's folder or an exported zip.
        options: evaluate.json's, such as --fold 0, --save_masks True or --masks DIR.
    """
    from csam_monai.bundle.folders import config_files
    from csam_monai.bundle.runner import run_config

    run_config(config_files(model, "evaluate.json"), dataset_dir=data, output_dir=out, **options)
