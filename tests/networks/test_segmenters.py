import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from monai.data import MetaTensor, list_data_collate

from csam_monai.deploy.graphs import save_graph
from csam_monai.errors import CsamError
from csam_monai.networks import CSAM, SliceSegmenter, VolumeSegmenter
from csam_monai.networks.attention import ATTENTIONS, CAT, SA
from csam_monai.networks.attention.cat import CrossSliceBlock
from csam_monai.networks.backbones import BACKBONES
from csam_monai.networks.backbones.norm import NORMS
from csam_monai.networks.patches import unfold
from csam_monai.networks.shallow_volumes import pad_shallow_volumes
from csam_monai.networks.shared_pass import shared_by
from csam_monai.networks.volumetric import RIVALS_3D
from scripts.benchmarks import literal

VARIANTS = [(backbone, attention) for backbone in BACKBONES for attention in ATTENTIONS] + [
    (name, None) for name in RIVALS_3D
]
OPTIONS = {
    "satr": {"grid": 4, "width": 24},
    "unetr": {"hidden_size": 24, "mlp_dim": 24, "feature_size": 4},
    "vtunet": {"width": 16},
}


def make(backbone, attention, patch=1):
    if attention is None:
        return VolumeSegmenter(
            3, 4, 6, backbone, (4, 8, 16), window=(32, 32), patch=patch, backbone_options=OPTIONS.get(backbone)
        )
    return SliceSegmenter(
        3, 4, 6, backbone, attention, (4, 8, 16), patch=patch, attention_options=OPTIONS.get(attention)
    )


@pytest.mark.parametrize(
    ("backbone", "attention", "patch"), [(*pair, 1) for pair in VARIANTS] + [("unet", "csam", 2), ("unet3d", None, 2)]
)
def test_contract(backbone, attention, patch, tmp_path):
    torch.manual_seed(0)
    network, x = make(backbone, attention, patch), torch.randn(2, 3, 32, 32, 6)
    sum(head.square().mean() for head in network.training_outputs(x[:1])).backward()
    trainable = {name: parameter.grad for name, parameter in network.named_parameters() if parameter.requires_grad}
    assert [name for name, grad in trainable.items() if grad is None or not grad.isfinite().all()] == []
    assert attention is None or all(grad.any() for grad in trainable.values())

    with torch.no_grad():
        output = network.eval()(x)
        assert output.shape == (2, 4, 32, 32, 6)
        assert network(x[:1, ..., :1]).shape == (1, 4, 32, 32, 1)
        torch.save(network.state_dict(), tmp_path / "model.pt")
        loaded = make(backbone, attention, patch).eval()
        loaded.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))
        torch.testing.assert_close(loaded(x[1:]), output[1:])
    save_graph(network, (3, 32, 32), tmp_path / "model.ts")
    with torch.no_grad():
        torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(x[:1]), output[:1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_only_attention_lets_slices_see_each_other(attention):
    network, x = make("unet", attention).eval(), torch.randn(1, 3, 32, 32, 6)
    changed = x.clone()
    changed[..., 0] = 5 * torch.randn(1, 3, 32, 32).relu()
    assert torch.equal(network(x)[..., 1], network(changed)[..., 1]) == (attention == "none")


@pytest.mark.parametrize(
    ("backbone", "millions", "added"), [("unet", 138.3, 0.74), ("unetpp", 36.6, 0.21), ("msunet", 47.1, None)]
)
def test_parameter_counts_are_the_papers(backbone, millions, added):
    with torch.device("meta"):
        plain, with_csam = (
            sum(p.numel() for p in SliceSegmenter(1, 3, 20, backbone, a).parameters()) / 1e6 for a in ("none", "csam")
        )
    assert round(plain, 1) == millions
    assert added is None or round(with_csam - plain, 2) == added


def test_the_tuned_unet_is_the_literal_one():
    torch.manual_seed(0)
    network, x = (
        SliceSegmenter(2, 3, 4, features=(16, 32, 48)).double(),
        torch.randn(1, 2, 32, 48, 4, dtype=torch.double),
    )
    reference = copy.deepcopy(network).to(memory_format=torch.contiguous_format)
    results = []
    for module, run in (
        (network, lambda: network(x)[0]),
        (reference, lambda: literal.unet(reference, x[0].permute(3, 0, 1, 2)).permute(1, 2, 3, 0)),
    ):
        torch.manual_seed(1)
        output = run()
        results.append((output, *torch.autograd.grad(output.sin().sum(), list(module.parameters()))))
    torch.testing.assert_close(*results)


def test_sa_is_its_equation():
    block, x = SA(3, 4), torch.randn(1, 4, 3, 5, 5)
    g = block.project(x[0])
    expected = [g[i] * (1 + sum(torch.sigmoid(g[j]) for j in (i - 1, i + 1) if 0 <= j < 4)) for i in range(4)]
    torch.testing.assert_close(block(x)[0], torch.stack(expected))


def test_cat_is_its_equation():
    module, x = CAT(4, 5, blocks=1), torch.randn(1, 5, 4, 8, 8)
    block, functional = module.blocks[0], torch.nn.functional
    f = x[0] + module.positions.T[:, :, None, None]
    pooled, heads = functional.avg_pool2d(f, 4), []
    for q, k, v in zip(
        *(conv(y).split(4, 1) for conv, y in ((block.query, pooled), (block.key, pooled), (block.value, f))),
        strict=True,
    ):
        heads.append((torch.softmax(q.flatten(1) @ k.flatten(1).T / 16**0.5, 1) @ v.flatten(1)).view(f.shape))
    y = functional.layer_norm(f + functional.gelu(block.merge(torch.cat(heads, 1))), f.shape)
    torch.testing.assert_close(module(x)[0], functional.layer_norm(y + functional.gelu(block.feed_forward(y)), f.shape))


@pytest.mark.parametrize(
    "build",
    [
        lambda: CSAM(64, 4),
        lambda: CAT(64, 4, blocks=1).blocks[0],
        lambda: NORMS["instance"](64),
        lambda: NORMS["volume"](64),
    ],
)
def test_large_features_do_not_overflow_float16(build):
    torch.manual_seed(0)
    layer, x = build().eval(), (3e3 * torch.rand(4, 64, 12, 12)).half()
    run = {CSAM: lambda x: layer(x[None]), CrossSliceBlock: lambda x: layer._normalise(x, 0)}.get(type(layer), layer)
    expected = run(x.float())
    assert (run(x) - expected).norm() < 0.01 * expected.norm()


def folded_unet():
    return SliceSegmenter(1, 2, 3, features=(4, 6), patch=2, backbone_options={"norm": "volume"}).eval()


def test_unfolding_is_pixel_shuffle():
    x = torch.randn(2, 18, 4, 5)
    for slices in (x, x.to(memory_format=torch.channels_last)):
        assert torch.equal(unfold(slices, 3), torch.nn.functional.pixel_shuffle(x, 3))


@pytest.mark.parametrize("volumes", [1, 2])
@pytest.mark.parametrize("build", [folded_unet, lambda: SliceSegmenter(1, 2, 3, features=(8, 8)).eval()])
def test_a_collated_batch_of_meta_tensors_passes_every_way(volumes, build):
    network, x = build(), torch.randn(volumes, 1, 32, 32, 3)
    batch, expected = list_data_collate([MetaTensor(volume) for volume in x]), network(x)
    for found in (network(batch), network.training_outputs(batch)[0], network._in_one_pass(batch, True)[0]):
        assert isinstance(found, MetaTensor)
        found.sum().backward()
        torch.testing.assert_close(found.as_tensor(), expected, atol=1e-4, rtol=1e-4)


def test_a_shared_pass_in_one_thread_leaves_others_alone():
    network, x = folded_unet(), torch.randn(1, 1, 8, 8, 4)
    expected = network(x)
    with shared_by(2), ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(network, x).result(), expected)
        assert not torch.allclose(network(x), expected)


def test_the_network_compiles_as_one_graph():
    network, x = folded_unet(), torch.randn(1, 1, 8, 8, 3)
    torch.testing.assert_close(torch.compile(network, backend="eager", fullgraph=True)(x), network(x))


def test_errors_give_the_rule_and_the_remedy():
    with pytest.raises(ValueError, match=r"multiples of 4.*32x36"):
        make("unet", "csam")(torch.zeros(1, 3, 30, 33, 2))
    with pytest.raises(CsamError, match="Did you mean 'csam'"):
        make("unet", "casm")


def test_strict_weights_cannot_be_switched_off_by_the_caller():
    with pytest.raises(RuntimeError, match="Missing key"):
        SliceSegmenter(1, 2, features=(4, 8), strict_weights=True).load_state_dict({}, strict=False)


@pytest.mark.parametrize(("kernel", "slices"), [(3, 2), (5, 3), (7, 4)])
def test_bfloat16_gradients_are_right_on_shallow_volumes(kernel, slices):
    conv, x = torch.nn.Conv3d(32, 32, kernel, padding=kernel // 2), torch.randn(1, 32, slices, 12, 12)
    (expected,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
    pad_shallow_volumes(conv)
    with torch.autocast("cpu", torch.bfloat16):
        output = conv(x.contiguous(memory_format=torch.channels_last_3d))
    (found,) = torch.autograd.grad(output.float().square().sum(), conv.weight)
    assert (found - expected).norm() < 0.02 * expected.norm()
