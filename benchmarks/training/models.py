"""Architectures: any timm model, and a few small ones for 32 px images."""

import contextlib
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.settings import require_known
from benchmarks.training.machine import first_line
from fdsl_gen import UsageError

# Widths of 3x3 convolutions. "s" strides by 2, "p" is 2x2 max-pooling, "n" is dropout and Gaussian noise.
# The two halves meet at the 8x8 map that the domain adversary, the dense loss and the neighbour search read.
PLAIN = {
    "tiny": ("8s 16s", "32s"),
    "small": ("32s 32 64s 64", "128s 128"),
    "medium": ("32s 64 p 96", "128 p 128"),
    "wide": ("64 128 p 128 256 p 256", "512 p 512"),
    "dirt-t-small": ("64 64 64 p n 64 64 64 p n", "64 64 64"),
    "dirt-t": ("96 96 96 p n 192 192 192 p n", "192 192 192"),
}
_RESHAPED = {"tiny-vit": ("vit_tiny_patch16_224", {"patch_size": 4, "depth": 6, "embed_dim": 128, "num_heads": 4})}


class Noise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, 0.5) + torch.randn_like(x) if self.training else x


class PlainNet(nn.Module):
    """Convolutions with batch norm and LeakyReLU, then average pooling and a dense layer."""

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
                convolution = nn.Conv2d(before, width, 3, 2 if word.endswith("s") else 1, 1, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1, inplace=True)]
            halves.append(nn.Sequential(*layers))
        self.lower, self.upper = halves
        self.fc = nn.Linear(width, classes)

    def get_classifier(self) -> nn.Module:
        return self.fc

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the pooled features and the map."""
        features = self.upper(feature_map := self.lower(x)).mean((2, 3))
        return self.fc(features), features, feature_map


def timm_name(name: str) -> tuple[str, dict[str, Any]]:
    """The name that timm knows a model by, and the arguments that shape it."""
    import timm

    if name not in _RESHAPED and not timm.is_model(name):
        require_known(name, [*PLAIN, *_RESHAPED, *timm.list_models()], "model")
    return _RESHAPED.get(name, (name, {}))


def has_pretrained(name: str) -> bool:
    import timm

    return name not in PLAIN and name not in _RESHAPED and timm.is_model_pretrained(name)


def create(name: str, classes: int, side: int, pretrained: bool = False, drop_path: float = 0) -> Any:
    """The model, with the `arguments` that timm needs to make it again."""
    if name in PLAIN:
        return PlainNet(name, classes)
    import timm

    architecture, arguments = timm_name(name)

    def with_arguments(arguments: dict[str, Any]) -> Any:
        model: Any = timm.create_model(
            architecture, pretrained, num_classes=classes, drop_path_rate=drop_path or None, **arguments
        )
        model.arguments = arguments
        return model

    with contextlib.suppress(TypeError):  # only models with a fixed input size take one
        return with_arguments(arguments | {"img_size": side})
    try:
        return with_arguments(arguments)
    except TypeError as error:
        raise UsageError(f"{name} doesn't take these settings: {first_line(error)}") from None


def classifier_prefixes(body: Any) -> tuple[str, ...]:
    classifier = body.get_classifier()
    heads = classifier if isinstance(classifier, tuple) else (classifier,)
    return tuple(f"{name}." for name, module in body.named_modules() if any(module is head for head in heads))
