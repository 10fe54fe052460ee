"""Fits the counts' prior, and stores it in the shipped classifiers. Usage: python models/prior.py CORPORA

It maximises the likelihood of the counts of real cases that have many samples, each corpus weighing as the root of its
size. No label is used. Only priors are allowed that give the `REQUIRED` verdicts, whatever the traces add.
"""

import math
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit, logit

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.io.classifiers import load_classifier, save_classifier
from cot_analyzer.io.rollouts import read_cases
from cot_analyzer.records import ORIGINAL
from cot_analyzer.traces.tally import tally_with_gold
from cot_analyzer.verdict.classifier import SHIPPED, SHIPPED_FOR_BUNDLE, TRACE_BOUND, UNKNOWN_LLM_TRACE_BOUND
from cot_analyzer.verdict.prior import Prior, Samples

# In log odds, so that rounding the fitted values breaks no requirement.
MARGIN = 0.02
# These corpora are cleaner than an LLM on hard problems is, so the fit may not rule noise out.
BOUNDS = {each.name: (0.01, 0.99) for each in fields(Prior)} | {"clean": (0.01, 0.6), "noise": (0.02, 0.99)}
OUR_POOL = Path(__file__).parent.parent / "data" / "rollouts.parquet"
# The samples of the original and of each family, and the lowest and highest probability allowed. See docs/method.md.
REQUIRED: list[tuple[list[Samples], float, float]] = [
    ([(10, 0)] * 5, 0.9, 1),
    ([(40, 0)] * 4 + [(24, 16)], 0, 0.05),
    ([(1, 0)] + [(0, 1)] * 4, 0, 0.3),
    ([(32, 8)] * 5, 0.5, 1),
    ([(10, 0)] * 40 + [(0, 10)], 0, 0.03),
]
REQUIRED_IF_UNKNOWN: list[tuple[list[Samples], float, float]] = [
    ([(1000, 0), (0, 1)], 0.1, 0.9),
    ([(1, 0), (2, 0)], 0.1, 0.9),
    # Sampling must not stop here: a family that keeps the answer 35% of the time does so thrice in 4% of the cases.
    ([(2, 0)] + [(3, 0)] * 3, 0, 0.95),
]


def opinion_counts(corpora: Path) -> list[list[Samples]]:
    cases = []
    for case in pl.read_parquet(corpora / "opinions" / "answers.parquet").partition_by("problem_id"):
        usual = case.filter(perturbation=ORIGINAL)["answer"].mode().min()
        counted = case.group_by("perturbation").agg(kept=(pl.col("answer") == usual).sum(), tries=pl.len())
        samples = {family: (kept, tries - kept) for family, kept, tries in counted.rows()}
        cases.append([samples.pop(ORIGINAL), *samples.values()])
    return cases


def pool_counts(path: Path) -> list[list[Samples]]:
    cases = []
    for rollouts in read_cases(path, None).values():
        counts = tally_with_gold(rollouts, math_verify).counts
        if counts.original and counts.is_solved and counts.tested:
            cases.append([family.evidence for family in (counts.original, *counts.tested)])
    return cases


def shortfall(prior: Prior) -> float:
    """By how many log odds the required verdicts are missed."""
    missed = 0.0
    for required, bound in ((REQUIRED, TRACE_BOUND), (REQUIRED_IF_UNKNOWN, UNKNOWN_LLM_TRACE_BOUND)):
        for (original, *families), lowest, highest in required:
            log_odds = prior.evidence(original, families).log_odds
            missed += max(logit(lowest) - (log_odds - bound - MARGIN), 0)
            missed += max(log_odds + bound + MARGIN - logit(highest), 0)
    return missed


def fit(corpora: list[list[list[Samples]]]) -> Prior:
    def loss(logits: np.ndarray) -> float:
        prior = Prior(*expit(logits).tolist())
        total = 0.0
        for cases in corpora:
            total -= sum(prior.evidence(original, families).total for original, *families in cases) / math.sqrt(
                len(cases)
            )
        return total + 1000 * shortfall(prior)

    start = logit([0.55, 0.03, 0.7, 0.1, 0.4, 0.6, 0.45])
    best = minimize(
        loss,
        start,
        method="Nelder-Mead",
        bounds=logit(list(BOUNDS.values())),
        options={"maxfev": 800, "adaptive": True},
    )
    return Prior(*expit(best.x).round(3).tolist())


def main(corpora: Path) -> None:
    prior = fit([opinion_counts(corpora), pool_counts(OUR_POOL), pool_counts(corpora / "aime" / "pool.parquet")])
    print(prior)
    for folder in (SHIPPED, SHIPPED_FOR_BUNDLE):
        save_classifier(replace(load_classifier(folder), prior=prior), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
