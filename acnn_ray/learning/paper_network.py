"""The paper's network: 1500 samples to [256, 9] to 2304 to 1, at a width of 16.

Its layers define it. On a CPU, two shorter ways lead to the same numbers.
"""

from typing import Any

import torch
from torch import Tensor, nn

from acnn_ray.core.detector import Layout
from acnn_ray.core.errors import InputError
from acnn_ray.learning.fast_convolution import TAPS, Convolution, by_columns

_POOLS = (3, 3, 3, 3, 2)
_EDGE = TAPS // 2
# With fewer channels, the transforms of the fast convolution cost more than it saves.
_MIN_FAST_CHANNELS = 32


class PaperNetwork(nn.Module):
    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Unflatten(1, (1, 1, -1))]
        before, length = 1, layout.samples + layout.side_inputs
        for stage, pool in enumerate(_POOLS):
            after = width << stage
            layers += [nn.Conv2d(before, after, (1, TAPS), padding=(0, _EDGE), bias=False)]
            # LeakyReLU never falls, so pooling first gives the same values for less work.
            layers += [nn.BatchNorm2d(after), nn.MaxPool2d((1, pool)), nn.LeakyReLU(inplace=True)]
            before, length = after, length // pool
        if not length:
            raise InputError("train.network: `paper` needs at least 162 samples. Choose another.")
        layers += [nn.Flatten(), nn.Linear(before * length, 512), nn.LeakyReLU(inplace=True)]
        self.features = PaperFeatures(*layers, nn.Linear(512, 64), nn.LeakyReLU(inplace=True))
        self.head = nn.Linear(64, 1)


class PaperFeatures(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and self.training:
            return self._dense(self._for_training(input))
        folded = isinstance(self[2], nn.Identity)
        if input.is_cpu and folded and torch.is_inference_mode_enabled():
            return self._dense(self._for_scoring(input), 2)
        features: Tensor = super().forward(input)
        return features

    def _stages(self) -> list[Any]:
        """(convolution, normalisation, pooling, activation) of each."""
        layers = list(self)
        return [layers[1 + 4 * stage : 5 + 4 * stage] for stage in range(len(_POOLS))]

    def _dense(self, x: Tensor, skipped: int = 0) -> Tensor:
        for layer in list(self)[1 + 4 * len(_POOLS) + skipped :]:
            x = layer(x)
        return x

    def _for_training(self, inputs: Tensor) -> Tensor:
        from acnn_ray.learning.norm_pool import NormPool

        x = inputs.T.contiguous()[..., None]
        for (convolution, norm, _, activation), pool in zip(self._stages(), _POOLS, strict=True):
            # In bf16, the fast convolution would round too much.
            if x.shape[2] >= _MIN_FAST_CHANNELS and not torch.is_autocast_enabled("cpu"):
                x = Convolution.apply(x, convolution.weight[:, :, 0].permute(2, 0, 1))
            else:
                x = by_columns(x[None], convolution.weight[:, :, 0], padding=_EDGE).squeeze(0)
            x = NormPool.apply(x, norm.weight, norm.bias, norm, pool, activation.negative_slope)
        return x.permute(1, 2, 0)

    def _for_scoring(self, inputs: Tensor) -> Tensor:
        from acnn_ray.learning.sparse import Sparse

        sparse = Sparse.of(inputs)
        for (convolution, _, _, activation), pool in zip(self._stages(), _POOLS, strict=True):
            sparse = sparse.convolved(convolution, pool, activation)
        return sparse.connected(self[2 + 4 * len(_POOLS)])
