"""The CSAM block beside its equations written literally in float32."""

import fire
import torch

from csam_monai.networks import CSAM
from csam_monai.runtime import pick_device
from csam_monai.startup import keep_freed_memory
from scripts.benchmarks import literal
from scripts.benchmarks.timing import describe_machine, relative_error, side_by_side

PAPER_LEVELS = [(20, 64 << level, 128 >> level) for level in range(6)]
DEFAULT_LEVELS = [(10, 32 << level, 56 >> level) for level in range(4)]


def compare(slices: int, channels: int, side: int, repeats: int) -> None:
    block = CSAM(channels, slices).eval().to(pick_device())
    plain = torch.randn(slices, channels, side, side, device=pick_device()).requires_grad_()
    last = plain.detach().contiguous(memory_format=torch.channels_last)
    forms = {
        "literal": (plain, lambda x: literal.csam(block, x)),
        "literal with amax": (plain, lambda x: literal.csam(block, x, torch.amax)),
        "float32": (last.requires_grad_(), lambda x: block(x.unsqueeze(0)).squeeze(0)),
        "bfloat16": (last.detach().bfloat16().requires_grad_(), lambda x: block(x.unsqueeze(0)).squeeze(0)),
    }
    with torch.no_grad():
        for name, tolerance in (("float32", 1e-5), ("bfloat16", 1e-2)):
            assert relative_error(forms[name][1](forms[name][0]), literal.csam(block, plain)) < tolerance
        # The block needs three reads and a write: two sums and a copy.
        floor, scratch = {"float32 floor": lambda: (plain.sum(), plain.sum(), scratch.copy_(plain))}, plain.clone()
        forward = side_by_side({name: lambda x=x, f=f: f(x) for name, (x, f) in forms.items()} | floor, repeats)
    directions = {name: torch.randn_like(x) for name, (x, _) in forms.items()}
    steps = {
        name: lambda x=x, f=f, d=directions[name]: torch.autograd.grad(
            f(x), [x, *block.parameters()], d, allow_unused=True
        )
        for name, (x, f) in forms.items()
    }
    for what, times in (("forward", forward), ("with backward", side_by_side(steps, repeats))):
        figures = (f"{name} {1000 * time:.2f} ms ({times['literal'] / time:.1f}x)" for name, time in times.items())
        print(f"{slices}x{channels}x{side}x{side} {what}: {', '.join(figures)}")


def main(repeats: int = 7) -> None:
    describe_machine()
    print("With glibc's defaults, as in a network of your own:")
    compare(*PAPER_LEVELS[0], repeats)
    keep_freed_memory()
    print("With freed memory kept for all forms, as in the bundles:")
    for size in PAPER_LEVELS + DEFAULT_LEVELS:
        compare(*size, repeats)


if __name__ == "__main__":
    fire.Fire(main)
