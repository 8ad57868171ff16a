import shlex
from typing import Any


def new(folder: str, data: str, *, labels: Any = None, inputs: Any = None) -> None:
    """Plan a bundle for your own task from the labelled cases in DATA, and write it into FOLDER, whose name it takes.

    Args:
        labels: names in the order of the masks' values, as in kidney,cyst; or '{"kidney": [1, 2], "ignore": 9}'.
        inputs: columns or channels and their kinds (mr, t2, hbv, cine, adc, ct, calibrated), as in '{"image": "ct"}'.
    """
    from csam_monai.files import required_path
    from csam_monai.planning.plan import make_plan
    from csam_monai.planning.writing import check_folder, write_bundle

    bundle = required_path("folder", folder)
    check_folder(bundle)
    plan = make_plan(bundle.name, data, labels=labels, inputs=inputs)
    write_bundle(bundle, plan)
    print(*plan.choices, sep="\n")
    print(f"\nWrote {folder}. Train it with\n  {shlex.join(['csam', 'train', folder, data, 'RUN'])}")
