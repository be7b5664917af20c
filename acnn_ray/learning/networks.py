"""The networks. Each has `features`, which may run in bf16, and a last layer `head` in fp32.

Convolutions are two-dimensional with height 1 and channels last, for which CPUs and GPUs have
their fastest kernels.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from acnn_ray.core.detector import Layout
from acnn_ray.core.errors import InputError
from acnn_ray.learning.compact_network import CompactNetwork
from acnn_ray.learning.pulse_network import PulseNetwork
from acnn_ray.learning.settings import Training

Weights = dict[str, NDArray[Any]]


class PaperNetwork(nn.Module):
    """1500 samples to [256, 9] to 2304 to 1, at a width of 16."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Unflatten(1, (1, 1, -1))]
        before, length = 1, layout.samples + layout.side_inputs
        for stage, pool in enumerate((3, 3, 3, 3, 2)):
            after = width << stage
            layers += [nn.Conv2d(before, after, (1, 5), padding=(0, 2), bias=False)]
            # LeakyReLU never falls, so pooling first gives the same values for less work.
            layers += [nn.BatchNorm2d(after), nn.MaxPool2d((1, pool)), nn.LeakyReLU(inplace=True)]
            before, length = after, length // pool
        if not length:
            raise InputError("train.network: `paper` needs at least 162 samples. Choose another.")
        layers += [nn.Flatten(), nn.Linear(before * length, 512), nn.LeakyReLU(inplace=True)]
        self.features = nn.Sequential(*layers, nn.Linear(512, 64), nn.LeakyReLU(inplace=True))
        self.head = nn.Linear(64, 1)


class Classifier(nn.Module):
    """Inputs to logits."""

    def __init__(self, settings: Training, layout: Layout, weights: Weights | None = None) -> None:
        super().__init__()
        kind = {"paper": PaperNetwork, "compact": CompactNetwork, "pulse": PulseNetwork}
        network: Any = kind[settings.network](layout, settings.width)
        self.features: nn.Module = network.features
        self.head: nn.Linear = network.head
        if weights is not None:
            self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Tensor, bf16: bool = False) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=bf16):
            features = self.features(inputs)
        logits: Tensor = self.head(features.float())
        return logits[:, 0]

    def weights(self) -> Weights:
        return {name: as_array(value) for name, value in self.state_dict().items()}


def as_array(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().cpu().numpy().copy(order="C")
