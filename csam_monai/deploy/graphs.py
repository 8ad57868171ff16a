"""TorchScript and ONNX, each checked against the eager network at a slice count that it was not made with."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor, nn

from csam_monai.errors import CsamError
from csam_monai.networks import SliceSegmenter

Graph = Callable[[Tensor], Tensor]


def _torchscript(network: nn.Module, example: Tensor, path: Path) -> Graph:
    # The 3D networks interpolate to one size, so a trace holds for them; several of MONAI's cannot be scripted.
    scriptable = isinstance(network, SliceSegmenter) or hasattr(network, "encoder")
    module = torch.jit.script(network) if scriptable else torch.jit.trace(network, example, check_trace=False)
    with ZipFile(io.BytesIO(module.save_to_buffer())) as whole, ZipFile(path, "w") as saved:
        for name in (name for name in whole.namelist() if not name.endswith(".debug_pkl")):  # those hold local paths
            saved.writestr(name, whole.read(name))
    return torch.jit.load(path)


def _onnx(network: nn.Module, example: Tensor, path: Path) -> Graph:
    if not all(find_spec(name) for name in ("onnx", "onnxscript", "onnxruntime")):
        raise CsamError("--onnx needs three more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    slices = [{4: torch.export.Dim.DYNAMIC}]
    program = torch.onnx.export(
        network,
        (example,),
        input_names=["image"],
        output_names=["pred"],
        dynamic_shapes=slices,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    parts: list[Any] = [program.model, graph, *graph.all_nodes()]
    for part in parts:
        part.metadata_props.clear()  # stack traces, with local paths
    program.save(path)
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0])


FORMATS = {"ts": _torchscript, "onnx": _onnx}


@torch.no_grad()
def save_graph(network: nn.Module, shape: Sequence[int], path: Path) -> None:
    """`shape` is (C, H, W); the format follows from the ending of `path`."""
    random = torch.Generator().manual_seed(0)
    example, other = (torch.rand(1, *shape, slices, generator=random) for slices in (5, 7))
    graph = FORMATS[path.suffix[1:]](network.eval(), example, path)
    expected = network(other)
    if not (graph(other) - expected).abs().max() <= 2e-3 * max(float(expected.abs().max()), 1):
        raise CsamError(f"{path.name} does not match the network at another slice count. Export without that format.")
