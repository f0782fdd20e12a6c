"""oneDNN's products in place of PyTorch's own."""

from contextlib import nullcontext

import pytest
import torch
from torch.nn import functional

from mammokit.inference import products

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True)
def _always(monkeypatch):
    monkeypatch.setattr(products, "PAYS", True)
    monkeypatch.setattr(products, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(products, "_QUERIES_AT_ONCE", 16)
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(24,), (5, 24), (3, 5, 24), (0, 24)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_linear_layer_gives_the_same_sums(shape, is_transposed):
    x, weight, bias = torch.randn(shape), torch.randn(7, 24), torch.randn(14)[::2]
    if is_transposed:
        weight, x = weight.T.contiguous().T, x.movedim(-1, 0).contiguous().movedim(0, -1)
    with torch.no_grad(), products.FastProducts():
        found = functional.linear(x, weight, bias)
    expected = x.double() @ weight.double().T + bias
    torch.testing.assert_close(found.double(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"attn_mask": None, "dropout_p": 0.0}, {"scale": 2.0}, {"is_causal": True}, "mask"],
)
@pytest.mark.parametrize("mixed", [False, True])
def test_attention_is_pytorchs(options, mixed):
    options = {"attn_mask": torch.rand(37, 21) < 0.7} if options == "mask" else options
    tensors = torch.randn(2, 3, 37, 8), torch.randn(2, 3, 21, 8) + 1, torch.randn(2, 3, 21, 5)
    attend = functional.scaled_dot_product_attention
    rounding = torch.autocast("cpu", torch.bfloat16) if mixed else nullcontext()
    with torch.no_grad(), rounding, products.FastProducts():
        found = attend(*tensors, **options)
    expected = attend(*(each.double() for each in tensors), **options)
    torch.testing.assert_close(found.double(), expected, atol=0.1 if mixed else 1e-5, rtol=0)


def test_gradients_still_flow():
    layer, x = torch.nn.Linear(4, 3), torch.randn(5, 4)
    with products.FastProducts():
        layer(x).sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(3, 4))
