"""Peak building after straxen: split at gaps, split at valleys, merge small neighbours, store."""

import math
from typing import Any

import numpy as np

from acnn_ray.detectors.xenon.kernels import (
    Array,
    Record,
    add_resampled,
    bits,
    kernel,
    normal,
    poisson,
)
from acnn_ray.detectors.xenon.light import BIN_NS
from acnn_ray.detectors.xenon.records import DIGITISER_NS, SAMPLES

PEAK = np.dtype([("first", "i8"), ("end", "i8"), ("area", "f8"), ("time", "f8"), ("centre", "f8")])
"""Bins of the event's light, and the times in ns of their start and their centre of gravity."""

STORED = np.dtype(
    [("length", "i4"), ("dt", "i4"), ("time", "i8"), ("area", "f4"), ("centre", "f4")]
)

HIT_SIGMAS = 2.1
"""How far the outermost of a single electron's 30 or so photons lie from its centre."""


@kernel
def find_peaks(
    electrons: Array, light: Array, flash_sigma_ns: float, c: Any, sums: Array, peaks: Array
) -> int:
    """Fill in `first`, `end` and `area`, and `centre` in bins. Returns the number of peaks."""
    _accumulate(light, sums)
    count = _split_at_gaps(electrons, HIT_SIGMAS * flash_sigma_ns, c, peaks)
    count = _split_at_valleys(light, sums, c, peaks, count)
    count = _merge(sums, c, peaks, count)
    for peak in peaks[:count]:
        peak.area = sums[peak.end, 0] - sums[peak.first, 0]
        peak.centre = (sums[peak.end, 1] - sums[peak.first, 1]) / peak.area + 0.5
    return count


@kernel
def _accumulate(light: Array, sums: Array) -> None:
    """Running sums of the light times its bin to the powers 0, 1 and 2."""
    area, moment, second_moment = 0.0, 0.0, 0.0
    sums[0, 0], sums[0, 1], sums[0, 2] = area, moment, second_moment
    for i in range(len(light)):
        value = np.float64(light[i])
        area, moment = area + value, moment + value * i
        second_moment += value * i * i
        sums[i + 1, 0], sums[i + 1, 1], sums[i + 1, 2] = area, moment, second_moment


@kernel
def _split_at_gaps(electrons: Array, hits_ns: float, c: Any, peaks: Array) -> int:
    gap = (c.gap_ns + 2 * hits_ns) / BIN_NS
    left = int((hits_ns + c.hit_extension_ns[0]) / BIN_NS)
    right = int((hits_ns + c.hit_extension_ns[1]) / BIN_NS) + 1
    count, last, end = 0, 0, 0
    for i in range(len(electrons)):
        if electrons[i] > 0:
            if count == 0 or (i - last > gap and i >= end):
                peaks[count].first = max(i - left, end)
                count += 1
            last, end = i, min(i + right, len(electrons))
            peaks[count - 1].end = end
    return count


@kernel
def _split_at_valleys(light: Array, sums: Array, c: Any, peaks: Array, count: int) -> int:
    i = 0
    while i < count:
        valley = natural_break(light, sums, peaks[i].first, peaks[i].end, c.split_goodness)
        if valley:
            for later in range(count, i, -1):
                peaks[later] = peaks[later - 1]
            peaks[i].end, peaks[i + 1].first = valley, valley
            count += 1
        else:
            i += 1
    return count


@kernel
def natural_break(light: Array, sums: Array, first: int, end: int, thresholds: Array) -> int:
    """The bin at which to split, or 0.

    A split's goodness is the share of the variance that lies between its two sides, lowered in
    proportion to the waveform's height there.
    """
    area, moment = sums[end, 0] - sums[first, 0], sums[end, 1] - sums[first, 1]
    threshold = _on_curve(thresholds, math.log10(area))
    if threshold >= 1:
        return 0
    mean = moment / area
    variance = (sums[end, 2] - sums[first, 2]) / area - mean * mean
    highest = 0.0
    for value in light[first:end]:
        highest = max(highest, value)
    best, valley = threshold * variance * highest, 0
    for i in range(first + 1, end):
        left = sums[i, 0] - sums[first, 0]
        sides = left * (area - left)
        between = (sums[i, 1] - sums[first, 1] - left * mean) ** 2 * (highest - light[i])
        if sides > area and between > best * sides:
            best, valley = between / sides, i
    return valley


@kernel
def _merge(sums: Array, c: Any, peaks: Array, count: int) -> int:
    """The nearest neighbours first, so that the limit on duration cuts off the sparsest tails."""
    while True:
        nearest, nearest_ns = 0, math.inf
        for i in range(1, count):
            gap_ns = _bridgeable_gap_ns(peaks[i - 1], peaks[i], sums, c)
            if gap_ns < nearest_ns:
                nearest, nearest_ns = i, gap_ns
        if not nearest:
            return count
        peaks[nearest - 1].end = peaks[nearest].end
        count -= 1
        for i in range(nearest, count):
            peaks[i] = peaks[i + 1]


@kernel
def _bridgeable_gap_ns(left: Record, right: Record, sums: Array, c: Any) -> float:
    """Infinite if the two do not merge."""
    log_area = math.log10(sums[right.end, 0] - sums[left.first, 0])
    if (right.end - left.first) * BIN_NS > c.merge_duration_ns or log_area > c.merge_gap_ns[-1, 0]:
        return math.inf
    gap_ns = (_decile(right, 0.1, sums) - _decile(left, 0.9, sums)) * BIN_NS
    return gap_ns if gap_ns < _on_curve(c.merge_gap_ns, log_area) else math.inf


@kernel
def _decile(peak: Record, share: float, sums: Array) -> int:
    level = (1 - share) * sums[peak.first, 0] + share * sums[peak.end, 0]
    i = peak.first
    while i < peak.end and sums[i, 0] < level:
        i += 1
    return i


@kernel
def _on_curve(points: Array, x: float) -> float:
    if not x > points[0, 0]:
        return points[0, 1]
    for i in range(1, len(points)):
        if x < points[i, 0]:
            slope = (points[i, 1] - points[i - 1, 1]) / (points[i, 0] - points[i - 1, 0])
            return points[i, 1] + slope * (x - points[i, 0])
    return points[-1, 1]


@kernel
def store(peak: Record, light: Array, seed: Any, c: Any, stored: Record, data: Array) -> None:
    """Downsample as strax does, and count the photoelectrons of each stored sample."""
    digitised = (peak.end - peak.first) * int(BIN_NS / DIGITISER_NS)
    factor = -(-digitised // SAMPLES)
    stored.length, stored.dt = digitised // factor, factor * DIGITISER_NS
    stored.time, stored.centre = peak.time, peak.centre
    data = data[: stored.length]
    add_resampled(light[peak.first : peak.end], 0.0, BIN_NS / stored.dt, data)
    unseen, area = peak.area, 0.0
    for i in range(len(data)):
        top, word = c.top_fraction * data[i], bits(seed, i)
        unseen -= top
        count = poisson(top, word)
        noisy = min(count * c.samples_per_hit, factor * c.top_pmts)
        variance = count * c.photoelectron_spread**2 + noisy * c.noise_pe**2
        data[i] = count + math.sqrt(variance) * normal(word)
        area += data[i]
    word = bits(seed, len(data) - SAMPLES - 1)
    count = poisson(unseen, word)
    stored.area = area + count + math.sqrt(count) * c.photoelectron_spread * normal(word)
