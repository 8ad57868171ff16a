from typing import Any


def check(name: str, data: str, manifest: str | None = None, **options: Any) -> None:
    """Read every case of DATA as the bundle NAME would, list all faults and every file left out, and summarise it.

    NAME is a bundle's name or folder, or a run. --manifest OUT.csv writes what was understood, to correct and pass
    back as DATA. Further options are train.json's, such as --zonal_bundle.
    """
    from csam_monai.studies.checking import check_dataset

    print(check_dataset(name, str(data), manifest, **options))
