"""The model of the counts, against its definition."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.traces.counts import AnswerCounts, FamilyCount
from cot_analyzer.verdict.prior import chance_solved

PRIOR = load_classifier().prior


def log_odds(original, *families):
    return PRIOR.evidence(original, families).log_odds


def test_the_evidence_is_the_sum_over_which_families_are_broken():
    rates = (np.arange(100) + 0.5) / 100

    def likelihood(kept, lost):
        return rates**kept * (1 - rates) ** lost

    original, families = (5, 1), [(3, 0), (1, 4), (2, 2)]
    by_pattern = {}
    for broken in product((False, True), repeat=3):
        given_rate = np.exp(PRIOR.of_original) * likelihood(*original)[50:]
        for is_broken, samples in zip(broken, families, strict=True):
            given_rate = given_rate * ((PRIOR.of_broken if is_broken else PRIOR.of_intact) @ likelihood(*samples))
        by_pattern[broken] = given_rate.sum()
    robust = by_pattern.pop((False, False, False))
    weights = [PRIOR.breadth ** sum(each) / math.comb(3, sum(each)) for each in by_pattern]
    spurious = np.average(list(by_pattern.values()), weights=weights)
    expected = math.log((1 - PRIOR.broken) * robust), math.log(PRIOR.broken * spurious)
    assert PRIOR.evidence(original, families) == pytest.approx(expected)


def test_without_a_tested_family_the_counts_say_nothing():
    noisy = FamilyCount("original", kept=6, changed=4, samples=((6, 4),))
    assert PRIOR.log_odds(AnswerCounts("7", noisy)) == 0
    assert PRIOR.log_odds(AnswerCounts("7", noisy, (FamilyCount("typos", cut_off=9),))) == 0


def test_misses_that_are_spread_evenly_are_noise_though_three_originals_agreed():
    assert log_odds((3, 0), *[(16, 4)] * 3) > 2
    assert log_odds((3, 0), (20, 0), (20, 0), (8, 12)) < -3


def test_one_broken_family_does_not_hide_among_many():
    assert log_odds((10, 0), *[(10, 0)] * 60, (0, 10)) < -5


def test_the_originals_own_noise_explains_a_family():
    assert log_odds((40, 0), *[(28, 12)] * 4) < -1 and log_odds((28, 12), *[(28, 12)] * 4) > 3


def test_a_family_that_helps_does_not_make_the_others_look_broken():
    assert log_odds((30, 20), (30, 20), (50, 0)) > 2


@given(st.lists(st.tuples(st.integers(0, 20_000), st.integers(0, 20_000)), min_size=2, max_size=6))
def test_any_counts_give_finite_odds_in_any_order(samples):
    original, *families = samples
    assert math.isfinite(log_odds(original, *families))
    assert log_odds(original, *families) == log_odds(original, *reversed(families))


def test_probabilities_hold_for_a_simulated_llm():
    """Right 97% of the time, and in half of the cases only 50% under one of four families, with eight tries of each."""
    rng = np.random.default_rng(0)
    robust = np.arange(400) % 2 == 0
    rates = np.where(robust[:, None] | (np.arange(4) > 0), 0.97, 0.5)
    odds = np.array([log_odds((8, 0), *[(k, 8 - k) for k in rng.binomial(8, row).tolist()]) for row in rates])
    odds -= math.log((1 - PRIOR.broken) / PRIOR.broken)
    assert ((1 / (1 + np.exp(-odds)) - robust) ** 2).mean() < 0.08


@pytest.mark.parametrize(("samples", "chance"), [((0, 0), 1 / 2), ((1, 1), 1 / 2), ((0, 1), 1 / 4), ((1, 2), 5 / 16)])
def test_the_chance_of_a_rate_above_one_half(samples, chance):
    assert chance_solved(samples) == pytest.approx(chance, abs=1e-3)
