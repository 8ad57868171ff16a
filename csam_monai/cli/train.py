from typing import Any


def train(model: str, data: str, run: str, *, overlay: Any = (), **options: Any) -> None:
    """Train MODEL's recipe on DATA, and write the trained bundle and its validation scores into RUN.

    Args:
        model: a bundle's name, heart, zones, a run, a bundle's folder or an exported zip.
        overlay: a config overlay or a list of them, such as paper.
        options: train.json's, such as --steps, --fold, --resume True, or --finetune True to start from MODEL's weights.
    """
    from csam_monai.bundle.folders import config_files
    from csam_monai.bundle.runner import run_config

    run_config(config_files(model, "train.json", overlay), dataset_dir=data, output_dir=run, **options)
