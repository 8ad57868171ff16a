"""The paper-size U-Net beside its literal form, and the appendicitis Swin beside plain timm, both in float32.

Each form runs in a process of its own, so that its peak memory is its own.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import fire
import torch
from torch import Tensor, nn

from csam_monai.networks import AppendicitisNet, SliceSegmenter
from csam_monai.runtime import autocast, pick_device
from csam_monai.startup import keep_freed_memory
from scripts.benchmarks import literal
from scripts.benchmarks.timing import describe_machine, measured, relative_error, side_by_side

Form = tuple[nn.Module, Callable[[], Tensor]]


def unet(tuned: bool) -> Form:
    network, x = SliceSegmenter(1, 3, 20).to(pick_device()), torch.randn(20, 1, 128, 128).to(pick_device())
    if tuned:
        return network, lambda: network(x.permute(1, 2, 3, 0)[None])[0].permute(3, 0, 1, 2)
    network.to(memory_format=torch.contiguous_format)
    return network, lambda: literal.unet(network, x)


def swin(tuned: bool) -> Form:
    network, x = AppendicitisNet().to(pick_device()), torch.rand(64, 1, 224, 224).to(pick_device())
    encoder = network.encoder
    return encoder, (lambda: encoder(x)) if tuned else (lambda: encoder.swin((x - encoder.mean) / encoder.std))


def run_form(name: str, form: str, output: str, repeats: int) -> None:
    torch.manual_seed(0)
    network, forward = {"unet": unet, "swin": swin}[name](form != "plain")
    if name == "unet":  # each paper's optimiser
        optimizer = torch.optim.Adam(network.parameters(), 1e-9, fused=form != "plain")
    else:
        optimizer = torch.optim.SGD(network.parameters(), 1e-9, momentum=0.9)

    def predict() -> Tensor:
        with nullcontext() if form == "plain" else autocast(pick_device(), form):
            return forward().float()

    def step() -> None:
        optimizer.zero_grad()
        predict().square().mean().backward()
        optimizer.step()

    with torch.no_grad():
        network.eval()
        results = {"output": predict()} | side_by_side({"inference": predict}, repeats)
        if form == "plain":  # what the precision alone costs
            with torch.autocast(pick_device().type, torch.bfloat16):
                results["bfloat16 error"] = relative_error(forward(), results["output"])
    network.train()
    torch.save(results | side_by_side({"step": step}, repeats), output)


def main(name: str, repeats: int = 3, forms: tuple[str, ...] = ("plain", "float32", "bfloat16")) -> None:
    """NAME is unet (20 slices of 128x128) or swin (64 of 224x224)."""
    describe_machine()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for form in forms:
            call = f"from {__spec__.name} import run_form; run_form({name!r}, {form!r}, {f'{folder}/r'!r}, {repeats})"
            memory = measured([sys.executable, "-c", call])[1]
            own = results[form] = torch.load(Path(folder, "r")) | {"memory": memory}
            plain = results["plain"]
            times = (f"{key} {own[key]:.2f} s ({plain[key] / own[key]:.1f}x)" for key in ("inference", "step"))
            error = relative_error(own["output"], plain["output"])
            print(f"{form}: {', '.join(times)}, {memory:.2f} GB ({memory / plain['memory']:.0%}), error {error:.1e}")
            assert error < (1.5 * plain["bfloat16 error"] if form == "bfloat16" else 1e-3)


if __name__ == "__main__":
    keep_freed_memory()  # as the commands do
    fire.Fire(main)
