"""A particle in flight, the queue of those still to follow, and the ways to turn one."""

import math
from typing import Any

import numpy as np

from acnn_ray.detectors.xenon.kernels import Array, Record, bits, kernel, uniform
from acnn_ray.detectors.xenon.medium import ELECTRON_KEV, ROWS_PER_ROOT_KEV

PHOTON, ELECTRON, POSITRON = 0, 1, 2
DIRECT, BREMSSTRAHLUNG, FLUORESCENCE, ANNIHILATION = 0, 1, 2, 3
"""A particle's origin: the first secondary photon among its ancestors."""

PARTICLE = np.dtype(
    [(name, "f8") for name in ("x", "y", "z", "u", "v", "w", "t", "kev")]
    + [("species", "i4"), ("origin", "i4")]
)
"""Position in mm, direction, time in ns and kinetic energy."""

HISTORY = np.dtype(
    [
        ("seed", "u8"),
        ("draws", "i8"),
        ("queued", "i8"),
        ("event", "i8"),
        ("written", "i8"),
        ("first_interaction", "i8"),
        ("n_compton", "i8"),
        ("primary_path_mm", "f8"),
    ]
)
"""The bookkeeping of one event."""

QUEUE_LENGTH = 4096
"""Far more than an event makes: 4 MeV are at most 400 photons of 10 keV."""

_NS_PER_MM = 1 / 299.792458


@kernel
def draw(history: Record) -> float:
    history.draws += 1
    return uniform(bits(history.seed, history.draws))


@kernel
def look_up(table: Array, kev: float) -> Record:
    return table[min(int(math.sqrt(kev) * ROWS_PER_ROOT_KEV), len(table) - 1)]


@kernel
def depth_mm(volume: Any, particle: Record) -> float:
    """How far inside the cylinder the particle is; negative outside."""
    inward = volume.radius_mm - math.sqrt(particle.x * particle.x + particle.y * particle.y)
    return min(inward, particle.z - volume.bottom_mm, volume.top_mm - particle.z)


@kernel
def move(particle: Record, mm: float) -> None:
    particle.x += mm * particle.u
    particle.y += mm * particle.v
    particle.z += mm * particle.w
    particle.t += mm * _NS_PER_MM


@kernel
def spawn(parent: Record, species: int, kev: float, queue: Array, history: Record) -> Record:
    """A queued copy of the parent, as another particle."""
    slot = min(history.queued, len(queue) - 1)
    history.queued = slot + 1
    queue[slot] = parent
    child = queue[slot]
    child.species, child.kev = species, kev
    return child


@kernel
def azimuth(history: Record) -> tuple[float, float]:
    """The cosine and sine of a random angle, without trigonometry (von Neumann)."""
    while True:
        a, b = 2 * draw(history) - 1, draw(history)
        radius2 = a * a + b * b
        if radius2 <= 1:
            return (a * a - b * b) / radius2, 2 * a * b / radius2


@kernel
def turn(particle: Record, cosine: float, history: Record) -> None:
    """Deflect by a polar angle, in a random azimuth."""
    along, across = azimuth(history)
    sine = math.sqrt(max(1 - cosine * cosine, 0.0))
    along, across = along * sine, across * sine
    # Two axes normal to the direction, with no special case at the poles (Duff et al., 2017).
    u, v, w = particle.u, particle.v, particle.w
    sign = math.copysign(1.0, w)
    a = -1 / (sign + w)
    b = u * v * a
    particle.u = cosine * u + along * (1 + sign * u * u * a) + across * b
    particle.v = cosine * v + along * sign * b + across * (sign + v * v * a)
    particle.w = cosine * w - along * sign * u - across * v


@kernel
def beam(particle: Record, electron_kev: float, history: Record) -> None:
    """Turn by an angle that is isotropic in the rest frame of an electron of this energy."""
    beta = math.sqrt(1 - (ELECTRON_KEV / (ELECTRON_KEV + electron_kev)) ** 2)
    cosine = 2 * draw(history) - 1
    turn(particle, (cosine + beta) / (1 + beta * cosine), history)
