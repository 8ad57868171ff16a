"""The appendicitis paper's 3D baselines: (B, 1, H, W, N) -> logits (B, 2)."""

from pathlib import Path

import torch
import torch.nn.functional as F
from monai.networks.nets import DenseNet121
from torch import Tensor, nn
from torchvision.models.video import R3D_18_Weights, r3d_18

from csam_monai.errors import CsamError
from csam_monai.io.weights import load_tensors, load_weights
from csam_monai.networks.base import Network
from csam_monai.networks.shallow_volumes import pad_shallow_volumes


class VolumeClassifier(Network):
    """Interpolates to `num_slices`. Scans pass one at a time, so batch norm always uses a scan's own statistics."""

    def __init__(self, body: nn.Module, channels: int, num_slices: int) -> None:
        super().__init__(strict_weights=True)
        self.body, self.channels, self.num_slices = body, channels, num_slices
        pad_shallow_volumes(body)
        for layer in body.modules():
            if isinstance(layer, nn.BatchNorm3d):
                layer.track_running_stats = False
                layer.running_mean = layer.running_var = layer.num_batches_tracked = None

    def forward(self, x: Tensor) -> Tensor:
        volumes = F.interpolate(x.permute(0, 1, 4, 2, 3), size=[self.num_slices, *x.shape[2:4]], mode="trilinear")
        return torch.cat([self.body(volume) for volume in volumes.expand(-1, self.channels, -1, -1, -1).split(1)])

    def training_outputs(self, x: Tensor) -> dict[str, Tensor]:
        return {"logits": self(x).float()}


class DenseNet3D(VolumeClassifier):
    def __init__(self, num_slices: int = 64) -> None:
        super().__init__(DenseNet121(spatial_dims=3, in_channels=1, out_channels=2), 1, num_slices)

    def load_pretrained(self, file: str | Path | None) -> None:
        raise CsamError("3D DenseNet has no pretrained weights. Give --pretrained False, and no --pretrained_file.")


class AppendiXNet(VolumeClassifier):
    """Reconstructed as torchvision's r3d_18, an 18-layer 3D ResNet pretrained on Kinetics."""

    def __init__(self, num_slices: int = 64) -> None:
        super().__init__(r3d_18(num_classes=2), 3, num_slices)

    def load_pretrained(self, file: str | Path | None) -> None:
        try:
            weights = (
                load_tensors(Path(file)) if file else R3D_18_Weights.KINETICS400_V1.get_state_dict(weights_only=True)
            )
        except OSError as error:
            remedy = "Give torchvision's r3d_18 file as --pretrained_file, or --pretrained False."
            raise CsamError(f"Could not fetch the Kinetics weights ({error}). {remedy}") from None
        kept = {key: value for key, value in weights.items() if "running_" not in key and "num_batches" not in key}
        own_head = {key: value for key, value in self.body.state_dict().items() if key.startswith("fc.")}
        load_weights(self.body, kept | own_head, file or "r3d_18")
