"""`score`: rollouts to verdicts."""

import polars as pl

from cot_analyzer.api.measuring import measure_cases, needs_of
from cot_analyzer.api.settings import resolve_model
from cot_analyzer.errors import UserError
from cot_analyzer.learning.verdict import judge_all
from cot_analyzer.records import PROBE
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
    if not 0 < prior < 1:
        raise UserError(f"--prior is {prior}; it must lie between 0 and 1.")
    classifier = resolve_model(model)
    with open_cases(rollouts, PROBE, manifest) as cases:
        recipes_of(cases.cards)  # For its warning of logprobs that are not raw.
        measured = measure_cases(cases, *needs_of([classifier], embedder), jobs, scheduler)
    verdicts = zip(measured, judge_all(classifier, measured, prior), strict=True)
    return pl.DataFrame([key._asdict() | verdict._asdict() for key, verdict in verdicts])
