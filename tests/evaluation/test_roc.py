from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from acnn_ray.evaluation import agreement, figures, roc, working_point
from acnn_ray.evaluation.mismatch import acceptance_shifts
from acnn_ray.evaluation.roc import Scores
from acnn_ray.evaluation.settings import Cut

tied_and_weighted = st.lists(
    st.tuples(st.integers(0, 6), st.integers(1, 5)), min_size=1, max_size=30
)


def normal(rng, mean, n, sigma=1):
    return Scores.of(rng.normal(mean, sigma, n), rng.uniform(0.2, 1, n))


@given(tied_and_weighted, tied_and_weighted)
def test_figures_are_scikit_learns(signal, background):
    values, weights = np.array(signal + background, float).T
    label = np.r_[np.ones(len(signal)), np.zeros(len(background))]
    events = {"score": values, "weight": weights, "is_signal": label}
    both = roc.classes(events)
    assert roc.auc(*both)[0] == pytest.approx(roc_auc_score(label, values, sample_weight=weights))

    def fpr_at_90(positive, scores):
        fpr, tpr, _ = roc_curve(positive, scores, sample_weight=weights, drop_intermediate=False)
        return fpr[np.argmax(tpr >= 0.9 - 1e-12)]

    assert roc.rejection(*both)[0] == pytest.approx(1 - fpr_at_90(label, values), abs=1e-12)
    found = figures.false_alarms(events, "score")["fpr_at_90_tpr"]
    assert found == pytest.approx(fpr_at_90(1 - label, -values), abs=1e-12)


@pytest.mark.parametrize(
    ("figure", "truth"),
    [(roc.auc, stats.norm.cdf(1.5 / 2**0.5)), (roc.rejection, stats.norm.cdf(1.5 - 1.28155))],
)
def test_errors_are_the_scatter_of_repeated_samples(figure, truth):
    rng = np.random.default_rng(1)
    samples = [figure(normal(rng, 1.5, 1000), normal(rng, 0, 1500)) for _ in range(500)]
    values, errors = np.transpose(samples)
    assert values.mean() == pytest.approx(truth, abs=0.004)
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def test_calibration_finds_the_true_log_odds():
    rng = np.random.default_rng(2)
    label = rng.integers(0, 2, 40_000)
    x = rng.normal(2.0 * label)  # the log odds are 2 x - 2
    events = {"logit": 7 * x + 3, "is_signal": label, "weight": np.ones(len(x))}
    slope, offset = working_point.calibration(events)
    assert (7 * slope, 3 * slope + offset) == pytest.approx((2, -2), abs=0.05)


def test_categories_are_the_best_of_all_choices():
    rng = np.random.default_rng(3)
    signal, background = normal(rng, 1, 20_000), normal(rng, 0, 20_000)

    def worth(edges):
        s, b = signal.shares(edges), background.shares(edges)
        return np.sum(s**2 / (0.95 * b + 0.05 * s))

    edges = working_point.choose_edges(signal, background, Cut(categories=3))
    candidates = signal.threshold(np.linspace(0.97, 0.05, 24))
    assert len(edges) == 2
    assert worth(edges) >= max(worth(pair) for pair in combinations(candidates, 2))
    assert working_point.choose_edges(signal, background, Cut()) == []


def test_an_optimised_cut_is_at_the_closed_forms_maximum():
    rng = np.random.default_rng(4)
    cut = Cut(optimise=True, single_site_share=0)
    signal, background = normal(rng, 1, 200_000, 0.5), normal(rng, 0, 200_000)
    grid = np.linspace(-1, 2, 3001)
    best = grid[np.argmax(stats.norm.sf(grid, 1, 0.5) ** 2 / stats.norm.sf(grid))]
    assert working_point.choose_threshold(signal, background, cut) == pytest.approx(best, abs=0.08)


def test_goodness_of_fit_is_uniform_for_equal_distributions_and_sees_a_shift():
    rng = np.random.default_rng(5)

    def p_value(mean):
        return agreement.goodness_of_fit(normal(rng, mean, 800), normal(rng, 0, 3000), 20)[
            "p_value"
        ]

    assert stats.kstest([p_value(0) for _ in range(300)], "uniform").pvalue > 0.01
    assert p_value(0.4) < 1e-5


def test_a_shift_compares_the_same_events():
    def sample(groups, scores):
        ones = np.ones(len(groups))
        return {
            "group": np.array(groups),
            "score": np.array(scores),
            "weight": ones,
            "is_signal": ones,
        }

    nominal = sample([1, 2, 3, 4, 5], [0.9, 0.9, 0.9, 0.9, 0.1])
    varied = sample([1, 2, 3, 4, 6], [0.9, 0.9, 0.9, 0.1, 0.9])
    assert acceptance_shifts(nominal, {"up": varied}, 0.5) == {"up": -0.25}
