"""Fits the parameters of the counts' prior, and prints them. Usage: python models/prior.py CORPORA

How noisy the original is comes from the challenge's official labels, since the pools have few originals, most of them
greedy. The families' parameters come from draws of the pools. `likeness` is not fitted: the pools ask for more, but
then ten samples of each of four variants could never make a case sure.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from cot_analyzer.api.examples import read_examples
from cot_analyzer.learning.counts import RATES, Prior, rate_prior
from cot_analyzer.learning.dataset import Dataset, build_dataset
from cot_analyzer.learning.fit import balanced_weights
from cot_analyzer.records import Floats

OFFICIAL_SAMPLES = 32
OUR_POOL = Path(__file__).parent.parent / "data" / "rollouts.parquet"


def fit_noise(solve_rates: Floats) -> float:
    right = (solve_rates * OFFICIAL_SAMPLES).round()[:, None]
    likelihood = RATES**right * (1 - RATES) ** (OFFICIAL_SAMPLES - right)
    best = minimize_scalar(lambda noise: -np.log(likelihood @ rate_prior(noise)).sum(), bounds=(0.01, 3))
    return round(float(best.x), 3)


def fit_families(prior: Prior, data: Dataset) -> tuple[Prior, float]:
    """Also gives the share of labels that the fit takes to be flipped, as few rollouts decide each."""
    weights = balanced_weights(data)
    for source in np.unique(data.sources):
        weights[data.sources == source] /= max(weights[data.sources == source].sum(), 1) ** 0.5

    def candidate(point: Floats) -> tuple[Prior, float]:
        slack, mildness = np.exp(point[:2]).tolist()
        return replace(prior, slack=slack, mildness=mildness - 1), float(expit(point[2]))

    def loss(point: Floats) -> float:
        tried, flipped = candidate(point)
        p_robust = flipped + (1 - 2 * flipped) * expit([tried.log_odds(each) for each in data.counts])
        return float(np.average(-np.log(np.where(data.robust, p_robust, 1 - p_robust)), weights=weights))

    return candidate(minimize(loss, [-3.5, 0.5, -1.5], method="L-BFGS-B", tol=1e-6).x)


def main(corpora: Path) -> None:
    official = pl.read_csv(corpora / "challenge" / "measured.csv")
    noises = [fit_noise(official.filter(is_robust=side)["solve_rate_32"].to_numpy()) for side in (True, False)]
    data = build_dataset(read_examples([*sorted(corpora.glob("*/pool.parquet")), OUR_POOL], None, seed=0))
    telling = ~data.unsolved & np.array([bool(each.families) for each in data.counts])
    prior, flipped = fit_families(Prior(*noises), data.take(telling))
    print(f"{prior}\non {telling.sum()} draws with variants, taking {flipped:.0%} of their labels to be flipped.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
