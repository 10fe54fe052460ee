"""`score`: rollouts to verdicts."""

import polars as pl

from cot_analyzer.analysis.judging import verdict_frame, verdicts_of
from cot_analyzer.io.tables.files import PathLike, Source, Sources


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

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `p_robust`, `is_robust`, `reasons`, `evidence`, `verdict`,
    `answer`, `n_rollouts`, `worst_family`, `witness`.
    """
    return verdict_frame(verdicts_of(rollouts, model, manifest, prior, embedder, jobs, scheduler))
