"""A `cuda:0` whose tensors hold CPU data. It has CUDA's autocast and device rules, and counts launches and waits.

`install()` changes torch for good, so call it first thing in a fresh process: `on_emulated_gpu` makes one.

A launch is one operator that reaches the device, other than a view or an allocation. A foreach operator counts once.
A wait is a value read by the host, or a blocking copy either way. Nothing is shown about NCCL, cuDNN or time.
"""

import ctypes
import json
import os
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.optim import optimizer
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from csam_monai.startup import tune_our_process

aten = torch.ops.aten
ROOT = Path(__file__).parents[2]
MATRIX_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default)
GPU = torch.device("cuda", 0)
# To C++ the tensors are "xla": CUDA's autocast accepts those, and autograd asks no driver about them.
DISGUISE = torch.device("xla", 0)
AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)
XLA_TYPE, META_TYPE, DEVICE_TYPES = 9, 14, 21  # in c10's DeviceType

TAKE_BOTH_DEVICES = {aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type}
TAKE_HOST_INDICES = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}
READ_VALUES = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.equal,
    aten.masked_select,
    aten._unique2,
    aten.is_nonzero,
    aten.item,
}
LAUNCH_NOTHING = {aten._unsafe_view, aten.detach, aten._has_compatible_shallow_copy_type}
OWNER = os.getpid()


@dataclass
class Counts:
    launches: Counter = field(default_factory=Counter)  # by operator
    waits: Counter = field(default_factory=Counter)  # by line of source


_open_counts = []


@contextmanager
def counting():
    """What the GPU is asked to do inside the block. Blocks may nest."""
    _open_counts.append(Counts())
    try:
        yield _open_counts[-1]
    finally:
        _open_counts.pop()


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: GPU)
    is_cuda = property(lambda self: True)

    @staticmethod
    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=DISGUISE,
            _extra_dispatch_keys=AUTOCAST,
        )
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def __tensor_flatten__(self):
        return ["on_host"], None

    @staticmethod
    def __tensor_unflatten__(inner, meta, size, stride):
        return GpuTensor(inner["on_host"])

    def __repr__(self):
        return f"GpuTensor({self.on_host})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


def _on_gpu(value):
    return isinstance(value, GpuTensor)


def _caller():
    frames = [frame for frame in traceback.extract_stack() if frame.filename != __file__]
    ours = [frame for frame in frames if "/csam_monai/" in frame.filename and "site-packages" not in frame.filename]
    frame = (ours or frames)[-1]
    return f"{Path(frame.filename).name}:{frame.lineno}"


def _check_devices(func, args, kwargs, tensors):
    if os.getpid() != OWNER:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    operator = func.overloadpacket
    if operator in TAKE_BOTH_DEVICES or (operator in TAKE_HOST_INDICES and _on_gpu(args[0])):
        return
    if any(map(_on_gpu, tensors)) and any(not _on_gpu(x) and x.dim() and x.numel() for x in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device: {func}")


def _count(func, args, kwargs, from_gpu, to_gpu):
    operator = func.overloadpacket
    moves = operator is aten._to_copy and from_gpu != to_gpu and not kwargs.get("non_blocking")
    copies_across = operator is aten.copy_ and _on_gpu(args[0]) != _on_gpu(args[1])
    # torch cannot tell that a disguised tensor is already on the device that `.to` names.
    stays = operator is aten._to_copy and from_gpu and to_gpu and kwargs.get("device") is not None
    stays = stays and kwargs.get("dtype") in (None, args[0].dtype)
    for counts in _open_counts:
        if operator in READ_VALUES or moves or copies_across:
            counts.waits[f"{_caller()} {operator.__name__}"] += 1
        elif not (stays or func.is_view or "empty" in operator.__name__ or operator in LAUNCH_NOTHING):
            counts.launches[operator.__name__] += 1


def _compute(func, args, kwargs):
    args, kwargs = tree_map_only(GpuTensor, lambda x: x.on_host, (args, dict(kwargs)))
    if kwargs.get("device") is not None:
        kwargs["device"] = torch.device("cpu")
    if func.overloadpacket is aten._to_copy:
        kwargs["non_blocking"] = False
    dtypes = {x.dtype for x in args if isinstance(x, torch.Tensor)}
    is_convolution = func.overloadpacket in (aten.convolution, aten.convolution_backward)
    is_product = func in MATRIX_PRODUCTS and len(dtypes) == 1  # mixed types must still fail
    if (is_convolution or is_product) and args[0].dtype in (torch.bfloat16, torch.float16):
        # The CPU's own are slow without 16-bit instructions, and convolve shallow volumes wrongly in bfloat16.
        result = func(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
        return tree_map_only(torch.Tensor, lambda x: x.to(args[0].dtype), result)
    return func(*args, **kwargs)


def _dispatch(func, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    from_gpu, device = any(map(_on_gpu, tensors)), kwargs.get("device")
    to_gpu = from_gpu if device is None else torch.device(device).type in (GPU.type, DISGUISE.type)
    if not from_gpu and not to_gpu:
        return func(*args, **kwargs)
    _check_devices(func, args, kwargs, tensors)
    _count(func, args, kwargs, from_gpu, to_gpu)
    given = {id(x.on_host if _on_gpu(x) else x): x for x in tensors}

    def wrap(x):
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) in given and func._schema.is_mutable:
            return given[id(x)]
        return GpuTensor(x) if to_gpu else x

    result = tree_map(wrap, _compute(func, args, kwargs))
    if from_gpu and (func.is_view or torch.Tag.inplace_view in func.tags):
        return return_and_correct_aliasing(func, args, kwargs, result)
    return result


class _Mode(TorchDispatchMode):
    """Also catches the operators that have no tensor on the GPU among their arguments, but make one."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


def _borrow_the_meta_devices_guard():
    """C++ wants a guard for every device that it meets. The meta device's does nothing."""
    c10 = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * DEVICE_TYPES).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    guards[XLA_TYPE] = guards[META_TYPE]
    torch._C._ensureCUDADeviceGuardSet()


def install(capability=(9, 0), free_bytes=80 << 30):
    """A capability below (8, 0) is a GPU without bfloat16."""
    tune_our_process()
    _borrow_the_meta_devices_guard()
    torch._C._set_only_lift_cpu_tensors(True)
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "set_device": None,
        "synchronize": None,
        "get_device_capability": capability,
        "is_bf16_supported": capability >= (8, 0),
        "is_current_stream_capturing": False,
        "mem_get_info": (free_bytes, free_bytes),
        "memory_reserved": 0,
        "memory_allocated": 0,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    torch.cuda.get_rng_state = lambda *args: torch.get_rng_state()
    torch.cuda.set_rng_state = lambda state, *args: torch.set_rng_state(state)
    torch.accelerator.is_available = lambda: False
    torch.backends.cudnn.enabled = False
    torch.autograd.set_multithreading_enabled(False)
    optimizer._foreach_supported_types.append(GpuTensor)
    _foreach_utils._foreach_supported_types.append(GpuTensor)
    _foreach_utils._get_foreach_kernels_supported_devices = lambda: [GPU.type, DISGUISE.type]
    _Mode().__enter__()


def on_emulated_gpu(module, *arguments):
    """Runs `python -m module`, which calls `install()` itself, and returns the JSON on its last line of output."""
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
