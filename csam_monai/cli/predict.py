from typing import Any


def predict(model: str, scans: str, out: str, **options: Any) -> None:
    """Segment or classify SCANS, and write masks, tables and a report into OUT.

    Args:
        model: a bundle's name, heart, zones, a run, a bundle's folder or an exported zip.
        scans: a scan, a folder of scans or DICOM studies, or a manifest.
        options: inference.json's, such as --resume True, --dicom_seg True or --masks DIR.
    """
    from csam_monai.bundle.folders import config_files
    from csam_monai.bundle.runner import run_config

    run_config(config_files(model, "inference.json"), dataset_dir=scans, output_dir=out, **options)
