from pathlib import Path


def phantoms(name: str, folder: str, *, patients: int | None = None, seed: int = 0) -> None:
    """Write a small synthetic data set that the bundle NAME trains on."""
    from csam_monai.bundle.folders import shipped_by_any_name
    from csam_monai.tasks.phantoms import write_phantoms

    write_phantoms(shipped_by_any_name().get(name, Path(name)).name, Path(folder), patients, seed)
    print(f"Phantoms for {name}: {folder}")
