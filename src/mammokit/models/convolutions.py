"""Convolutions that are safe to train on any processor."""

from typing import TypeVar

from torch import Tensor, nn

Layer = TypeVar("Layer", bound=nn.Module)


class _Subsampling(nn.Conv2d):
    """The same sums as a strided 1 × 1 convolution, whose gradient overruns its buffer under
    AVX-512 if it has fewer than 16 channels."""

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, :, :: self.stride[0], :: self.stride[1]]
        return nn.functional.conv2d(x, self.weight, self.bias, groups=self.groups)


def made_safe(layer: Layer) -> Layer:
    for each in layer.modules():
        is_pointwise = type(each) is nn.Conv2d and each.kernel_size == (1, 1)
        if is_pointwise and each.padding == (0, 0) and each.stride != (1, 1):
            each.__class__ = _Subsampling
    return layer


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return made_safe(layer)
