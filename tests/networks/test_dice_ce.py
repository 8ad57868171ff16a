import pytest
import torch
from monai.data import MetaTensor
from monai.losses import DeepSupervisionLoss, DiceCELoss

from csam_monai.errors import CsamError
from csam_monai.losses import SupervisedDiceCE

REFERENCE = DeepSupervisionLoss(DiceCELoss(include_background=False, to_onehot_y=True, softmax=True), weight_mode="exp")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("batch", "classes", "present"), [(1, 4, 4), (3, 2, 2), (2, 5, 3), (1, 3, 1)])
@pytest.mark.parametrize(
    "sizes",
    [
        [(8, 12, 3), (4, 6, 3), (2, 3, 3)],
        [(7, 5, 3), (4, 2, 2)],  # no common divisor
        [(4, 4, 1)] * 6,  # past the smallest weight
        [(6, 8), (3, 4)],
    ],
)
def test_value_and_gradient_are_monais(sizes, batch, classes, present, dtype):
    torch.manual_seed(0)
    heads = [(3 * torch.randn(batch, classes, *size)).to(dtype).requires_grad_() for size in sizes]
    label = torch.randint(present, (batch, 1, *sizes[0])).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = SupervisedDiceCE()(heads, label)
    expected = REFERENCE(heads, label)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, heads), torch.autograd.grad(expected, heads))


def test_it_takes_one_tensor_integer_labels_and_meta_tensors():
    logits, label = torch.randn(2, 3, 4, 4, 2, requires_grad=True), torch.randint(3, (2, 1, 4, 4, 2))
    found, expected = SupervisedDiceCE()(MetaTensor(logits), MetaTensor(label.byte())), REFERENCE(logits, label)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, logits), torch.autograd.grad(expected, logits))


def test_labels_that_do_not_fit_are_refused():
    logits = torch.zeros(1, 3, 4, 4, 2)
    with pytest.raises(CsamError, match=r"label \(batch, 1"):
        SupervisedDiceCE()(logits, torch.zeros_like(logits))
    with pytest.raises(RuntimeError, match="out of bounds"):
        SupervisedDiceCE()(logits, torch.full((1, 1, 4, 4, 2), 3))
