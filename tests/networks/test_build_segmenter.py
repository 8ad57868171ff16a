import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from csam_monai.errors import CsamError
from csam_monai.networks import build_segmenter
from csam_monai.networks.backbones import BACKBONES


def build(backbone, features=None, options=None):
    with torch.device("meta"):
        return build_segmenter(
            task=SimpleNamespace(in_channels=1, out_channels=3),
            backbone=backbone,
            attention="csam",
            features=features,
            num_slices=20,
            window=(128, 128),
            options={} if options is None else options,
        )


def millions(network):
    return sum(parameter.numel() for parameter in network.parameters()) / 1e6


@pytest.mark.parametrize(("backbone", "expected"), [("unet", 139.0), ("unetpp", 36.8), ("msunet", 47.2)])
def test_without_features_a_backbone_has_the_papers_size(backbone, expected):
    assert millions(build(backbone)) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_without_features_a_3d_twin_has_the_same_channels(backbone):
    assert millions(build(f"{backbone}3d")) == millions(build(f"{backbone}3d", BACKBONES[backbone][1]))


@pytest.mark.parametrize("backbone", ["resunet3d", "seresnet3d", "attentionunet3d"])
def test_without_features_other_3d_networks_have_five_levels(backbone):
    assert millions(build(backbone)) == millions(build(backbone, (32, 64, 128, 256, 512)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unte": {"norm": "volume"}}, "Did you mean 'unet'"),
        ({"norm": "volume"}, "by backbone or attention"),
        ([], "by backbone or attention"),
        ({"unet": {"nrom": "volume"}}, "nrom"),
    ],
)
def test_options_that_would_be_ignored_are_refused_in_one_line(options, message):
    with pytest.raises(CsamError, match=message) as refusal:
        build("unet", (4, 8), options)
    assert "\n" not in str(refusal.value)


LIBRARY_USE = """
import ctypes, gc, os, sys, torch

def settings():
    torch_settings = torch.get_num_threads(), torch.get_float32_matmul_precision(), torch.backends.cudnn.benchmark
    return gc.get_threshold(), dict(os.environ), sys.excepthook, torch_settings

before, symbols = settings(), []
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and symbols.append(details[1]))
from csam_monai.networks import SliceSegmenter
SliceSegmenter(1, 2, features=(4, 8))(torch.randn(1, 1, 8, 8, 2)).sum().backward()
assert settings() == before and "mallopt" not in symbols
assert not {"monai", "timm", "csam_monai.data"} & set(sys.modules)
"""


def test_as_a_library_the_networks_leave_the_process_alone():
    done = subprocess.run([sys.executable, "-c", LIBRARY_USE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
