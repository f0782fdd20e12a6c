"""Risk from how much a woman's two breasts differ."""

import torch
from torch import nn

from mammokit.models.backbones import BackboneSettings, Encoder
from mammokit.models.network import Network, NetworkSettings

RECIPE = {
    "task": {"name": "risk"},
    "architecture": {"name": "mirror", "backbone": "mirai-resnet18"},
    "inputs": {"unit": "exam", "views": ["CC", "MLO"]},
    "preprocessing": {"size": [1024, 832], "steps": ["dark-air", "chest-wall-left"]},
    "training": {"epochs": 10, "batch_size": 32, "samples_at_once": 4, "learning_rate": 1e-3},
    "presets": {
        "small": {
            "architecture": {"width": 8, "depth": 2, "pretrained": False},
            "preprocessing": {"size": [96, 80]},
            "training": {"epochs": 2, "samples_at_once": 32},
        }
    },
}


class Mirror(Network):
    def __init__(self, encoder, outputs):
        super().__init__()
        self.encoder = encoder
        self.last_layer = nn.Linear(2 * encoder.features, outputs)

    def head(self, features, batch):
        left, right = features[batch.index[:, 0]].unbind(1)  # Each is [exam, view, feature].
        exam = torch.cat([left + right, (left - right).abs()], dim=2).mean(dim=1)
        return {"logits": self.last_layer(exam)}


class Settings(BackboneSettings, NetworkSettings):
    def build(self, size, outputs, *, for_training):
        return Mirror(Encoder(self, size, for_training=for_training), outputs)
