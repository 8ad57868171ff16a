"""Runs the networks, the loss and the optimiser on the emulated GPU, and prints what the tests assert on."""

import copy
import json

import torch
from torch import nn

from csam_monai.losses import SupervisedDiceCE
from csam_monai.networks import CSAM, SliceSegmenter
from csam_monai.networks.attention import ATTENTIONS
from csam_monai.tasks.appendicitis.swin import SliceSwin
from csam_monai.training.muon import Muon
from tests.gpu.emulator import counting, install

HEART_UNET = {"norm": "volume", "upsampling": "transposed", "heads": 3}


def relative_error(found, expected):
    found, expected = (torch.cat([x.detach().cpu().double().flatten() for x in side]) for side in (found, expected))
    return float((found - expected).norm() / expected.norm())


def unet(features):
    return SliceSegmenter(1, 4, 10, features=features, patch=2, backbone_options=HEART_UNET)


def sample(size, slices):
    image = torch.randn(1, 1, size, size, slices)
    return image.cuda(), (2 * image).clamp(0, 3).round().cuda()


def train_step(network, optimizer, scaler, dtype, image, label):
    optimizer.zero_grad()
    with torch.autocast("cuda", dtype):
        heads = network.training_outputs(image)
    loss = SupervisedDiceCE()(heads, label)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    return loss.detach()


def known_counts():
    x = torch.ones(3).cuda()
    with counting() as counts:
        float((2 * x[1:]).sum()), x.cpu(), torch.ones(3).cuda()
        torch._foreach_add_([x, x], 1)
    return {"launches": counts.launches, "waits": counts.waits.total()}


def heart_step():
    """The heart's network on a small window. Nine slices make the slice gates interpolate, as most scans do."""
    network, pair = unet((32, 64, 128, 256)).cuda(), sample(32, 9)
    parts = network, Muon(network.parameters(), lr=3e-3), torch.amp.GradScaler(enabled=False), torch.bfloat16
    train_step(*parts, *pair)  # the first step also makes the optimiser's state
    with counting() as counts:
        train_step(*parts, *pair)
    return {"launches": counts.launches.total(), "waits": counts.waits}


def float16_training():
    """The first scale is so large that the gradients overflow."""
    network, pair = unet((16, 16)).cuda(), sample(16, 4)
    scaler = torch.amp.GradScaler(init_scale=2.0**40, backoff_factor=2.0**-30)
    parts = network, Muon(network.parameters(), lr=0.02), scaler, torch.float16
    return {"losses": [float(train_step(*parts, *pair)) for _ in range(5)], "scale": scaler.get_scale()}


def shared_pass(backbone, attention, norm, mode):
    """Three unlike volumes together on the GPU, against one at a time on the CPU."""
    training = mode == "training"
    options = {"csam": {"uncertainty": False}, "satr": {"grid": 2, "width": 12}}.get(attention)
    on_cpu = SliceSegmenter(
        2, 3, 4, backbone, attention, (4, 6), patch=2, backbone_options={"norm": norm}, attention_options=options
    )
    on_gpu = copy.deepcopy(on_cpu.double().train(training)).cuda()
    x = torch.randn(3, 2, 8, 12, 3, dtype=torch.double) * torch.tensor([1, 5, 0.2]).view(3, 1, 1, 1, 1)
    passes, results = [], []
    on_gpu.encoder.register_forward_hook(lambda *_: passes.append(1))
    for network, volumes in ((on_gpu, x.cuda()), (on_cpu, x)):
        logits = network.training_outputs(volumes)[0] if training else network(volumes)
        results.append([logits, *torch.autograd.grad(logits.sin().sum(), list(network.parameters()))])
    return {"error": relative_error(*results), "passes": len(passes)}


def inference_counts():
    network, counted = unet((4, 8, 8, 8)).cuda().eval(), {}
    for volumes in (1, 32):
        x = torch.randn(volumes, 1, 32, 32, 2).cuda()
        with counting() as counts, torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
            network(x)
        counted[volumes] = {"launches": counts.launches.total(), "waits": counts.waits}
    return counted


def muon_error():
    """Wide, tall and square kernels in both padded batches and outside them, against the CPU's one by one."""
    shapes = [(16, 8, 3, 3), (48, 20, 3, 3), (64, 16), (72, 80), (96, 12, 3, 3), (260, 264), (5,)]
    on_cpu = [torch.zeros(shape) for shape in shapes]
    on_gpu = [parameter.cuda() for parameter in on_cpu]
    optimizers = [Muon(parameters, lr=0.01, weight_decay=0.1) for parameters in (on_cpu, on_gpu)]
    for _ in range(2):
        for index, (here, there) in enumerate(zip(on_cpu, on_gpu, strict=True)):
            here.grad = torch.randn_like(here) * 10.0**-index
            there.grad = here.grad.clone().cuda()
        for optimizer in optimizers:
            optimizer.step()
    return max(relative_error([there], [here]) for here, there in zip(on_cpu, on_gpu, strict=True))


def csam_float16_error():
    block, x = CSAM(64, 4).eval(), 2e4 * torch.rand(2, 4, 64, 8, 8)
    expected = block(x).detach()
    with torch.autocast("cuda", torch.float16):
        return relative_error([block.cuda()(x.half().cuda())], [expected])


def swin_passes():
    """How often the first layer runs in a training step, with much memory free and with none."""
    options = {"img_size": 28, "embed_dim": 8, "depths": (1,), "num_heads": (1,)}
    swin, runs, counted = SliceSwin(options, [0.5] * 3, [0.2] * 3, 4).cuda(), [], []
    swin.swin.patch_embed.register_forward_hook(lambda *_: runs.append(1))
    for free in (1 << 30, 1 << 10):
        torch.cuda.mem_get_info = lambda device, free=free: (free, 1 << 30)
        runs.clear()
        swin(torch.rand(2, 1, 28, 28).cuda()).sum().backward()
        counted.append(len(runs))
    return counted


if __name__ == "__main__":
    install()
    torch.manual_seed(0)
    variants = [("unet", attention, "volume", "training") for attention in ATTENTIONS]
    variants += [("unet", "csam", "volume", "inference"), ("unetpp", "csam", "instance", "inference")]
    variants += [("msunet", "csam", "batch", "inference"), ("msunet", "csam", "batch", "training")]
    probes = (known_counts, heart_step, float16_training, inference_counts, muon_error, csam_float16_error, swin_passes)
    found = {probe.__name__: probe() for probe in probes}
    found["shared_pass"] = {" ".join(map(str, variant)): shared_pass(*variant) for variant in variants}
    print(json.dumps(found))
