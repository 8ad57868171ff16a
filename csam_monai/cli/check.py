from typing import Any


def check(name: str, data: str, **options: Any) -> None:
    """Read every case of DATA as the bundle NAME would, list all faults, and summarise it.

    NAME is a bundle's name or folder, or a run. Further options are train.json's, such as --zonal_bundle.
    """
    from csam_monai.studies.checking import check_dataset

    print(check_dataset(name, str(data), **options))
