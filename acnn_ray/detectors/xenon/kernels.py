"""What the xenon kernels share: how they compile, their random numbers, and resampling.

Random numbers are a function of a seed and a counter. Two simulations that differ slightly thus
draw the same noise for the same time bin, and no generator's state has to be passed around.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnn_ray.core.kernels import compiler

Array = NDArray[Any]
Record = Any
"""One row of a structured array, which numba passes by reference."""

kernel = compiler()

NORMAL_BITS = 12
_NORMAL = np.array(
    [NormalDist().inv_cdf((i + 0.5) / 2**NORMAL_BITS) for i in range(2**NORMAL_BITS)]
)
_NORMAL /= _NORMAL.std()


@kernel
def bits(seed: Any, counter: Any) -> Any:
    """`core.seeds.scramble` for one value."""
    x = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def uniform(word: Any) -> float:
    """Strictly between 0 and 1, from the highest bits."""
    return float(np.int64(word >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def normal(word: Any) -> float:
    """One of 4096 equally likely quantiles, from the lowest bits."""
    return _NORMAL[word & np.uint64(len(_NORMAL) - 1)]


@kernel
def poisson(mean: float, word: Any) -> float:
    """By inversion, from the highest bits, so that a similar mean gives a similar count."""
    if mean > 12:
        z = normal(word >> np.uint64(64 - NORMAL_BITS))
        return np.rint(mean + math.sqrt(mean) * z + (z * z - 1) * (1 / 6))  # Cornish-Fisher
    left = uniform(word)
    if left < 1 - mean:
        return 0.0
    count, term = 0.0, math.exp(-mean)
    while left > term and count < 60:
        left -= term
        count += 1
        term *= mean / count
    return count


@kernel
def add_resampled(source: Array, start: float, step: float, target: Array) -> None:
    """Add `source`, whose samples are `step` wide and begin at `start`, in the target's units.

    Each sample is spread evenly over its width, so the area within the target is conserved.
    """
    first = int(min(max(start, 0.0), len(target)))
    end = int(min(max(start + len(source) * step + 1, 0.0), len(target)))
    per_step, passed, whole, before = 1 / step, 0, 0.0, 0.0
    for edge in range(first, end + 1):
        position = min(max((edge - start) * per_step, 0.0), len(source))
        while passed + 1 <= position:
            whole += source[passed]
            passed += 1
        area = whole + (position - passed) * source[passed] if passed < len(source) else whole
        if edge > first:
            target[edge - 1] += area - before
        before = area
