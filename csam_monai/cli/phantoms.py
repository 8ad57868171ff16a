from pathlib import Path


def phantoms(name: str, folder: str, *, patients: int | None = None, seed: int = 0) -> None:
    """Write a small synthetic data set that the bundle NAME trains on."""
    from csam_monai.tasks.phantoms import write_phantoms

    write_phantoms(name, Path(str(folder)), patients, seed)
    print(f"Phantoms for {name}: {folder}")
