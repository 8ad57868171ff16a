"""A package's public names: those imported on demand, and those that stored configs know by an earlier path."""

from collections.abc import Callable, Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any

PACKAGE = "csam_monai"
# The `_target_` paths of format 1 that have moved, and where each is now. MONAI looks them up by itself.
MOVED = {
    "options.bundle_root": "bundle.runner.bundle_root",
    "options.check_options": "bundle.runner.check_options",
    "task.Task": "tasks.format_1.task",
    "evaluation.Pipeline": "inference.pipeline.Pipeline",
    "evaluation.Predictor": "inference.predictor.Predictor",
    "evaluation.load_network": "inference.loading.load_network",
    "evaluation.zone_maker": "tasks.prostate.missing_zones.zone_maker",
    "evaluation.LesionAnalysis": "tasks.prostate.lesions.LesionAnalysis",
    "evaluation.ClassificationAnalysis": "tasks.appendicitis.analysis.ClassificationAnalysis",
    "losses.AppendicitisLoss": "tasks.appendicitis.loss.AppendicitisLoss",
    "networks.AppendicitisNet": "tasks.appendicitis.network.AppendicitisNet",
    "networks.AppendiXNet": "tasks.appendicitis.baselines.AppendiXNet",
    "networks.DenseNet3D": "tasks.appendicitis.baselines.DenseNet3D",
    "transforms.AbdomenRegiond": "tasks.appendicitis.region.AbdomenRegiond",
    "training.parameter_groups": "tasks.appendicitis.loss.parameter_groups",
    "transforms.RandPlacementd": "tasks.appendicitis.rand_placement.RandPlacementd",
    # `bundle.migration` replaces the entries that name these two.
    "training.Progress": "training.logs.attach_logs",
    "training.ReduceOnPlateau": "training.schedules.ReduceLROnPlateau",
    "transforms.Probabilitiesd": "tasks.appendicitis.probabilities.Probabilitiesd",
}


def _load(path: str) -> Any:
    module, _, name = f"{PACKAGE}.{path}".rpartition(".")
    return getattr(import_module(module), name)


def on_demand(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. It imports each name from its module, or from where it has moved, when first asked."""

    def get(name: str) -> Any:
        path = f"{package}.{name}".removeprefix(f"{PACKAGE}.")
        if name in modules:
            return getattr(import_module(f"{package}.{modules[name]}"), name)
        if path in MOVED:
            return _load(MOVED[path])
        if members := {old.rpartition(".")[2]: new for old, new in MOVED.items() if old.startswith(f"{path}.")}:
            if path in ("options", "task"):  # whole modules that are gone
                return SimpleNamespace(**{member: _load(new) for member, new in members.items()})
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get
