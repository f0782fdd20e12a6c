"""Mirai's trunk: a ResNet-18 (He et al., 2015) on one channel, with torchvision's names."""

from torch import Tensor, nn

from mammokit.models.preact_resnet import convolution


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
    """From [image, 1, row, column] to a map of 8 × `width` channels, 32 times smaller."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(1, width, 7, stride=2), nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(width * before, width * after), Block(width * after, width * after))
            for before, after in ((1, 1), (1, 2), (2, 4), (4, 8))
        )

    @property
    def blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu_()
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))
