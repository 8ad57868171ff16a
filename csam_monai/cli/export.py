from pathlib import Path


def export(bundle: str, output_dir: str, *, torchscript: bool = False, onnx: bool = False) -> None:
    """Write a trained BUNDLE (or a run) as a folder and a zip in the model zoo's form, which run without this package.

    Args:
        torchscript: add models/model.ts.
        onnx: add models/model.onnx; needs the `onnx` extra.
    """
    from csam_monai.deploy.export import export_bundle

    formats = [name for name, wanted in (("ts", torchscript), ("onnx", onnx)) if str(wanted).lower() == "true"]
    print(*export_bundle(str(bundle), Path(str(output_dir)), formats), sep="\n")
