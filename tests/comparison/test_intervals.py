import math

import numpy as np
import pytest
from scipy import stats

from cot_analyzer.comparison.intervals import estimate, holm

TRIALS = 1000


def problems_like(name, rng, count):
    """Each problem's rate on the original, its rate under the family, and its cluster."""
    rates, clusters = rng.uniform(0.5, 1, count), np.arange(count)
    if name == "no effect":
        return rates, rates, clusters
    if name == "an even drop":
        return rates, rates - 0.2, clusters
    if name == "one problem in ten collapses":
        return np.full(count, 0.99), np.where(rng.random(count) < 0.1, 0.05, 0.99), clusters
    clusters = np.sort(rng.choice(count // 4, count, p=np.arange(1, count // 4 + 1) / sum(range(count // 4 + 1))))
    return rates, rates - rng.uniform(0, 0.4, count // 4)[clusters], clusters


TRUE_DROPS = {"no effect": 0, "an even drop": 0.2, "one problem in ten collapses": 0.094, "uneven groups": 0.2}


@pytest.mark.parametrize("samples", [1, 8])
@pytest.mark.parametrize("count", [12, 40, 160])
@pytest.mark.parametrize("name", TRUE_DROPS)
def test_the_interval_covers_the_true_drop(name, count, samples):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        before, after, clusters = problems_like(name, rng, count)
        drops = (rng.binomial(samples, before) - rng.binomial(samples, after)) / samples
        low, high = estimate(drops, clusters).interval()
        covered += low <= TRUE_DROPS[name] <= high
    print(f"{name}, {count} problems, {samples} samples: {covered / TRIALS:.1%}")
    # Three standard errors of the simulation below 95%, and with many problems not far above it either.
    assert 0.93 <= covered / TRIALS <= (0.98 if count == 160 else 1)


@pytest.mark.parametrize("count", [20, 100])
def test_the_smallest_detectable_drop_is_found_about_four_times_in_five(count):
    rng = np.random.default_rng(0)
    noises = rng.normal(0, 0.3, (TRIALS, count))
    size = np.mean([estimate(noise, range(count)).smallest_detectable() for noise in noises])
    assert 0.75 <= np.mean([estimate(noise + size, range(count)).interval()[0] > 0 for noise in noises]) <= 0.88


def test_symmetric_data_give_students_interval_and_p_value():
    values = [-0.6, -0.3, 0.3, 0.3, 0.9, 1.2] * 5
    found, test = estimate(values, range(30)), stats.ttest_1samp(values, 0)
    assert found.interval() == pytest.approx(tuple(test.confidence_interval()))
    assert found.p_value == pytest.approx(test.pvalue, rel=1e-3)


def test_ten_problems_that_all_hold_do_not_prove_that_none_breaks():
    limit = stats.beta.ppf(0.975, 0.5, 10.5)
    assert estimate([0.0] * 10, range(10)).interval() == pytest.approx((-0.1 * limit, limit))


def test_copies_within_a_cluster_add_no_certainty():
    values = [0.1, -0.5, 0.9, 0.4]
    assert estimate(values * 9, [*range(4)] * 9).interval() == pytest.approx(estimate(values, range(4)).interval())


def test_two_clusters_give_no_interval():
    found = estimate([1.0] * 10, [0, 1] * 5)
    assert (found.interval(1), found.p_value, found.smallest_detectable()) == ((-1, 1), 1, math.inf)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []
