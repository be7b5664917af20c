"""Median limits without toys, and the scans that they make cheap."""

from typing import Any

import numpy as np

from acnn_ray.inference.analysis import Classifier, analysis
from acnn_ray.inference.bands import finite, gain, half_life_yr
from acnn_ray.inference.likelihood import Data, Likelihood
from acnn_ray.inference.rules import FEW_COUNTS, Procedure, asymptotic_rule
from acnn_ray.inference.settings import Sensitivity
from acnn_ray.inference.spectra import Spectra

_EXPOSURE_SHARES = np.geomspace(0.1, 10, 21)
_CONSTRAINTS = (0.0, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, None)
_MOST_CUTS = 25


def asimov_limit(
    likelihood: Likelihood, how: Procedure | None = None, background: Data | None = None
) -> float | None:
    """The limit on mu from the background-only Asimov data set, by the asymptotic formulae."""
    how = how or Procedure()
    rule = asymptotic_rule(likelihood, how.method, how.confidence_level)
    data = background or likelihood.asimov(likelihood.nominal())
    return finite(likelihood.solve(rule, data).value[0])


def exposure_scan(likelihood: Likelihood, exposure_kg_yr: float, how: Procedure) -> dict[str, Any]:
    """The constraints stay as they are."""
    scaled = [likelihood.scaled(share) for share in _EXPOSURE_SHARES]
    return {
        "exposure_kg_yr": (exposure_kg_yr * _EXPOSURE_SHARES).tolist(),
        "half_life_yr": [half_life_yr(asimov_limit(one, how)) for one in scaled],
        "few_counts": [one.effective_background < FEW_COUNTS for one in scaled],
    }


def cut_scan(
    settings: Sensitivity, spectra: Spectra, classifier: Classifier, how: Procedure
) -> list[dict[str, Any]]:
    cuts = sorted(cut for cut in classifier.efficiencies.scan if min(cut) > 0)
    without = asimov_limit(analysis(settings, spectra).likelihood, how)
    rows = []
    for index in np.linspace(0, len(cuts) - 1, min(len(cuts), _MOST_CUTS)).round().astype(int):
        signal, background = cuts[index]
        cut = analysis(settings, spectra, classifier.with_cut(signal, background))
        rows.append(
            {
                "signal_acceptance": signal,
                "background_acceptance": background,
                "gain": gain(without, asimov_limit(cut.likelihood, how)),
                "counting_gain": signal / background**0.5 - 1,
            }
        )
    return rows


def constraint_scan(
    settings: Sensitivity, spectra: Spectra, classifier: Classifier
) -> dict[str, Any]:
    """The one-sided gain against the constraint on the largest background of the ROI."""
    name = max(settings.active_backgrounds, key=lambda name: spectra.in_roi(spectra.nominal[name]))
    how = Procedure(method="profile", confidence_level=settings.confidence_level)
    gains = []
    for constraint in _CONSTRAINTS:
        changed = settings.changed({"backgrounds": {name: {"constraint": constraint}}})
        both = analysis(changed, spectra), analysis(changed, spectra, classifier)
        gains.append(gain(*(asimov_limit(one.likelihood, how) for one in both)))
    return {
        "background": name,
        "own_constraint": settings.active_backgrounds[name].constraint,
        "constraint": list(_CONSTRAINTS),
        "gain": gains,
    }
