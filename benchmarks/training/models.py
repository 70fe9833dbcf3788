"""Networks: any timm model, and a few plain ones for 32 px images."""

import contextlib
from typing import Any, NamedTuple

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.suite import Stage, require_known

# Widths of 3x3 convolutions. "s" strides by 2, "p" is 2x2 max-pooling, "n" is dropout and Gaussian noise.
# The two halves meet at the 8x8 map that the domain adversary and the neighbour search read.
PLAIN = {
    "tiny": ("8s 16s", "32s"),
    "small": ("32s 32 64s 64", "128s 128"),
    "medium": ("32s 64 p 96", "128 p 128"),
    "wide": ("64 128 p 128 256 p 256", "512 p 512"),
    "dirt-t-small": ("64 64 64 p n 64 64 64 p n", "64 64 64"),
    "dirt-t": ("96 96 96 p n 192 192 192 p n", "192 192 192"),
}


class Noise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, 0.5) + torch.randn_like(x) if self.training else x


class PlainNet(nn.Module):
    """Convolutions with batch norm and LeakyReLU, then average pooling and a dense layer. It has timm's methods."""

    def __init__(self, name: str, classes: int) -> None:
        super().__init__()
        width, halves = 3, []
        for half in PLAIN[name]:
            layers: list[nn.Module] = []
            for word in half.split():
                if word in "pn":
                    layers.append(nn.MaxPool2d(2) if word == "p" else Noise())
                    continue
                before, width = width, int(word.rstrip("s"))
                convolution = nn.Conv2d(before, width, 3, 1 + word.endswith("s"), 1, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1, inplace=True)]
            halves.append(nn.Sequential(*layers))
        self.lower, self.upper = halves
        self.fc = nn.Linear(width, classes)

    def get_classifier(self) -> nn.Module:
        return self.fc

    def forward_features(self, x: Tensor) -> Tensor:
        return self.lower(x)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        pooled = self.upper(x).mean((2, 3))
        return pooled if pre_logits else self.fc(pooled)


class Output(NamedTuple):
    result: Tensor  # float32 logits, or the pooled features before them
    map: Tensor


class Network(nn.Module):
    """A model behind its input normalisation. Only `body` is ever saved as weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, stage: Stage, classes: int) -> None:
        super().__init__()
        self.body = create(stage.model, classes, stage.crop, pretrained=stage.weights == "timm")
        self.instance_norm = stage.instance_norm
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(getattr(stage, name)).view(1, 3, 1, 1), persistent=False)
        self.norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm2d)]
        for norm in self.norms:
            norm.momentum = stage.norm_momentum

    def forward(self, images: Tensor, pooled: bool = False) -> Output:
        x = (images - self.mean) / self.std
        if self.instance_norm:
            x = x - x.mean((2, 3), keepdim=True)
            x = x * (x.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt()
        features = self.body.forward_features(x.contiguous(memory_format=torch.channels_last))
        return Output(self.body.forward_head(features, pre_logits=pooled).float(), features)

    def track_statistics(self, track: bool) -> None:
        """Whether a training pass updates batch norm's running statistics."""
        for norm in self.norms:
            norm.track_running_stats = track


def check_name(name: str) -> None:
    if name not in PLAIN and not timm.is_model(name):
        require_known(name, [*PLAIN, *timm.list_models()], "model")


def create(name: str, classes: int, side: int, pretrained: bool = False) -> Any:
    check_name(name)
    if name in PLAIN:
        return PlainNet(name, classes)
    with contextlib.suppress(TypeError):  # only models with a fixed input size take one
        return timm.create_model(name, pretrained, num_classes=classes, img_size=side)
    return timm.create_model(name, pretrained, num_classes=classes)
