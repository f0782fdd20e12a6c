"""Large matrix products through oneDNN. PyTorch's default, MKL, can have half its speed on AMD."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_LEAST_PRODUCTS = 1_000_000
_QUERIES_AT_ONCE = 512  # Their scores then stay in the cache.


class FastProducts(TorchFunctionMode):
    """For this thread's linear layers and attention, where no gradient is wanted."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.linear and not kwargs:
            return linear(*args)
        if func is functional.scaled_dot_product_attention and _is_plain(args, kwargs):
            return _attention(*args)
        return func(*args, **kwargs)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch takes oneDNN by itself for bfloat16."""
    is_exact = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_exact and weight.ndim == 2 and _pays(x, len(weight)):
        bias = None if bias is None else bias.contiguous()  # Its strides would be ignored.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


def each_linear(x: Tensor, weights: Tensor) -> Tensor:
    """Along the first axis of both."""
    if _pays(x[0], weights.shape[1]):
        return torch.stack(list(map(linear, x, weights)))
    return x @ weights.mT


def _pays(x: Tensor, outputs: int) -> bool:
    is_large = x.numel() * outputs >= _LEAST_PRODUCTS
    return PAYS and is_large and x.is_cpu and not torch.is_grad_enabled()


def _is_plain(tensors: tuple[Tensor, ...], options: dict[str, Any]) -> bool:
    """With no mask, dropout or scale of its own, and with much to do for each head."""
    if len(tensors) != 3 or any(isinstance(each, Tensor) or each for each in options.values()):
        return False
    query, key, _ = tensors
    is_matched = query.ndim == 4 and query.shape[:2] == key.shape[:2]
    return is_matched and query.shape[2] >= _QUERIES_AT_ONCE and _pays(query[0, 0], key.shape[2])


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    # The softmax ignores a shift of all keys, and small scores lose less to rounding.
    parts = query * query.shape[-1] ** -0.5, key - key.mean(dim=2, keepdim=True), value.mT
    heads = zip(*(each.flatten(0, 1).contiguous() for each in parts), strict=True)
    gathered = [
        linear(linear(some, keys).softmax(dim=1), values)
        for queries, keys, values in heads
        for some in queries.split(_QUERIES_AT_ONCE)
    ]
    return torch.cat(gathered).view(*query.shape[:3], -1)
