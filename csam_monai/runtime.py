"""Where and in what precision the networks run."""

from __future__ import annotations

import logging
import os
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from csam_monai.errors import CsamError, choose

log = logging.getLogger(__name__)
PRECISIONS = {
    "auto": None,
    **dict.fromkeys(("float32", "fp32"), torch.float32),
    **dict.fromkeys(("bfloat16", "bf16"), torch.bfloat16),
    **dict.fromkeys(("float16", "fp16"), torch.float16),
}
# Ranks wait while others prepare or score cases, which can take far longer than NCCL's own ten minutes.
LONGEST_WAIT = timedelta(hours=12)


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


def device_of_this_rank(device: str | torch.device) -> str | torch.device:
    """Processes on one machine cannot share a GPU, yet MONAI Label names the same one for all of them."""
    if str(device).startswith("cuda:") and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        own = f"cuda:{os.environ['LOCAL_RANK']}"
        if own != str(device):
            log.warning("This process takes %s, not %s. Choose the GPUs with CUDA_VISIBLE_DEVICES.", own, device)
        return own
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has the instructions. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def dtype_of(device: torch.device, precision: str) -> torch.dtype:
    if (forced := choose("--precision", precision, PRECISIONS)) is not None:
        return forced
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    dtype = dtype_of(device, precision)
    return torch.autocast(device.type, None if dtype == torch.float32 else dtype, enabled=dtype != torch.float32)


def usable_cores() -> int:
    """This process's share of the cores that it may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def join_process_group(device: torch.device) -> None:
    if "RANK" not in os.environ:
        raise CsamError("multi_gpu_train.json needs torchrun: torchrun --nproc_per_node N -m monai.bundle run ...")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather[T](value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first_rank[T](value: T) -> T:
    values = [value]
    if world_size() > 1:
        dist.broadcast_object_list(values)
    return values[0]
