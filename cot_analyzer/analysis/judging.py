"""Gives cases their verdicts, and their witnesses."""

from collections.abc import Mapping, Sequence

import polars as pl

from cot_analyzer.analysis.embeddings import CachedEmbedder
from cot_analyzer.analysis.language import outline
from cot_analyzer.analysis.measuring import measure_cases, needs_of
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.measurement import Measurement, measure_case
from cot_analyzer.io.origins import recipes_of
from cot_analyzer.io.rollouts import Cases, open_cases
from cot_analyzer.io.tables.files import PathLike, Source, Sources
from cot_analyzer.records import PROBE, CaseKey, Rollout
from cot_analyzer.runs.settings import resolve_model
from cot_analyzer.sampling.until_sure import Judge
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.judge import Verdict, judge_all
from cot_analyzer.verdict.witness import Witness, find_witness


def verdicts_of(
    rollouts: Sources,
    model: PathLike | None,
    manifest: Source | None = None,
    prior: float = 0.5,
    embedder: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[CaseKey, Verdict]:
    if not 0 < prior < 1:
        raise UserError(f"--prior is {prior}; it must lie between 0 and 1.")
    classifier = resolve_model(model)
    with open_cases(rollouts, PROBE, manifest) as cases:
        recipes_of(cases.infos)  # For its warning of logprobs that are not raw.
        measured = measure_cases(cases, *needs_of([classifier], embedder), jobs, scheduler)
        return judge_cases(classifier, cases, measured, prior)


def judge_cases(
    classifier: Classifier, cases: Cases, measured: Mapping[CaseKey, Measurement], prior: float
) -> dict[CaseKey, Verdict]:
    """Judges each case. A verdict leads with its case's witness, if there is one."""
    found = witnesses_of(cases)
    verdicts = zip(measured, judge_all(classifier, measured, prior), strict=True)
    return {key: verdict.led_by(found.get(key)) for key, verdict in verdicts}


def witnesses_of(cases: Cases) -> dict[CaseKey, Witness]:
    found = {key: find_witness(Case(cases[key]), cases.confirmations(key)) for key in cases if key in cases.confirming}
    return {key: witness for key, witness in found.items() if witness}


def judge_with(classifier: Classifier) -> Judge:
    """Gives probes in memory the verdict that `score` will give them once they are saved."""
    groups, embedder = needs_of([classifier])
    embed = CachedEmbedder(embedder) if embedder else None

    def judge(probes: Sequence[Rollout]) -> Verdict:
        measured = measure_case(Case(probes), groups, embed, outline)
        return judge_all(classifier, {probes[0].key: measured})[0]

    return judge


def verdict_frame(verdicts: Mapping[CaseKey, Verdict]) -> pl.DataFrame:
    rows = [key._asdict() | verdict._replace(records=())._asdict() for key, verdict in verdicts.items()]
    return pl.DataFrame(rows, schema_overrides=dict.fromkeys(("answer", "worst_family", "witness"), pl.String)).drop(
        "records"
    )
