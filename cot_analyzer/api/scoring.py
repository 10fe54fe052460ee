"""`score`: rollouts to verdicts."""

import polars as pl

from cot_analyzer.api.cases import measure_for
from cot_analyzer.api.settings import resolve_model
from cot_analyzer.errors import UserError
from cot_analyzer.learning.verdict import judge
from cot_analyzer.records import PROBE
from cot_analyzer.storage.files import PathLike, Source, Sources
from cot_analyzer.storage.rollouts import read_cases


def score(
    rollouts: Sources,
    *,
    model: PathLike | None = None,
    manifest: Source | None = None,
    prior: float = 0.5,
    embedder: str | None = None,
) -> pl.DataFrame:
    """A verdict per case. `prior` is the share of robust cases that you expect.

    `embedder` is a local copy of the classifier's own, for a machine without a network.
    """
    if not 0 < prior < 1:
        raise UserError(f"--prior is {prior}; it must lie between 0 and 1.")
    classifier = resolve_model(model)
    cases = list(read_cases(rollouts, PROBE, manifest).values())
    measured = measure_for([classifier], cases, embedder)
    return pl.DataFrame([case.key._asdict() | judge(classifier, case, v, prior)._asdict() for case, v in measured])
