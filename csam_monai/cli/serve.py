from pathlib import Path


def serve(
    bundle: str,
    studies: str,
    *,
    port: int = 8000,
    app_dir: str | None = None,
    python: str | None = None,
    zonal_bundle: str | None = None,
) -> None:
    """Serve a BUNDLE (or a run) to MONAI Label's viewers on 127.0.0.1, for the scans in the folder STUDIES.

    Args:
        app_dir: holds the served copy of the bundle, its training runs and logs. The default is STUDIES_app.
        python: the interpreter of MONAI Label's environment. The default is the one that scripts/label-env builds.
        zonal_bundle: makes the cancer bundle's missing zones.
    """
    from csam_monai.deploy.serve import start_server

    start_server(str(bundle), Path(str(studies)), port, Path(str(app_dir)) if app_dir else None, python, zonal_bundle)
