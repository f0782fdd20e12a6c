"""A recipe's optimiser and its schedule."""

from collections import defaultdict
from math import ceil, cos, pi

import torch

from mammokit.models.network import Network
from mammokit.training.recipe import Training


def make_optimiser(network: Network, settings: Training) -> torch.optim.Optimizer:
    encoder, kinds = set(network.encoder.parameters()), defaultdict(list)
    for weight in network.parameters():
        if weight.requires_grad:
            kinds[weight in encoder, weight.ndim > 1].append(weight)
    groups = [
        {
            "params": weights,
            "lr": settings.learning_rate * (settings.encoder_rate if in_encoder else 1),
            "weight_decay": settings.weight_decay * is_matrix,  # none on norms and biases
        }
        for (in_encoder, is_matrix), weights in sorted(kinds.items())
    ]
    kind = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
    return kind(groups, settings.learning_rate, fused=True)


def rate_factor(settings: Training, steps: int, halvings: int, step: int) -> float:
    """Of the learning rate, with so many `steps` in an epoch."""
    total, is_cycle = steps * settings.epochs, settings.schedule == "one-cycle"
    warm_up = ceil(0.15 * total) if is_cycle else settings.warm_up
    least = 0 if is_cycle else min(1, settings.least_rate / settings.learning_rate)
    if step < warm_up:
        return (step + 1) / warm_up
    if settings.schedule in ("constant", "plateau"):
        return max(least, 0.5**halvings)
    fall = (1 + cos(pi * (step - warm_up) / max(1, total - warm_up))) / 2
    return least + (1 - least) * fall
