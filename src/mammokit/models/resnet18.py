"""Mirai's trunk: a ResNet-18 (He et al., 2015) on one channel, with torchvision's names."""

from torch import Tensor, nn

from mammokit.models.convolutions import convolution


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([convolution(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(x)).relu_()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """From [image, 1, row, column] to a map. With all four stages it is 32 times smaller."""

    def __init__(self, width: int, depth: int = 4) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(1, width, 7, stride=2), nn.BatchNorm2d(width)
        for stage in range(depth):
            before, after = width << max(stage - 1, 0), width << stage
            blocks = nn.Sequential(Block(before, after), Block(after, after))
            self.add_module(f"layer{stage + 1}", blocks)

    @property
    def blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu_()
        for block in self.blocks:
            x = block(x)
        return x
