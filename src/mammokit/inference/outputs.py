"""A network's outputs for every sample, from stored features."""

from collections.abc import Collection

import numpy as np
import torch

from mammokit.inference.images import Loaded
from mammokit.models.batch import make_batch
from mammokit.models.network import Network, Outputs, concatenate

_SAMPLES_AT_ONCE = 1024


def run_head(network: Network, loaded: Loaded, drop: Collection[str] = ()) -> Outputs:
    samples, fetch, device = loaded.samples, loaded.fetcher(), network.last_layer.weight.device
    parts = []
    with torch.no_grad():
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            rows = np.arange(start, min(start + _SAMPLES_AT_ONCE, len(samples)))
            batch = make_batch(samples, rows, fetch, device)
            outputs = network.head(batch.images, batch)
            parts.append({name: each.cpu() for name, each in outputs.items() if name not in drop})
    return concatenate(parts)
