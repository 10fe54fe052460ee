"""Expected values are worked out by hand, in the comments."""

import math

import numpy as np
import pytest
from pytest import approx
from support import top

from cot_analyzer.featurize.uncertainty import five_parts, resample, token_entropy, trend, window_confidence
from cot_analyzer.logprobs import clean_top, pad_rows


@pytest.mark.parametrize(
    ("probabilities", "bits"),
    [
        ([1], 0),
        ([0.5, 0.5], 1),
        ([0.5, 0.25, 0.125, 0.125], 1.75),  # 0.5 + 0.5 + 0.375 + 0.375
        ([0.25, 0.25], 1),  # Not renormalised: 2 × 0.25 × 2
        ([0.125] * 8, 1.875),  # The top five only: 5 × 0.125 × 3
    ],
)
def test_token_entropy(probabilities, bits):
    assert token_entropy(top(probabilities)) == approx([bits])


def test_five_parts():
    parts = five_parts(np.array([0.0, 0.0, 1.0, 2.2]))
    assert parts.mean == approx(0.8)
    # (0.995 × 1 + 2.2) / (0.985074875 + 0.990025 + 0.995 + 1) = 3.195 / 3.970099875
    assert parts.recent == approx(0.80476565)
    # sqrt((0.64 + 0.64 + 0.04 + 1.96) / 4) = sqrt(0.82)
    assert parts.std == approx(0.90553851)
    assert (parts.high_share, parts.calm_run) == (0.25, 0.5)
    # 0.24 + 0.32190626 + 0.18110770 + 0.225 - 0.05
    assert parts.score == approx(0.91801396)
    assert parts.weight == approx(1.08930805)


def test_thresholds_are_strict():
    parts = five_parts(np.array([2.0, 0.5]))
    assert (parts.high_share, parts.calm_run) == (0, 0)


def test_a_certain_trace_has_a_finite_weight():
    parts = five_parts(np.zeros(3))
    assert (parts.score, parts.weight) == approx((-0.1, 1e9))


def test_short_trace_gets_a_window_of_a_quarter():
    # Token confidences 4, 4, 1, 3, 5, 5, 2, 4; windows of two: 4, 2.5, 2, 4, 5, 3.5, 3
    logprobs = -np.array([[c - 1, c + 1] for c in (4, 4, 1, 3, 5, 5, 2, 4)], dtype=float)
    assert window_confidence(logprobs) == approx((2, 2, 3))


def test_long_trace_gets_windows_of_2048():
    # 19 tokens of confidence 0, then 2,048 of 1: 20 windows, of which the lowest two lack 19 and 18.
    logprobs = -np.array([0.0] * 19 + [1.0] * 2048)[:, None]
    assert window_confidence(logprobs) == approx((1 - 19 / 2048, 1 - 18.5 / 2048, 1))


def test_masked_candidates_are_left_out():
    cleaned = clean_top(pad_rows([[-3.0, -9999.0, -1.0, math.nan, -math.inf], None]))
    assert cleaned[0].tolist() == [-1, -3, -math.inf, -math.inf, -math.inf]
    assert window_confidence(cleaned).tail == 2
    assert np.isnan(token_entropy(cleaned)[1])


def test_a_sample_listed_twice_counts_once_but_a_tie_stays():
    assert np.exp(clean_top(top([0.2, 0.7, 0.2], [0.9, 0.9, 0.1]))) == approx(np.array([[0.7, 0.2], [0.9, 0.1]]))
    assert clean_top(top([0.5, 0.5], [0.5, 0.5])).shape == (2, 2)


def test_trend():
    assert trend(np.array([0.0, 1.0, 2.0])) == approx((2, 1))
    # The line through 0, 2, 1 rises by 1 and explains 0.5 of a sum of squares of 2.
    assert trend(np.array([0.0, 2.0, 1.0])) == approx((1, 0.25))


def test_resample_shares_out_a_border_position():
    # (3 + 6/2) / 1.5 and (6/2 + 0) / 1.5
    assert resample(np.array([3.0, 6.0, 0.0]), 2) == approx([4, 2])
