"""timm's vision transformers in bfloat16, on a processor without matrix units."""

from typing import Any

import torch
from torch import Tensor, nn


def fits(backbone: object) -> bool:
    from timm.models import VisionTransformer

    return type(backbone) is VisionTransformer and not torch.cpu._is_amx_tile_supported()


def streamlined(backbone: Any) -> nn.Module:
    """Changed in place, for use under autocast. Residuals and normalisations stay in float32."""
    from timm.layers import Attention

    for block in backbone.blocks:
        attention = getattr(block, "attn", None)
        if type(attention) is Attention and getattr(attention, "gate", None) is None:
            block.attn = _HeadByHead(attention)
    for layer in backbone.blocks.modules():
        if isinstance(layer, nn.Linear):
            layer.bfloat16()  # Autocast would convert its weights at every call.
    return backbone


class _HeadByHead(nn.Module):
    """One head's scores stay in the cache, and plain products reach oneDNN's bfloat16 kernels."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.plain = attention

    def forward(self, x: Tensor, **_: object) -> Tensor:
        plain = self.plain
        q, k, v = plain.qkv(x).unflatten(2, (3, plain.num_heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = plain.q_norm(q) * plain.scale, plain.k_norm(k)
        # The softmax ignores a shift of all keys, and small scores lose less to rounding.
        k = k - k.mean(dim=2, keepdim=True)
        heads = zip(*(each.flatten(0, 1).contiguous() for each in (q, k, v)), strict=True)
        gathered = torch.stack([(q @ k.T).softmax(dim=1) @ v for q, k, v in heads])
        return plain.proj(plain.norm(gathered.view(q.shape).transpose(1, 2).flatten(2)))
