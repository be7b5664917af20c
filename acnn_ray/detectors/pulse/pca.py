"""The classifier to beat: what the principal components of clean pulses fail to describe.

CUORE's own pulse shape cut is of this kind. Here the labels also choose its settings.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from acnn_ray.core.detector import Inputs
from acnn_ray.core.errors import InputError

_MOST_EVENTS = 6000
_COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_SPANS = (1 / 128, 1 / 32, 1 / 8, 1)
"""The shares of the window over which the residual may be summed."""
_POWERS = (0, 1, 2)
"""The residual is divided by such a power of the amplitude: 0 suits noise, 2 a wrong shape."""
_CORRELATIONS = (0.0, 0.5, 0.8)
"""How much of each sample may be taken from the next, which whitens coloured noise."""

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Residual:
    correlation: float
    mean: Floats
    components: Floats
    span: float = 1
    power: int = 0

    def __call__(self, features: Floats) -> NDArray[np.float64]:
        """Higher is cleaner."""
        return _score(_worst(self.running_sum(features), self.span), features, self.power)

    def running_sum(self, features: Floats) -> NDArray[np.float64]:
        pulses = _whitened(features, self.correlation) - self.mean
        pulses -= pulses @ self.components.T @ self.components
        return np.cumsum(np.pad(pulses**2, ((0, 0), (1, 0))), axis=1, dtype=np.float64)


def features(inputs: Inputs, amplitude: Floats) -> Floats:
    """The network's inputs, and then the amplitude."""
    usable = np.isfinite(amplitude) & (amplitude > 0)
    return np.column_stack([inputs, np.where(usable, amplitude, 1)]).astype(np.float32)


def fit(features: Floats, is_signal: NDArray[np.bool_]) -> Residual:
    """Of all the settings above, those with the best AUC on these events."""
    if is_signal.sum() < 2 or is_signal.all():
        raise InputError("The PCA baseline needs two clean pulses and a pile-up. Give more events.")
    rng = np.random.default_rng(0)
    clean = features[rng.permutation(np.flatnonzero(is_signal))[:_MOST_EVENTS]]
    classes = [rng.permutation(np.flatnonzero(is_signal == label)) for label in (True, False)]
    rows = np.concatenate([members[: _MOST_EVENTS // 2] for members in classes])
    trials = [
        _best_statistic(residual, features[rows], is_signal[rows])
        for correlation in _CORRELATIONS
        for residual in _subspaces(clean, correlation)
    ]
    return max(trials, key=lambda trial: trial[0])[1]


def _subspaces(clean: Floats, correlation: float) -> list[Residual]:
    pulses = _whitened(clean, correlation)
    # With as many components as pulses, the pulses of the fit would leave no residual at all.
    counts = [k for k in _COMPONENTS if k == 1 or 10 * k <= len(pulses)]
    pca = PCA(counts[-1], svd_solver="randomized", random_state=0).fit(pulses)
    return [Residual(correlation, pca.mean_, pca.components_[:k]) for k in counts]


def _best_statistic(
    residual: Residual, features: Floats, is_signal: NDArray[np.bool_]
) -> tuple[float, Residual]:
    running = residual.running_sum(features)
    worst = {span: _worst(running, span) for span in _SPANS}
    auc, span, power = max(
        (roc_auc_score(is_signal, _score(worst[span], features, power)), span, power)
        for span, power in product(_SPANS, _POWERS)
    )
    return auc, replace(residual, span=span, power=power)


def _whitened(features: Floats, correlation: float) -> Floats:
    """In ADC counts, where the noise is the same for every pulse."""
    return (features[:, 1:-1] - correlation * features[:, :-2]) * features[:, -1:]


def _worst(running: NDArray[np.float64], span: float) -> NDArray[np.float64]:
    """The largest sum over any stretch of that length."""
    length = max(round(span * (running.shape[1] - 1)), 1)
    return np.asarray((running[:, length:] - running[:, :-length]).max(axis=1))


def _score(residual: NDArray[np.float64], features: Floats, power: int) -> NDArray[np.float64]:
    return power * np.log(features[:, -1], dtype=np.float64) - np.log(residual + 1e-30)
