"""`features`: rollouts to one row of numbers per case."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from cot_analyzer.api.progress import progress
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.declaration import EMBEDDER
from cot_analyzer.featurize.drift import Embedder, texts_to_embed
from cot_analyzer.featurize.extract import (
    COUNTS,
    FEATURE_VERSION,
    GROUPS,
    check_groups,
    describe_evidence,
    extract,
)
from cot_analyzer.hashing import problem_id_of
from cot_analyzer.language import outline
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.recipe import DEFAULT_EMBEDDER
from cot_analyzer.records import PROBE, Rollout
from cot_analyzer.storage.case_tables import provenance
from cot_analyzer.storage.embeddings import CachedEmbedder
from cot_analyzer.storage.files import Source, Sources
from cot_analyzer.storage.rollouts import read_cases

CASES_PER_BATCH = 16


def features(
    rollouts: Sources,
    *,
    groups: Collection[str] | None = None,
    manifest: Source | None = None,
    embedder: str = DEFAULT_EMBEDDER,
) -> pl.DataFrame:
    """The features of each case's probe rollouts. What cannot be computed is null."""
    chosen = list(GROUPS) if groups is None else groups.split(",") if isinstance(groups, str) else groups
    check_groups(chosen)
    cases = list(read_cases(rollouts, PROBE, manifest).values())
    embed = CachedEmbedder(embedder) if "drift" in chosen else None
    rows = [
        case.key._asdict()
        | values
        | {"evidence": describe_evidence(case), "embedder": embedder if embed else None}
        | {"problem_hash": problem_id_of(case.problem) if case.problem and case.has_original else None}
        | {"feature_version": FEATURE_VERSION}
        | provenance(source)
        for source, (case, values) in zip(cases, measure(cases, chosen, embed), strict=True)
    ]
    texts = dict.fromkeys(("embedder", "problem_hash", "group"), pl.String)
    return pl.DataFrame(rows, schema_overrides=texts | dict.fromkeys(COUNTS, pl.Int64)).fill_nan(None)


def measure_for(
    classifiers: Sequence[Classifier], cases: Sequence[list[Rollout]], embedder: str | None = None
) -> Iterator[tuple[Case, dict[str, float]]]:
    """Computes only the groups that these classifiers use, and embeds only if they need it."""
    wanted = [classifier.recipe.embedder for classifier in classifiers if classifier.needs(EMBEDDER)]
    embed = CachedEmbedder(embedder or wanted[0]) if wanted else None
    return measure(cases, {group for classifier in classifiers for group in classifier.groups}, embed)


def measure(
    cases: Sequence[list[Rollout]], groups: Collection[str], embed: Embedder | None
) -> Iterator[tuple[Case, dict[str, float]]]:
    """Embeds several cases at once, because short traces alone make poor batches."""
    with progress("Computing features", len(cases)) as advance:
        for start in range(0, len(cases), CASES_PER_BATCH):
            batch = [Case(rollouts) for rollouts in cases[start : start + CASES_PER_BATCH]]
            vectors = None
            if embed:
                texts = list(dict.fromkeys(text for case in batch for text in texts_to_embed(case)))
                vectors = dict(zip(texts, embed(texts), strict=True))
            for case in batch:
                values = extract(case, groups, vectors, outline)
                advance(1)
                yield case, values
