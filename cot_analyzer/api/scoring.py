"""`score`: rollouts to verdicts."""

from collections.abc import Mapping

import polars as pl

from cot_analyzer.api.measuring import measure_cases, needs_of
from cot_analyzer.api.settings import resolve_model
from cot_analyzer.errors import UserError
from cot_analyzer.learning.verdict import Verdict, judge_all
from cot_analyzer.records import PROBE, CaseKey
from cot_analyzer.storage.files import PathLike, Source, Sources
from cot_analyzer.storage.rollouts import open_cases
from cot_analyzer.storage.run.origins import recipes_of


def score(
    rollouts: Sources,
    *,
    model: PathLike | None = None,
    manifest: Source | None = None,
    prior: float = 0.5,
    embedder: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """A verdict per case. `prior` is the share of robust cases that you expect.

    `embedder` is a local copy of the classifier's own, for a machine without a network. The work goes to
    `jobs` processes, by default one per core, or to the Dask cluster at `scheduler`.
    """
    return verdict_frame(verdicts_of(rollouts, model, manifest, prior, embedder, jobs, scheduler))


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
        recipes_of(cases.cards)  # For its warning of logprobs that are not raw.
        measured = measure_cases(cases, *needs_of([classifier], embedder), jobs, scheduler)
    return dict(zip(measured, judge_all(classifier, measured, prior), strict=True))


def verdict_frame(verdicts: Mapping[CaseKey, Verdict]) -> pl.DataFrame:
    rows = [key._asdict() | verdict._replace(records=())._asdict() for key, verdict in verdicts.items()]
    return pl.DataFrame(rows, schema_overrides={"answer": pl.String, "worst_family": pl.String}).drop("records")
