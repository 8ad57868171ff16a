import re

import pytest
import torch
from timm.models.swin_transformer import SwinTransformer

from csam_monai.deploy.graphs import save_graph
from csam_monai.errors import CsamError
from csam_monai.losses import AppendicitisLoss
from csam_monai.networks import AppendicitisNet, AppendiXNet, DenseNet3D

SWIN = {"img_size": 56, "embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2), "drop_path_rate": 0}


@pytest.fixture
def network():
    torch.manual_seed(0)
    return AppendicitisNet(swin=SWIN, chunk_size=2).double()


def scans(*shape):
    return torch.rand(shape[0], 1, 56, 56, shape[1], dtype=torch.double)


@pytest.mark.parametrize("size", [56, 112, 64])
def test_the_chunked_swin_is_timms_in_values_and_gradients(size):
    encoder = AppendicitisNet(swin=SWIN | {"img_size": size}, chunk_size=2).double().encoder
    x = torch.rand(5, 1, size, size, dtype=torch.double)
    ours, theirs = encoder(x), encoder.swin((x - encoder.mean) / encoder.std)
    gradients = [torch.autograd.grad(y.sin().sum(), list(encoder.parameters())) for y in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]))
    with torch.no_grad():
        torch.testing.assert_close(encoder(x), theirs)


def test_both_attention_levels_are_their_equations(network):
    torch.nn.init.normal_(network.type_attention.weight, std=0.1)
    x = scans(2, 5)
    for features, logits in zip(network.features(x), network(x), strict=True):
        a = sum(torch.sigmoid(network.slice_attention(f)) * f for f in features)
        typed = sum(torch.sigmoid(network.type_attention(t)) * t for t in (torch.cat([a, f]) for f in features))
        torch.testing.assert_close(
            logits, torch.cat([network.appendicitis_classifier(a[None]), network.type_classifier(typed[None])], 1)[0]
        )


def test_each_loss_is_its_equation(network):
    outputs = network.training_outputs(scans(3, 4), scans(1, 4))
    answers, labels = torch.tensor([[1, 1], [0, 0], [1, float("nan")]], dtype=torch.double), torch.tensor([0, 1, 1, 0])
    p, centres = outputs["logits"].sigmoid(), network.centres
    d = [[(f - centres[1]).norm() for f in scan] for scan in outputs["features"]]
    expected = {
        "appendicitis": -(p[0, 0].log() + (1 - p[1, 0]).log() + p[2, 0].log()) / 3,
        "complicated": -(p[0, 1].log() + (1 - p[1, 1]).log()) / 2,
        "slices": -sum(logits.softmax(0)[y].log() for logits, y in zip(outputs["slice_logits"], labels, strict=True))
        / 4,
        "centre": sum((f - centres[y]).norm() ** 2 for f, y in zip(outputs["slice_features"], labels, strict=True)) / 4,
        "coherence": sum(
            (outputs["attention"][b, i] - (1 - d[b][i] / (max(d[b]) + 1e-6))) ** 2 for b in range(3) for i in range(4)
        )
        / 3,
    }
    terms = AppendicitisLoss.terms(outputs, answers, labels)
    torch.testing.assert_close(terms, expected)
    assert torch.autograd.grad(terms["coherence"], centres, allow_unused=True, retain_graph=True) == (None,)

    weights = dict(zip(expected, (2, 3, 5, 7, 11), strict=True))
    total = AppendicitisLoss(**weights)(outputs, answers, labels)
    torch.testing.assert_close(total, sum(weights[name] * expected[name] for name in weights))
    total.backward()
    assert [name for name, parameter in network.named_parameters() if not parameter.grad.any()] == []


def test_scans_stay_apart_and_the_network_exports(network, tmp_path):
    network, x = network.float().eval(), scans(2, 3).float()
    torch.testing.assert_close(network(x)[1:], network(x[1:]))
    save_graph(network, (1, 56, 56), tmp_path / "model.ts")
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(x), network(x))


def test_the_default_is_swin_tiny():
    with torch.no_grad():
        network = AppendicitisNet(pretrained=False).eval()
        assert network.encoder.num_features == 768
        assert network(torch.rand(1, 1, 224, 224, 2)).shape == (1, 2)


@pytest.mark.parametrize("wrapper", [None, "model", "state_dict"])
def test_a_file_in_microsofts_layout_loads(wrapper, tmp_path):
    source = SwinTransformer(num_classes=165, **SWIN).state_dict()
    stored = {
        re.sub(r"layers\.(\d)\.downsample", lambda m: f"layers.{int(m[1]) - 1}.downsample", k).replace(
            "head.fc", "head"
        ): v
        for k, v in source.items()
    }
    torch.save({wrapper: stored} if wrapper else stored, tmp_path / "swin.pth")
    loaded = AppendicitisNet(tmp_path / "swin.pth", swin=SWIN).encoder.swin.state_dict()
    assert all(torch.equal(value, source[key]) for key, value in loaded.items())


@pytest.mark.parametrize("other", [lambda: SwinTransformer(**SWIN | {"embed_dim": 16}), lambda: torch.nn.Linear(2, 2)])
def test_a_file_that_does_not_fit_is_refused(other, tmp_path):
    torch.save(other().state_dict(), tmp_path / "other.pth")
    with pytest.raises(CsamError, match=r"other\.pth.*do not fit"):
        AppendicitisNet(tmp_path / "other.pth", swin=SWIN)


@pytest.mark.parametrize("baseline", [DenseNet3D, AppendiXNet])
def test_baselines_answer_both_questions_for_any_slice_count(baseline):
    with torch.no_grad():
        assert baseline(num_slices=32).eval()(torch.rand(1, 1, 64, 64, 9)).shape == (1, 2)


def test_appendixnet_loads_torchvisions_layout(tmp_path):
    from torchvision.models.video import r3d_18

    source, network = r3d_18().state_dict(), AppendiXNet()
    torch.save(source, tmp_path / "r3d.pth")
    network.load_pretrained(tmp_path / "r3d.pth")
    assert torch.equal(network.body.stem[0].weight, source["stem.0.weight"])


def test_a_shorter_swin_takes_the_first_stages(tmp_path):
    source = SwinTransformer(
        **SWIN | {"depths": [*SWIN["depths"], 1], "num_heads": [*SWIN["num_heads"], 1]}
    ).state_dict()
    torch.save(source, tmp_path / "swin.pth")
    loaded = AppendicitisNet(tmp_path / "swin.pth", swin=SWIN).encoder.swin.state_dict()
    assert all(torch.equal(value, source[key]) for key, value in loaded.items() if not key.startswith("norm."))
