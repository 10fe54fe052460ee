"""`features`: rollouts to one row of numbers per case."""

import json
from collections.abc import Collection
from itertools import islice

import polars as pl

from cot_analyzer.analysis.measuring import measure_cases
from cot_analyzer.featurize.extract import COUNTS, FEATURE_VERSION, GROUPS, check_groups
from cot_analyzer.io.origins import recipes_of
from cot_analyzer.io.rollouts import open_cases
from cot_analyzer.io.tables.files import Source, Sources
from cot_analyzer.recipe import DEFAULT_EMBEDDER
from cot_analyzer.records import PROBE
from cot_analyzer.training.case_tables import ANSWER_COUNTS, provenance, text_fingerprints

ROWS_PER_FRAME = 500
_TYPES = dict.fromkeys(("embedder", "problem_hash", "group", "recipe"), pl.String) | dict.fromkeys(COUNTS, pl.Int64)


def features(
    rollouts: Sources,
    *,
    groups: Collection[str] | None = None,
    manifest: Source | None = None,
    embedder: str = DEFAULT_EMBEDDER,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """The features of each case's probe rollouts. What cannot be computed is null.

    `recipe` is that of the run which the rollouts lie in, for `train` to keep.

    The work goes to `jobs` processes, by default one per core, or to the Dask cluster at `scheduler`.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, one per feature of the catalogue, `n_originals`,
    `n_variants`, `n_original_votes`, `n_variant_votes`, `n_votes`, `n_with_logprobs`, `n_forced`, `evidence`,
    `embedder`, `problem_hash`, `feature_version`, `group`, `families`, `rollout_fingerprints`, `cot_format`, `recipe`,
    `answer_counts`, `text_fingerprints`.
    """
    chosen = list(GROUPS) if groups is None else groups.split(",") if isinstance(groups, str) else groups
    check_groups(chosen)
    used = embedder if "drift" in chosen else None
    with open_cases(rollouts, PROBE, manifest) as cases:
        recipes = recipes_of(cases.infos)
        rows = (
            key._asdict()
            | each.values
            | {"evidence": each.evidence, "embedder": used, "problem_hash": each.problem_hash}
            | {"feature_version": FEATURE_VERSION}
            | provenance(cases[key])
            | {"recipe": recipes[key], ANSWER_COUNTS: json.dumps(each.counts)}
            | text_fingerprints(cases[key])
            for key, each in measure_cases(cases, chosen, used, jobs, scheduler).items()
        )
        frames = []
        while batch := list(islice(rows, ROWS_PER_FRAME)):
            frames.append(pl.DataFrame(batch, schema_overrides=_TYPES).fill_nan(None))
    return pl.concat(frames, rechunk=True)
