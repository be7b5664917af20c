"""Random stretch, jitter and noise for the inputs. Side inputs are areas, which these keep."""

import numpy as np

from acnn_ray.core.detector import Augmentation, Inputs, View
from acnn_ray.detectors.xenon.inputs import FULL_START
from acnn_ray.detectors.xenon.kernels import NORMAL_BITS, Array, add_resampled, bits, kernel, normal
from acnn_ray.detectors.xenon.records import LAYOUTS

_NORMALS_PER_WORD = 4


def augment(inputs: Inputs, view: View, strength: Augmentation, rng: np.random.Generator) -> Inputs:
    n, samples = len(inputs), LAYOUTS[view].samples
    stretches = strength.stretches(n, rng)
    shifts = strength.jitter * samples * rng.uniform(-1, 1, n)
    seeds = rng.integers(2**64, size=n, dtype=np.uint64)
    source = np.ascontiguousarray(inputs, np.float32).view()
    source.flags.writeable = False
    changed = np.zeros_like(source)
    changed[:, samples:] = source[:, samples:]
    # Stretching about the point that preprocessing aligns gives what a wider S2 would give.
    pivot = float(FULL_START if view == "full" else samples / 2)
    _stretch(source, samples, pivot, stretches, shifts, view == "full", changed)
    if strength.noise:
        _add_noise(changed, samples, strength.noise, seeds)
    return changed


@kernel
def _stretch(
    inputs: Array,
    samples: int,
    pivot: float,
    stretches: Array,
    shifts: Array,
    keep_whole: bool,
    changed: Array,
) -> None:
    for i in range(len(inputs)):
        row, window = inputs[i][:samples], changed[i][:samples]
        end = len(row)
        while end and row[end - 1] == 0:
            end -= 1
        stretch, shift = stretches[i], shifts[i]
        if keep_whole and end > pivot:
            stretch = min(stretch, (samples - pivot) / (end - pivot))
            shift = min(max(shift, -pivot), samples - pivot - (end - pivot) * stretch)
        add_resampled(row[:end], pivot * (1 - stretch) + shift, stretch, window)
        if not keep_whole:
            _restore_area(row, window)


@kernel
def _restore_area(row: Array, window: Array) -> None:
    """As preprocessing does for an S2 whose tails leave the window."""
    before, after = 0.0, 0.0
    for j in range(len(row)):
        before, after = before + row[j], after + window[j]
    if after > 0.1 * before > 0:
        for j in range(len(window)):
            window[j] *= before / after


@kernel
def _add_noise(inputs: Array, samples: int, sigma: float, seeds: Array) -> None:
    for i in range(len(inputs)):
        window = inputs[i][:samples]
        for block in range(len(window) // _NORMALS_PER_WORD):
            word = bits(seeds[i], block)
            for j in range(_NORMALS_PER_WORD):
                noise = normal(word >> np.uint64(NORMAL_BITS * j))
                window[np.uint64(block * _NORMALS_PER_WORD + j)] += sigma * noise
