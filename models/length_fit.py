"""Fits the estimate of a trace's whole length from its beginning, and prints its constants and how well it ranks.

Usage: python -m models.length_fit CORPORA
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from cot_analyzer.featurize.cutting import cut_short
from cot_analyzer.featurize.whole_length import Cues, cues_of
from cot_analyzer.traces.trace import Trace
from models.capped_cases import long_rollouts

CUTS = (512, 1024, 2048, 4096, 8192)
MAX_PER_CASE = 16
CUES = list(Cues._fields)
# Traces are compared within these, since a verdict knows the LLM and the cap.
ALIKE = ["corpus", "llm", "cut"]


def cut_copies(corpora: Path) -> pl.DataFrame:
    rows, taken = [], Counter()
    for corpus, rollouts in long_rollouts(corpora).items():
        for rollout in sorted(rollouts, key=lambda rollout: rollout.fingerprint):
            whole = Trace(rollout)
            if whole.truncated or not whole.shows_thinking or taken[corpus, rollout.key] == MAX_PER_CASE:
                continue
            taken[corpus, rollout.key] += 1
            for cut in CUTS:
                short = Trace(cut_short(rollout, cut))
                if short.truncated:
                    where = {"corpus": corpus, "llm": rollout.key.model_id, "problem": rollout.key.problem_id}
                    ratio = np.log(whole.length / short.length)
                    rows.append(where | {"cut": cut, "ratio": ratio} | cues_of(short)._asdict())
    # A corpus weighs as the root of its size.
    return pl.DataFrame(rows).with_columns(weight=pl.len().over("corpus").pow(-0.5))


def slopes(centred: pl.DataFrame) -> np.ndarray:
    cues, weights = centred[CUES].to_numpy(), centred["weight"].to_numpy()
    spread = cues.std(axis=0)
    model = Ridge(0.2 * weights.sum(), fit_intercept=False).fit(cues / spread, centred["ratio"], weights)
    return model.coef_ / spread


def main(corpora: Path) -> None:
    copies = cut_copies(corpora)
    centred = copies.with_columns(pl.col(*CUES, "ratio") - pl.col(*CUES, "ratio").mean().over(ALIKE))
    estimates = np.empty(len(copies))
    for train, test in GroupKFold(5).split(centred, groups=centred["problem"]):
        estimates[test] = centred[test][CUES].to_numpy() @ slopes(centred[train])
    ranks = {name: pl.corr(name, "ratio", method="spearman").round(2) for name in ("estimate", *CUES)}
    ranked = centred.with_columns(estimate=estimates).group_by("corpus").agg(pl.len(), **ranks)
    print("Rank correlation with the whole length, within LLM and cut. `estimate` is held out by problem.")
    print(ranked.sort("corpus"))
    usual = np.average(copies[["ratio", *CUES]].to_numpy(), axis=0, weights=copies["weight"]).round(3).tolist()
    print(f"USUAL_LOG_RATIO = {usual[0]}")
    print(f"USUAL_CUES = {Cues(*usual[1:])}")
    print(f"SLOPES = {Cues(*slopes(centred).round(3).tolist())}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
