"""Cross-validates the bundle's classifier on capped cases, and with a second argument saves it in that folder.

Usage: python -m models.bundle_study CORPORA [OUT]
"""

import math
import sys
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from cot_analyzer.featurize import guesses, unfinished
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import count_answers
from cot_analyzer.featurize.stability import compute
from cot_analyzer.io.classifiers import save_classifier
from cot_analyzer.recipe import load_recipe, storable
from cot_analyzer.records import Floats
from cot_analyzer.training.dataset import Dataset, FeatureRow, LabelRow, Pair
from cot_analyzer.training.fit import FOLDS, Learner, fit, folds
from cot_analyzer.training.metrics import auroc
from cot_analyzer.training.results import by_corpus, dataset_for, describe_training
from cot_analyzer.training.validation import OURS, Prediction
from cot_analyzer.verdict.inputs import WHOLE_LENGTH, References
from models.capped_cases import CappedCase, cut_mgsm_cases, forced_cases, official_cases

# `anchor` acts through the estimated length: its usual value is known for two caps only.
OFFERED = [*(feature.name for feature in unfinished.ANSWER_FEATURES), WHOLE_LENGTH]
# Larger trees than usual: what a feature says depends on how deep the cap lets a trace go.
LEARNER = Learner(OFFERED, rounds=600, leaves=8)
SOURCES = {"forced": "forced", "mgsm": "mgsm", "official": "the challenge's labels, with simulated traces"}
SHOWN = ("corpus", "method", "cases", "within_auroc", "within_auroc_low", "within_auroc_high", "balanced_accuracy")


def pair_of(capped: CappedCase) -> Pair:
    case = Case(capped.rollouts)
    values = compute(case) | unfinished.of_texts(case)
    row = FeatureRow(case.key, values, group=capped.group, counts=count_answers(case))
    return row, LabelRow(case.key, capped.is_robust, source=capped.corpus, drawn=True)


def usual_lengths(data: Dataset, log_lengths: Floats) -> References:
    """Per LLM, midway between its two classes. Their gap is pooled, since some LLMs have only two spurious rows."""
    references = {}
    official = np.char.startswith(data.sources, "official")
    for part in (official, np.char.startswith(data.sources, "forced"), np.char.startswith(data.sources, "mgsm")):
        llms = sorted(set(data.llms[part].tolist()))
        members = np.column_stack([data.llms[part] == llm for llm in llms])
        design = np.column_stack([members, 0.5 - data.robust[part]])
        *middles, _ = np.linalg.lstsq(design, log_lengths[part])[0].tolist()
        references |= {llm: {WHOLE_LENGTH: middle} for llm, middle in zip(llms, middles, strict=True)}
    return references


def held_out(data: Dataset, log_lengths: Floats) -> dict[str, Prediction]:
    """The usual lengths come from the training folds too."""
    ours, in_default, unknown = np.full((3, len(data)), np.nan)
    for train, test in folds(data, FOLDS, 0):
        references = usual_lengths(data.take(train), log_lengths[train])
        model, part = fit(data.take(train), replace(LEARNER, references=references)), data.take(test)
        uses = (ours, replace(model, knows_solved=True)), (in_default, model), (unknown, replace(model, references={}))
        for p_robust, used in uses:
            p_robust[test] = used.assess(part.values, part.llms.tolist(), part.counts.tolist()).probability()
    nothing = np.full(len(data), np.nan)
    return {
        OURS: Prediction(ours, ours),
        "in the default classifier": Prediction(in_default, in_default),
        "there, for an unknown LLM": Prediction(unknown, unknown),
        "majority share": Prediction(data.column("majority_share"), nothing),
        "whole length, uncut": Prediction(-log_lengths, nothing),
    }


def by_llm(data: Dataset, p_robust: Floats) -> pl.DataFrame:
    """On the official rows. `called_robust` is for a test with half of each class."""
    rows = []
    for llm in np.unique(data.llms[data.sources == "official, at our caps"]):
        own = (data.llms == llm) & (data.sources == "official, at our caps")
        robust, spurious = ((p_robust[own & (data.robust == label)] >= 0.5).mean() for label in (True, False))
        (ranked,) = auroc(p_robust[own], data.robust[own], data.llms[own], np.ones((1, own.sum())))
        figures = {"called_robust": (robust + spurious) / 2, "balanced_accuracy": (robust + 1 - spurious) / 2}
        rows.append({"llm": str(llm), "auroc": ranked} | figures)
    return pl.DataFrame(rows)


def main(corpora: Path, out: Path | None = None) -> None:
    pairs, plain_pairs, lengths = [], [], []
    for capped in chain(forced_cases(corpora), cut_mgsm_cases(corpora), official_cases(corpora)):
        pairs.append(pair_of(capped))
        # The stock answers were chosen by looking at the official rows, which no fold can undo.
        with patch.object(guesses, "STOCK_ANSWERS", frozenset()):
            plain_pairs.append(pair_of(capped))
        lengths.append(math.log(capped.whole_tokens))
    data, log_lengths = dataset_for(pairs, for_bundle=True), np.array(lengths)
    predictions = held_out(data, log_lengths)
    predictions["without the stock answers"] = held_out(dataset_for(plain_pairs, for_bundle=True), log_lengths)[OURS]
    result, references = by_corpus(data, predictions), usual_lengths(data, log_lengths)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, fmt_str_lengths=60, float_precision=3):
        print(result.select(SHOWN), by_llm(data, predictions[OURS].p_robust), sep="\n")
    for llm, usual in references.items():
        print(f"{llm}: usually {math.exp(usual[WHOLE_LENGTH]):,.0f} tokens")
    if out:
        model = fit(data, replace(LEARNER, references=references))
        # Each case is named once, whatever the number of its caps and draws.
        cases = {row.key: (row, replace(label, source=SOURCES[label.source.partition(",")[0]])) for row, label in pairs}
        training = describe_training(list(cases.values()), result, for_bundle=True)
        save_classifier(
            replace(model, recipe=storable(load_recipe("challenge")), training=training, knows_solved=True), out
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
