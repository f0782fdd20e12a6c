"""Each recipe's encoder, at its own size with random weights, on the GPU if there is one.

The plain way is eager float32, an image at a time. The share is of this device's measured rate for
one large matrix product at the same precision, counting the plain network's operations.
"""

import sys
import time
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from timing import precisions
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mammokit.inference import products, runtime
from mammokit.models.batch import Batch
from mammokit.training.recipe import load_recipe

RECIPES = ("density", "density-base", "mirai", "longimam", "dbt-risk", "detector", "history")
DEVICE = runtime.best_device()
ON_GPU = DEVICE.type != "cpu"
PRECISIONS = precisions()
LINEARS = torch.nn.functional.linear, products.linear  # The faster sets the rate.


def seconds(call, at_least=2.0):
    call()
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < at_least:
        call()
        calls += 1
        if ON_GPU:
            torch.accelerator.synchronize()
    return (time.perf_counter() - began) / calls


def product_rate(precision):
    side = 8192 if ON_GPU else 2048
    matrix = torch.rand(side, side, device=DEVICE).to(getattr(torch, precision))
    with torch.no_grad():
        return 2 * side**3 / min(seconds(partial(each, matrix, matrix)) for each in LINEARS)


def encoder(name, rates):
    recipe = load_recipe(name)
    network, size = recipe.build(for_training=False).eval(), recipe.preprocessing.size
    plain = deepcopy(network).to(DEVICE)
    images = 32 if ON_GPU else torch.get_num_threads() * max(4, 4_000_000 // np.prod(size))
    pixels = np.random.default_rng(0).random((images, *size), np.float32)  # no air to skip
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        first = torch.from_numpy(pixels[:1])
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            exact = plain.encode(first.to(DEVICE)).cpu()
        slow = seconds(lambda: plain.encode(first.to(DEVICE)).cpu())
    cells = [f"{counter.get_total_flops() / 1e9:.1f}", f"{slow:.3f} s"]
    for precision in PRECISIONS:
        encode = runtime.Encoding(network, size, precision)
        fast = seconds(lambda encode=encode: encode(pixels)) / images
        cosine = torch.cosine_similarity(exact, torch.from_numpy(encode(pixels[:1]))).item()
        share = counter.get_total_flops() / fast / rates[precision]
        cells.append(f"{slow / fast:.1f} times, {share:.0%} (cosine {cosine:.5f})")
    print(f"| `{name}` | {' | '.join(cells)} |")


def training_step():
    """LMV-Net on one breast and its prior."""
    recipe = load_recipe("lmv-net")
    network = recipe.build(for_training=False).to(DEVICE).train()
    pixels = torch.rand(4, *recipe.preprocessing.size, device=DEVICE)
    index = torch.full((1, 2, 2, 2), -1, device=DEVICE)
    index[0, :, 0] = torch.arange(4).view(2, 2)
    batch = Batch(pixels, index, pixels.new_tensor([[0, 1]]), pixels.new_zeros(1, 0))

    def step(mixed):
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=mixed):
            features = network.encode_batch(batch)
        network.head(features.float(), replace(batch, mixed=mixed))["logits"].sum().backward()

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        slow = seconds(lambda: step(False))
    runtime.place(network)
    fast = seconds(lambda: step("bfloat16" in PRECISIONS))
    print(f"An LMV-Net training step: {fast:.2f} s against {slow:.2f} s, {slow / fast:.1f} times")


if __name__ == "__main__":
    with runtime.threads(None):
        found = {precision: product_rate(precision) for precision in PRECISIONS}
        print(DEVICE, {name: f"{rate / 1e9:,.0f} GFLOPS" for name, rate in found.items()})
        print(f"| Encoder | GFLOP | Plain | {' | '.join(PRECISIONS)} |")
        for chosen in sys.argv[1:] or RECIPES:
            encoder(chosen, found)
        if ON_GPU:
            training_step()
