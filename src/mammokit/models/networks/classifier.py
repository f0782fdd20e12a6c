"""An image encoder and one linear layer."""

from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import PLAIN_CNN, PREACT_RESNET, BackboneSettings, Encoder
from mammokit.models.batch import Batch
from mammokit.models.network import Network, NetworkSettings, Outputs


class Classifier(Network):
    def __init__(self, encoder: Encoder, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.last_layer = nn.Linear(encoder.features, outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        # A sample of one image is that image's vector; a larger one is the mean of its exam's.
        present = batch.present[:, 0].flatten(1)[..., None]
        pooled = (features[batch.index[:, 0].flatten(1)] * present).sum(dim=1) / present.sum(dim=1)
        return {"features": pooled, "logits": self.last_layer(pooled)}


class Settings(BackboneSettings, NetworkSettings):
    def check_inputs(self, inputs: Inputs) -> None:
        if not inputs.current:
            raise ValueError(f"{self.name} looks only at the current visit")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        network = Classifier(Encoder(self, size, for_training=for_training), outputs)
        # A random last layer sends noise into a pretrained encoder, but an untrained one needs it.
        if self.pretrained and self.backbone not in (PREACT_RESNET, PLAIN_CNN):
            nn.init.zeros_(network.last_layer.weight)
        return network
