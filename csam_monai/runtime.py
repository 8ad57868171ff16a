"""Where and in what precision the networks run."""

from __future__ import annotations

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from csam_monai.errors import CsamError, choose

PRECISIONS = {"auto": None, "float32": False, "fp32": False, "bfloat16": True, "bf16": True}


def pick_device(device: str | torch.device = "auto") -> torch.device:
    if device == "auto":
        device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        picked = torch.device(device)
        if picked.type == "cuda" and picked.index is None:
            picked = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.empty(0, device=picked)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise CsamError(f"--device {device} cannot be used here ({reason}). Give auto, cpu or cuda:N.") from None
    return picked


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has the instructions. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    forced = choose("--precision", precision, PRECISIONS)
    return has_bfloat16(device) if forced is None else forced


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    keep_freed_memory()
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, precision))


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system: faulting them in again costs a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def join_process_group(device: torch.device) -> None:
    if "RANK" not in os.environ:
        raise CsamError("multi_gpu_train.json needs torchrun: torchrun --nproc_per_node N -m monai.bundle run ...")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather(value: Any) -> list[Any]:
    """Every rank's value, on every rank."""
    if world_size() == 1:
        return [value]
    values = [None] * world_size()
    dist.all_gather_object(values, value)
    return values
