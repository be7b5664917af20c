"""Convolutions that skip silence. Nine tenths of a window of S2s are zeros.

Out of reach of its peaks, an event has the activations of an empty window, so it shares them.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Sparse(NamedTuple):
    values: Tensor
    """(rows, channels). Row 0 is zeros, for padding."""
    rows: NDArray[np.int32]
    """(1 + events, positions): the row of each activation. The empty window comes first."""

    @staticmethod
    def of(inputs: Tensor) -> "Sparse":
        samples = inputs.numpy()
        own = np.pad(samples != 0, ((1, 0), (0, 0)))
        values = np.r_[np.zeros(1, samples.dtype), samples[own[1:]]]
        return Sparse(torch.from_numpy(values)[:, None], _numbered(own))

    def convolved(self, convolution: Any, pool: int, activation: nn.Module) -> "Sparse":
        """A convolution padded to the same length, max pooling and a rising activation."""
        weight = convolution.weight[:, :, 0].mT
        taps, length = weight.shape[1], self.rows.shape[1] // pool
        padded = np.pad(self.rows, ((0, 0), (taps // 2, taps // 2)))
        differs, span = padded != padded[0], pool + taps - 1
        own = np.logical_or.reduce([differs[:, k::pool][:, :length] for k in range(span)])
        own[0] = True
        events, windows = np.divmod(np.flatnonzero(own), length)
        read = padded.take((events * padded.shape[1] + windows * pool)[:, None] + np.arange(span))
        x = self._at(read)
        best, *others = (x[:, k : k + taps].flatten(1) @ weight.flatten(1).T for k in range(pool))
        for other in others:
            torch.maximum(best, other, out=best)
        values = nn.functional.pad(activation(best.add_(convolution.bias)), (0, 0, 1, 0))
        rows = _numbered(own)
        return Sparse(values, np.where(own, rows, rows[0]))

    def dense(self) -> Tensor:
        """(events, channels, positions)"""
        return self._at(self.rows[1:]).mT

    def _at(self, rows: NDArray[np.int32]) -> Tensor:
        return nn.functional.embedding(torch.from_numpy(rows), self.values)


def _numbered(own: NDArray[np.bool_]) -> NDArray[np.int32]:
    rows = np.zeros(own.shape, np.int32)
    rows[own] = np.arange(1, 1 + np.count_nonzero(own))
    return rows
