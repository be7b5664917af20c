"""Gammas that enter from the walls, evenly over the surface and in direction.

Few reach the fiducial volume. Each is first followed alone, without its electrons, and faces
Russian roulette as its prospects fade. Survivors are weighted by their odds, so that no bias
arises, and `transport` then replays them in full from the same seed. Any gamma with fair
prospects survives for certain, which keeps nearly all weights at 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from acnn_ray.core.detector import Sample
from acnn_ray.detectors.xenon import particles
from acnn_ray.detectors.xenon.kernels import Array, Record, bits, kernel
from acnn_ray.detectors.xenon.medium import ELECTRON_KEV, medium
from acnn_ray.detectors.xenon.particles import azimuth, depth_mm, draw, look_up, turn
from acnn_ray.detectors.xenon.primaries import PRIMARY, TRANSPORT, Primaries, quantile
from acnn_ray.detectors.xenon.settings import XenonDetector
from acnn_ray.detectors.xenon.transport import ESCAPED, interact

_QUANTILES = 4096
_LEVELS = np.linspace(0, 1, _QUANTILES + 1)
_TOO_ENERGETIC_WEIGHT = 30.0
_SAFE_PATHS = 6.0  # A photon within so many free paths of its goal is not at risk.
_SAFE_MM, _FADING_MM = 30.0, 40.0  # Likewise an electron, whose bremsstrahlung may get there.
_MINOR_SHARE = 0.05  # A smaller deposit may be an alternative S2 that passes the cut.
_LOWEST_ODDS_UNCUT = 0.125  # Without that cut, many more histories can end well.


class _Plan(NamedTuple):
    spectrum_kev: Array
    """Quantiles of the entering energy."""
    lowest: float
    """The level of the lowest quantile that can be kept."""
    highest: float
    """Above this level, a gamma is kept only if it loses energy, and so is drawn more rarely."""
    lowest_odds: float
    single_scatter: bool


def from_walls(
    detector: XenonDetector, line_kev: float, indices: range, key: int, sample: Sample | None
) -> Primaries:
    """Those of the numbered gammas that are worth following; without a sample, all of them."""
    groups, weights = np.empty(len(indices), np.uint64), np.empty(len(indices))
    photons = np.empty(len(indices), particles.PARTICLE)
    queue = np.empty(particles.QUEUE_LENGTH, particles.PARTICLE)
    plan, history = _plan(detector, line_kev, sample), np.zeros(1, particles.HISTORY)
    world = medium(detector.density_g_cm3), detector.tpc, detector.fiducial_volume
    n = _screen(
        indices.start, np.uint64(key), plan, queue, history, world, groups, photons, weights
    )
    pairs = np.zeros((n, 2), particles.PARTICLE)
    pairs[:, 0] = photons[:n]
    return Primaries(groups[:n], pairs, weights[:n])


def _plan(detector: XenonDetector, line_kev: float, sample: Sample | None) -> _Plan:
    spectrum = _entering_spectrum(line_kev, detector.wall_scattered_share)
    if sample is None:
        return _Plan(spectrum, 0.0, 1.0, 1.0, False)
    lowest, highest = 0.0, 1.0
    if sample.energy_kev:
        low, high = sample.energy_kev + detector.resolution.sigma_kev(sample.energy_kev) * (-6, 4)
        lowest = float(_LEVELS[max(int(np.searchsorted(spectrum, low)) - 2, 0)])
        highest = float(_LEVELS[min(int(np.searchsorted(spectrum, high)), _QUANTILES)])
    odds = 0.0 if sample.traditional else _LOWEST_ODDS_UNCUT
    return _Plan(spectrum, lowest, highest, odds, sample.traditional)


def _entering_spectrum(line_kev: float, scattered_share: float) -> Array:
    """The line, and below it the gammas that have made one Compton scatter on their way."""
    k = line_kev / ELECTRON_KEV
    kept = np.linspace(1 / (1 + 2 * k), 1, _QUANTILES)
    klein_nishina = kept + 1 / kept - 1 + (1 - (1 / kept - 1) / k) ** 2
    levels = _LEVELS / scattered_share if scattered_share else np.ones_like(_LEVELS)
    return line_kev * (1 - (1 - kept[0]) * (1 - quantile(klein_nishina, levels)))


@kernel
def _screen(
    first: int,
    key: Any,
    plan: _Plan,
    queue: Array,
    histories: Array,
    world: Any,
    groups: Array,
    photons: Array,
    weights: Array,
) -> int:
    history, kept = histories[0], 0
    for index in range(first, first + len(groups)):
        group = bits(key, index)
        history.seed, history.draws = bits(PRIMARY, group), 0
        _enter(photons[kept], history, world[1])
        photons[kept].kev, weight = _energy(plan, draw(history))
        luck = draw(history)
        history.seed, history.draws, history.queued = bits(TRANSPORT, group), 0, 1
        queue[0] = photons[kept]
        odds = _odds(queue, history, plan, world, luck)
        if luck < odds:
            groups[kept], weights[kept] = group, weight / odds
            kept += 1
    return kept


@kernel
def _enter(photon: Record, history: Record, tpc: Any) -> None:
    photon.species, photon.origin, photon.t = particles.PHOTON, particles.DIRECT, 0.0
    cosine, sine = azimuth(history)
    # Per unit of circumference, the side has the TPC's length as its area, and both ends its radius.
    place = draw(history) * (tpc.radius_mm - tpc.bottom_mm) - tpc.radius_mm
    if place > 0:
        radius, photon.z = tpc.radius_mm, -place
        photon.u, photon.v, photon.w = -cosine, -sine, 0.0
    else:
        on_top = place < -tpc.radius_mm / 2
        radius, photon.z = tpc.radius_mm * math.sqrt(draw(history)), 0 if on_top else tpc.bottom_mm
        photon.u, photon.v, photon.w = 0.0, 0.0, -1.0 if on_top else 1.0
    photon.x, photon.y = radius * cosine, radius * sine
    turn(photon, draw(history), history)


@kernel
def _energy(plan: _Plan, u: float) -> tuple[float, float]:
    """An entering energy and its weight."""
    level, weight = plan.lowest, 1.0
    level += u * (plan.highest - plan.lowest + (1 - plan.highest) / _TOO_ENERGETIC_WEIGHT)
    if level > plan.highest:
        weight = _TOO_ENERGETIC_WEIGHT
        level = plan.highest + (level - plan.highest) * weight
    node = min(int(level * _QUANTILES), _QUANTILES - 1)
    below, above = plan.spectrum_kev[node], plan.spectrum_kev[node + 1]
    return below + (level * _QUANTILES - node) * (above - below), weight


@kernel
def _odds(queue: Array, history: Record, plan: _Plan, world: Any, luck: float) -> float:
    """The lowest odds of survival along the first photon's path, or the first under `luck`."""
    table, tpc, fiducial = world
    photon = queue[0]
    minor_kev = _MINOR_SHARE * photon.kev
    log_luck = math.log(luck) if luck >= plan.lowest_odds else -math.inf
    log_odds, of_electrons, moment = 0.0, -math.inf, 0.0
    while photon.kev > 0 and log_odds > log_luck:
        kev = photon.kev
        outcome = interact(photon, queue, history, table, tpc)
        outside_mm = -depth_mm(fiducial, photon)
        if outcome != ESCAPED and kev - photon.kev > minor_kev:
            of_electrons = max(of_electrons, (_SAFE_MM - outside_mm) / _FADING_MM)
            moment += outside_mm * (kev - photon.kev)
        of_photon = -math.inf
        if photon.kev > 0:
            # In a single S2, what was left outside must be outweighed by going deeper.
            goal_mm = outside_mm + (moment / photon.kev if plan.single_scatter else 0.0)
            of_photon = _SAFE_PATHS - goal_mm / look_up(table, photon.kev).photon_path_mm
        log_odds = min(log_odds, max(of_photon, of_electrons))
    return max(math.exp(log_odds), plan.lowest_odds)
