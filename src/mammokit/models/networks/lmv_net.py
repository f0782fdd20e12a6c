"""LMV-Net (Thrun et al., 2026): a breast's two views, each beside its aligned prior."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.core.vocabulary import STANDARD_VIEWS
from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch
from mammokit.models.longitudinal import Aligning, AligningSettings, current_and_prior
from mammokit.models.network import Network, Outputs


class Attention(nn.Module):
    """On tokens of [sample, place, channel]."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        query, key, value = map(self._split, (self.query(own), self.key(other), self.value(other)))
        attended = functional.scaled_dot_product_attention(
            query, key, value, dropout_p=self.dropout * self.training
        )
        return self.out(attended.transpose(1, 2).flatten(2))

    def received(self, own: Tensor, other: Tensor) -> Tensor:
        """[sample, place of `other`]: its mean weight. Only here are the matrices ever made."""
        queries, keys = (self._split(x).unbind(1) for x in (self.query(own), self.key(other)))
        scale = queries[0].shape[-1] ** -0.5
        heads = ((q @ k.mT * scale).softmax(-1).mean(1) for q, k in zip(queries, keys, strict=True))
        return torch.stack(list(heads)).mean(0)


class Stream(nn.Module):
    """What is one view's own in the attention block."""

    def __init__(self, width: int, settings: "Settings") -> None:
        super().__init__()
        inner, self.drop_path = settings.feed_forward * width, settings.dropout * 2 / 3
        self.dropout = nn.Dropout(settings.dropout)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, inner), nn.GELU(), self.dropout, nn.Linear(inner, width)
        )

    def forward(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = self.first_norm(tokens + self._dropped(attended))
        return self.second_norm(tokens + self._dropped(self.feed_forward(tokens)))

    def _dropped(self, x: Tensor) -> Tensor:
        kept = functional.dropout(x.new_ones(len(x), 1, 1), self.drop_path, self.training)
        return self.dropout(x) * kept if self.training else x


class DualStream(nn.Module):
    """Each view attends to itself and to the other. A lone view attends to itself twice."""

    def __init__(self, width: int, settings: "Settings") -> None:
        super().__init__()
        self.within, self.across = (
            Attention(width, settings.heads, settings.dropout) for _ in range(2)
        )
        self.streams = nn.ModuleList(Stream(width, settings) for _ in settings.branches)

    def forward(self, views: list[Tensor]) -> list[Tensor]:
        return [
            stream(own, self.within(own, own) + self.across(own, other))
            for stream, own, other in zip(self.streams, views, reversed(views), strict=True)
        ]


class LmvNet(Aligning):
    def __init__(self, settings: "Settings", size: Size, outputs: int, for_training: bool) -> None:
        super().__init__(settings, size, for_training)
        self.settings, width = settings, 3 * self.encoder.features
        self.views = [STANDARD_VIEWS.index(view) for view in settings.branches]
        self.dropout = nn.Dropout(settings.dropout / 3)
        self.attention = DualStream(width, settings) if settings.attention else None
        self.fusion = nn.Linear(len(self.views) * width, width)
        self.last_layer = nn.Linear(width, outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        views = self._tokens(features, batch)
        with torch.autocast(features.device.type, torch.bfloat16, batch.mixed):
            views = self.attention(views) if self.attention else views
        pooled = torch.stack([tokens.mean(dim=1) for tokens in views], dim=1)
        fused = self.fusion(pooled.flatten(1))
        logits, of_views = self.last_layer(fused), self.last_layer(pooled)
        return {"features": fused, "logits": logits, "auxiliary": of_views}

    def _tokens(self, features: Tensor, batch: Batch) -> list[Tensor]:
        """For each branch: current, prior and difference, as [sample, place, channel]."""
        settings, maps = self.settings, self.encoder.maps_of(features)
        rows, earlier = (each[:, self.views] for each in current_and_prior(batch, by_view=True))
        rows, earlier, samples = rows.T.flatten(), earlier.T.flatten(), len(rows)
        current = maps[rows]
        if settings.prior == "used":
            aligned = self.aligned(features, rows, earlier)
            change = current - aligned
            change = change.abs() if settings.difference == "absolute" else change
            code = self.gap_code(batch).repeat(len(self.views), 1)[..., None, None]
            prior = aligned if settings.joined_prior == "aligned" else maps[earlier]
            parts = [current, prior, self.dropout(change + code)]
        else:
            parts = [current, *[current * (settings.prior == "repeated")] * 2]
        return list(torch.cat(parts, dim=1).flatten(2).mT.split(samples))

    def attended(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        if self.attention is None:
            return {}
        views, rows = self._tokens(features, batch), current_and_prior(batch, by_view=True)[0]
        maps = {}
        for name, attention, askers in (
            ("self-attention", self.attention.within, views),
            ("cross-attention", self.attention.across, views[::-1]),
        ):
            maps[name] = features.new_full((len(features), *self.encoder.shape), torch.nan)
            for view, asker, own in zip(self.views, askers, views, strict=True):
                received = attention.received(asker, own)
                maps[name][rows[:, view]] = received.unflatten(1, self.encoder.shape)
        return maps


class Settings(AligningSettings):
    UNIT: ClassVar[str] = "breast"

    # The paper's choices. Its code has `absolute`, `unaligned` and 2.
    difference: Literal["signed", "absolute"] = "signed"
    joined_prior: Literal["aligned", "unaligned"] = "aligned"
    feed_forward: int = Field(4, ge=1, le=8)
    heads: Literal[1, 2, 4, 8] = 4
    dropout: float = Field(0.3, ge=0, lt=1)  # DropPath has two thirds of it, the time code one.
    # The ablations.
    prior: Literal["used", "repeated", "zeros"] = "used"
    branches: tuple[Literal["CC", "MLO"], ...] = Field(("CC", "MLO"), min_length=1, max_length=2)
    attention: bool = True

    @property
    def aligns(self) -> bool:
        return self.prior == "used"

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return LmvNet(self, size, outputs, for_training)
