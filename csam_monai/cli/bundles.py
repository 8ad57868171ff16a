from pathlib import Path


def bundles(name: str | None = None, copy_to: str | None = None) -> None:
    """List the shipped bundles, print where NAME lies, or copy it into the folder COPY_TO for editing."""
    from csam_monai.bundle.folders import find_bundle, shipped_bundles
    from csam_monai.deploy.copying import copy_bundle

    if name is None:
        print("\n".join(map(str, shipped_bundles().values())))
    else:
        print(find_bundle(name) if copy_to is None else copy_bundle(find_bundle(name), Path(str(copy_to))))
