"""LongiMam's backbone: convolution, batch normalisation and ReLU, halved after each block."""

from torch import nn


def plain_cnn(width: int, depth: int) -> nn.Sequential:
    """The channels double from `width`. One more block follows the last halving."""
    channels = [1, *(width << block for block in range(depth)), width << (depth - 1)]
    layers: list[nn.Module] = []
    for block in range(depth + 1):
        inputs, outputs = channels[block : block + 2]
        # A maximum and a ReLU commute, and the ReLU is cheaper afterwards.
        halving = [nn.MaxPool2d(2)] * (block < depth)
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), *halving, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
