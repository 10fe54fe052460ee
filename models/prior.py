"""Fits the parameters of the counts' prior, and prints them. Usage: python models/prior.py CORPORA

How noisy the original is comes from the challenge's official labels, since the pools have few originals, most of them
greedy. The families' parameters come from draws of the pools, whose noisy labels ask for ever more caution. So only
values are tried under which the trees cannot overturn a required verdict. `likeness` is set to the same end.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import expit

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.records import Floats
from cot_analyzer.training.dataset import Dataset, build_dataset
from cot_analyzer.training.examples import read_examples
from cot_analyzer.training.fit import balanced_weights
from cot_analyzer.verdict.classifier import TRACE_BOUND
from cot_analyzer.verdict.counts import RATES, Prior, rate_prior

OFFICIAL_SAMPLES = 32
# The share of labels taken to be wrong: two halves of our corpus's label rollouts disagree this often.
FLIPPED = 0.15
SLACKS = (0.007, 0.014, 0.028, 0.056)
MILDNESSES = (-0.5, 0.0, 0.4, 0.8, 1.6, 3.2)
OUR_POOL = Path(__file__).parent.parent / "data" / "rollouts.parquet"


def fit_noise(solve_rates: Floats) -> float:
    right = (solve_rates * OFFICIAL_SAMPLES).round()[:, None]
    likelihood = RATES**right * (1 - RATES) ** (OFFICIAL_SAMPLES - right)
    best = minimize_scalar(lambda noise: -np.log(likelihood @ rate_prior(noise)).sum(), bounds=(0.01, 3))
    return round(float(best.x), 3)


def counts_of(*families: tuple[int, int]) -> AnswerCounts:
    """From the rollouts that keep and lose the answer, of the original and then of one variant per family."""
    original, *others = (FamilyCount("", *family, samples=[family]) for family in families)
    return AnswerCounts("", False, original, others)


def holds_required_verdicts(prior: Prior) -> bool:
    """Those with the least room to spare. See docs/method.md."""
    at_least = {0.9: counts_of(*[(10, 0)] * 5), 0.5: counts_of(*[(32, 8)] * 5)}
    one_broken = counts_of(*[(40, 0)] * 4, (24, 16))
    holds = [expit(prior.log_odds(counts) - TRACE_BOUND) >= least for least, counts in at_least.items()]
    return all(holds) and expit(prior.log_odds(one_broken) + TRACE_BOUND) <= 0.05


def fit_families(prior: Prior, data: Dataset) -> Prior:
    weights = balanced_weights(data)
    for source in np.unique(data.sources):
        weights[data.sources == source] /= max(weights[data.sources == source].sum(), 1) ** 0.5

    def loss(tried: Prior) -> float:
        p_robust = FLIPPED + (1 - 2 * FLIPPED) * expit([tried.log_odds(each) for each in data.counts])
        return float(np.average(-np.log(np.where(data.robust, p_robust, 1 - p_robust)), weights=weights))

    grid = (replace(prior, slack=slack, mildness=mildness) for slack in SLACKS for mildness in MILDNESSES)
    return min(filter(holds_required_verdicts, grid), key=loss)


def main(corpora: Path) -> None:
    official = pl.read_csv(corpora / "challenge" / "measured.csv")
    noises = [fit_noise(official.filter(is_robust=side)["solve_rate_32"].to_numpy()) for side in (True, False)]
    data = build_dataset(read_examples([*sorted(corpora.glob("*/pool.parquet")), OUR_POOL], None, seed=0))
    telling = ~data.unsolved & np.array([bool(each.families) for each in data.counts])
    print(f"{fit_families(Prior(*noises), data.take(telling))}\non {telling.sum()} draws with variants.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
