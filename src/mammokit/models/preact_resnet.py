"""The pre-activation ResNet-34 (He et al., 2016), with group normalisation."""

from math import gcd

from torch import Tensor, nn

from mammokit.models.convolutions import convolution

BLOCKS_PER_STAGE = (3, 4, 6, 3)


def _activation(channels: int, groups: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(gcd(groups, channels), channels), nn.ReLU(inplace=True))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, groups: int) -> None:
        super().__init__()
        self.activation = _activation(inputs, groups)
        self.residual = nn.Sequential(
            convolution(inputs, outputs, 3, stride),
            _activation(outputs, groups),
            convolution(outputs, outputs, 3),
        )
        self.projection = convolution(inputs, outputs, 1, stride) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activation(x)
        return self.residual(activated) + (self.projection(activated) if self.projection else x)


def preact_resnet34(width: int, groups: int) -> nn.Sequential:
    """From [image, 1, row, column] to a map of 8 × `width` channels."""
    layers: list[nn.Module] = [convolution(1, width, 7, stride=2), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, blocks in enumerate(BLOCKS_PER_STAGE):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            layers.append(Block(channels, width << stage, stride, groups))
            channels = width << stage
    return nn.Sequential(*layers, _activation(channels, groups))
