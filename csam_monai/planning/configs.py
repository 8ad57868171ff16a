"""A plan as config entries. The templates hold all that does not depend on the data."""

from __future__ import annotations

from pathlib import Path

from csam_monai.bundle.entries import Entries
from csam_monai.files import read_json
from csam_monai.planning.plan import Plan

TEMPLATES = Path(__file__).parent / "templates"
LONG = 3
PAPER_MULTIPLE = 32  # six levels
# The share of windows placed at random, which teach the network what is not a structure.
ANYWHERE_FOR_ORGANS, ANYWHERE_FOR_FINDINGS = 0.15, 0.33
SHOWING_A_STRUCTURE = 0.67  # the share of steps


def _augmentation(plan: Plan, template: list[Entries]) -> list[Entries]:
    slices, window, flip, scanner, *for_calibrated = template
    if plan.slices.could_miss:
        slices |= {"on_structure": SHOWING_A_STRUCTURE}
    window |= {"rotate": plan.pose.rotate, "scale": plan.effort.zoom, "warp": plan.effort.warp}
    if not plan.bodies.keep_largest:
        window |= {"anywhere": ANYWHERE_FOR_FINDINGS}
    elif not plan.window.whole_view:
        window |= {"anywhere": ANYWHERE_FOR_ORGANS}
    if plan.window.whole_view:
        window |= {"shift": 0.05}
    elif not plan.window.holds_all:
        window |= {"_target_": "csam_monai.transforms.rand_region_window.RandRegionWindowd"}
    steps = [slices, window, *(flip | {"spatial_axis": axis} for axis in plan.pose.flips)]
    if len(plan.scales) < plan.task.in_channels:
        steps.append(scanner | {"strength": plan.effort.strength})
    return steps + (for_calibrated if plan.scales else [])


def training_config(plan: Plan) -> Entries:
    task, through = plan.task, [plan.slices.slice_mm] if plan.slices.slice_mm else []
    entries: Entries = read_json(TEMPLATES / "train.json") | {
        "steps": plan.effort.steps,
        "inputs": task.inputs,
        "labels": task.labels,
        "label_values": task.label_values,
        "scales": plan.scales or None,
        "spacing": [plan.window.pixel_mm] * 2 + through,
        "window": plan.window.shape,
        "num_slices": plan.slices.usual,
        "slices_per_step": plan.slices.per_step,
        "features": plan.window.features,
        "mirror": bool(plan.pose.flips),
        "keep_largest": plan.bodies.keep_largest,
    }
    entries["task"]["name"] = task.name
    if plan.slices.neighbours:
        entries["network_options"]["unet"]["slice_shift"] = True
    entries["augmentation"]["transforms"] = _augmentation(plan, entries["augmentation"]["transforms"])
    entries["inferer"] |= {"mirrors": plan.pose.mirrors, "single_organ": plan.bodies.one_body}
    return entries


def overlays(plan: Plan) -> dict[str, Entries]:
    window = [max(-(-side // PAPER_MULTIPLE), 2) * PAPER_MULTIPLE for side in plan.window.shape]
    return {
        "long.json": {"steps": LONG * plan.effort.steps},
        "paper.json": read_json(TEMPLATES / "paper.json") | {"window": window},
    }
