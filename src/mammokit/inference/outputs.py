"""A network's outputs for every sample, from stored features."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from mammokit.inference.images import Loaded
from mammokit.inference.products import FastProducts
from mammokit.models.batch import make_batch
from mammokit.models.network import Network, Outputs, concatenate

_SAMPLES_AT_ONCE, _VALUES_AT_ONCE = 1024, 4_000_000


def run_head(
    network: Network, loaded: Loaded, drop: Collection[str] = (), *, mixed: bool = False
) -> Outputs:
    samples, fetch, device = loaded.samples, loaded.fetcher(), network.device
    if not len(samples):
        return {}
    values = fetch(0).size * max(1, samples.present.sum(axis=(1, 2, 3)).max())
    parts, step = [], min(_SAMPLES_AT_ONCE, max(1, _VALUES_AT_ONCE // values))
    with torch.no_grad(), FastProducts():
        for start in range(0, len(samples), step):
            rows = np.arange(start, min(start + step, len(samples)))
            batch = replace(make_batch(samples, rows, fetch, device), mixed=mixed)
            outputs = network.head(batch.images, batch)
            parts.append({name: each.cpu() for name, each in outputs.items() if name not in drop})
    return concatenate(parts)
