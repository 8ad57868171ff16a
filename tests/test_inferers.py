import pytest
import torch
from scipy import stats

from csam_monai.inferers import Ensemble, FocusInferer
from csam_monai.inferers.uncertainty import entropy, gate_spread
from csam_monai.networks import SliceSegmenter


def bright_is_organ(window):
    assert window.shape[2:4] == (32, 32), "the network must only see windows of its training size"
    return torch.cat([0.5 - window, window - 0.5], 1) * 40


@pytest.mark.parametrize("box", [(0, 9, 0, 12), (88, 100, 60, 75), (40, 50, 30, 45), (3, 97, 10, 70)])
@pytest.mark.parametrize("guide", [None, 0])
def test_no_window_cuts_the_organ_wherever_it_lies_and_however_large(box, guide):
    image = torch.zeros(1, 1, 100, 75, 3)
    image[..., box[0] : box[1], box[2] : box[3], 1:] = 1
    probabilities = FocusInferer(window=(32, 32), guide_channel=guide)(image, bright_is_organ)
    assert torch.equal(probabilities.argmax(1, keepdim=True).float(), image)
    torch.testing.assert_close(probabilities.sum(1), torch.ones(1, 100, 75, 3))


@pytest.mark.parametrize(("slices", "searched"), [(slice(2, 6), {4}), (slice(2, 3), {4, 8})])
def test_the_search_looks_at_every_second_slice_unless_those_show_no_organ(slices, searched):
    image, seen = torch.zeros(1, 1, 100, 75, 8), []
    image[..., 80:92, 5:15, slices] = 1
    inferer = FocusInferer(window=(32, 32), mirror=False)
    probabilities = inferer(image, lambda window: seen.append(window.shape[4]) or bright_is_organ(window))
    assert torch.equal(probabilities.argmax(1, keepdim=True).float(), image)
    assert set(seen[:-1]) == searched and seen[-1] == 8


def two_structures(window):
    """Channel 0 holds the labels, and channel 1 how much less than certain of them the network is."""
    labels, doubt = window[:, :1], window[:, 1:]
    logits = 40.0 * (labels == torch.arange(3).view(1, 3, 1, 1, 1))
    return logits * (1 - doubt)


def organ_at(top, left, side=14, labels=(1, 2), doubt=0.0):
    image = torch.zeros(2, 100, 100, 8)
    part = image[:, top : top + side, left : left + side, 1:7]
    part[0], part[1] = labels[0], doubt
    part[0, : side // 2] = labels[1]
    return image


def found_and_passes(image, network=two_structures, **options):
    seen = []
    inferer = FocusInferer(window=(32, 32), centre_first=True, **options)
    probabilities = inferer(image[None], lambda window: seen.append(window.shape[4]) or network(window))
    return probabilities[0].argmax(0).float(), seen


@pytest.mark.parametrize(("top", "left", "glances"), [(43, 43, 1), (55, 43, 2), (56, 25, 2)])
def test_an_organ_near_the_centre_needs_no_search(top, left, glances):
    image = organ_at(top, left)
    mask, passes = found_and_passes(image)
    assert torch.equal(mask, image[0]) and passes == [4] * glances + [8] * 4


@pytest.mark.parametrize("place", [(0, 0, 14), (86, 40, 14), (60, 60, 14), (15, 10, 70)])
def test_looking_at_the_centre_first_loses_no_organ_that_is_far_off_or_large(place):
    image = organ_at(*place)
    assert torch.equal(found_and_passes(image)[0], image[0])


@pytest.mark.parametrize("unlike", [{"labels": (1, 1)}, {"doubt": 0.93}], ids=["a structure short", "unsure"])
def test_a_look_alike_at_the_centre_does_not_end_the_search(unlike):
    organ = organ_at(2, 80)
    assert torch.equal(found_and_passes(organ + organ_at(42, 42, 16, **unlike))[0], organ[0])


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize("labels", [(1, 2), (2, 1)])
def test_a_look_alike_that_convinces_from_one_side_only_does_not_end_the_search(labels, mirror):
    def one_sided(window):
        marked = window[:, 1:] > 0
        rows = [(marked & (window[:, :1] == label)).nonzero()[:, 2].float().mean() for label in (1, 2)]
        return two_structures(window if rows[0] < rows[1] else window * ~marked)

    organ = organ_at(2, 80)
    image = organ + organ_at(45, 45, 10, labels, doubt=0.01)
    assert torch.equal(found_and_passes(image, one_sided, mirror=mirror)[0], organ[0])


def test_windows_grow_when_the_first_look_saw_only_a_part():
    image = torch.zeros(1, 2, 100, 75, 1)
    image[:, 0, 5:90, 30:40], image[:, 1, 8:12, 32:36] = 1, 1
    probabilities = FocusInferer(window=(32, 32), guide_channel=1)(image, lambda window: bright_is_organ(window[:, :1]))
    assert torch.equal(probabilities.argmax(1).float(), image[:, 0])


def test_entropy_is_scipys():
    probabilities = torch.randn(4, 5, 5).softmax(0)
    torch.testing.assert_close(entropy(probabilities), torch.tensor(stats.entropy(probabilities, base=4)))


def test_gate_sampling_is_seeded_and_runs_the_encoder_once():
    network, image, calls = SliceSegmenter(1, 2, 3, features=(4, 8)).eval(), torch.randn(1, 16, 16, 3), []
    network.encoder.register_forward_hook(lambda *_: calls.append(1))
    before = torch.get_rng_state()
    first, again, other = (
        gate_spread(FocusInferer(window=(16, 16)), image, ((0, 16), (0, 16)), network, 5, seed) for seed in (0, 0, 1)
    )
    assert len(calls) == 3 and first.max() > 0 and torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state()) and torch.equal(network(image[None]), network(image[None]))


def test_an_ensemble_averages_probabilities():
    members, x = [torch.nn.Conv3d(1, 3, 1) for _ in range(3)], torch.randn(1, 1, 2, 2, 2)
    torch.testing.assert_close(Ensemble(members)(x).softmax(1), sum(member(x).softmax(1) for member in members) / 3)


def test_the_mirrored_passes_disagree_only_where_the_network_is_one_sided():
    def one_sided(window):
        return bright_is_organ(window * (torch.arange(32) < 16).view(32, 1, 1))

    image, inferer = torch.zeros(1, 32, 32, 2), FocusInferer(window=(32, 32))
    image[:, 8:24, 8:24] = 1
    # Half of the passes see each voxel: every pass is a half from their mean, which is a half.
    assert inferer.segment(image, one_sided).disagreement.item() == pytest.approx(1, abs=1e-3)
    assert inferer.segment(image, bright_is_organ).disagreement.item() == pytest.approx(0, abs=1e-3)
    assert FocusInferer(window=(32, 32), mirror=False).segment(image, one_sided).disagreement is None
