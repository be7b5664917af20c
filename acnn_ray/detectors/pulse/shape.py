"""The pulse of unit height, as a table."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import besselap

from acnn_ray.detectors.pulse.settings import Shape

_POINTS = 2**16
_LIFETIMES = 16


class Template(NamedTuple):
    time_ms: NDArray[np.float64]
    """0 where the pulse reaches half of its height."""
    height: NDArray[np.float64]
    peak_ms: float

    def at(self, time_ms: NDArray[np.float64], rise: float, decay: float) -> NDArray[np.float64]:
        """The pulse with its edges lengthened by these factors. They join at the flat peak."""
        past_peak = time_ms - rise * self.peak_ms
        warped = self.peak_ms + past_peak * np.where(past_peak < 0, 1 / rise, 1 / decay)
        return np.interp(warped, self.time_ms, self.height, left=0, right=0)


@lru_cache
def template(shape: Shape) -> Template:
    """The inverse Fourier transform of the thermal pulse times its two filters."""
    bessel_ms = 1e3 / (2 * np.pi * shape.bessel_hz)
    dt_ms = _LIFETIMES * max(shape.slow_decay_ms, shape.rc_ms, bessel_ms) / _POINTS
    s = 2j * np.pi * np.fft.rfftfreq(_POINTS, dt_ms)
    thermal = (
        shape.fast_share / (s + 1 / shape.fast_decay_ms)
        + (1 - shape.fast_share) / (s + 1 / shape.slow_decay_ms)
        - 1 / (s + 1 / shape.rise_ms)
    )
    _, poles, gain = besselap(6, norm="mag")
    bessel = gain / np.prod(s[:, None] * bessel_ms - poles, axis=1)
    height = np.fft.irfft(thermal * bessel / (1 + s * shape.rc_ms))
    peak = height.argmax()
    height /= height[peak]
    half = np.interp(0.5, height[: peak + 1], np.arange(peak + 1))
    time_ms = (np.arange(_POINTS) - half) * dt_ms
    return Template(time_ms, height, float(time_ms[peak]))
