"""Measures many cases: those that the cache lacks, in batches, on as many workers as there are."""

import logging
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from cot_analyzer.analysis.embeddings import CachedEmbedder
from cot_analyzer.analysis.language import outline
from cot_analyzer.analysis.measurements import MeasurementCache, Measurements, code_identity
from cot_analyzer.analysis.parallel import check_workers, local_cores, map_locally, map_on_cluster
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.declaration import EMBEDDER
from cot_analyzer.featurize.drift import Embedder
from cot_analyzer.featurize.measurement import Batch, Measurement, analyse, measure_case, with_embeddings
from cot_analyzer.io.index import RolloutInfo
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import Cases
from cot_analyzer.records import CaseKey, Rollout
from cot_analyzer.terminal import several
from cot_analyzer.verdict.classifier import Classifier

log = logging.getLogger(__name__)

CASES_PER_BATCH = 16
# Work is counted in characters of text, and a rollout costs about this many on top of its own.
ROLLOUT_WORK = 1_000
BATCH_WORK = 300_000
# Less than this is done before other processes would have started.
MIN_PARALLEL_WORK = 2_000_000


def needs_of(classifiers: Sequence[Classifier], embedder: str | None = None) -> tuple[set[str], str | None]:
    """The groups that these classifiers use, and their embedder (or the user's copy of it) if they need one."""
    wanted = [classifier.recipe.embedder for classifier in classifiers if classifier.needs(EMBEDDER)]
    groups = {group for classifier in classifiers for group in classifier.groups}
    return groups, (embedder or wanted[0]) if wanted else None


def measure_cases(
    cases: Cases, groups: Collection[str], embedder: str | None, jobs: int | None = None, scheduler: str | None = None
) -> Measurements:
    """Measures each case.

    In the order of `cases`. Each batch is cached as it finishes, so an interrupted call loses next to nothing.
    """
    check_workers(jobs, scheduler)
    cache = MeasurementCache(groups, embedder)
    names = {key: cache.key(case) for key, case in cases.items()}
    known = cache.get(names.values())
    work = {key: work_of(cases.infos[key]) for key in cases if names[key] not in known}
    if known:
        log.info("Taking %s from the cache and computing %d.", several(len(known), "unchanged case"), len(work))
    batches = list(batches_of(work))
    tasks = ([cases[key] for key in batch] for batch in batches)
    if scheduler:
        results = map_on_cluster(partial(_on_cluster, list(groups), embedder, code_identity()), tasks, scheduler)
    else:
        cores = jobs or (local_cores() if sum(work.values()) >= MIN_PARALLEL_WORK else 1)
        # spaCy and the embedder stay here: one copy of each, and one user of the GPU.
        prepared = (prepare(task, groups, embedder) for task in tasks)
        analysed = map_locally(analyse, prepared, max(min(cores, len(batches)), 1))
        results = map(partial(with_embeddings, embed=CachedEmbedder(embedder) if embedder else None), analysed)
    with progress("Computing features", len(work)) as advance:
        for measurements, batch in zip(results, batches, strict=True):
            known |= cache.put({names[key]: each for key, each in zip(batch, measurements, strict=True)})
            advance(len(batch))
    return Measurements({key: known[name] for key, name in names.items()})


def measure_for(
    classifiers: Sequence[Classifier], cases: Sequence[list[Rollout]], embedder: str | None = None
) -> Iterator[tuple[Case, dict[str, float]]]:
    """`measure`, of only what these classifiers use."""
    groups, used = needs_of(classifiers, embedder)
    return measure(cases, groups, CachedEmbedder(used) if used else None)


def measure(
    cases: Sequence[list[Rollout]], groups: Collection[str], embed: Embedder | None
) -> Iterator[tuple[Case, dict[str, float]]]:
    """For rollouts in memory: each parsed case with its features, in this process and without the cache."""
    with progress("Computing features", len(cases)) as advance:
        for case in map(Case, cases):
            yield case, measure_case(case, groups, embed, outline).values
            advance(1)


def work_of(infos: Sequence[RolloutInfo]) -> int:
    return sum(info.size + ROLLOUT_WORK for info in infos)


def batches_of(work: dict[CaseKey, int]) -> Iterator[list[CaseKey]]:
    """Packs the cases into batches. The largest go first, so that the workers finish together."""
    batch: list[CaseKey] = []
    for key in sorted(work, key=work.__getitem__, reverse=True):
        batch.append(key)
        if len(batch) == CASES_PER_BATCH or sum(map(work.__getitem__, batch)) >= BATCH_WORK:
            yield batch
            batch = []
    if batch:
        yield batch


def prepare(cases: Sequence[Sequence[Rollout]], groups: Collection[str], embedder: str | None) -> Batch:
    problems = {r.problem for case in cases for r in case if r.problem} if "grounding" in groups else ()
    return Batch(cases, groups, {problem: outline(problem) for problem in problems}, embedder is not None)


def _on_cluster(groups: list[str], embedder: str | None, code: str, cases: list[list[Rollout]]) -> list[Measurement]:
    if code != code_identity():
        raise UserError("A Dask worker has another version of cot-analyzer. Install the same one everywhere.")
    return with_embeddings(analyse(prepare(cases, groups, embedder)), CachedEmbedder(embedder) if embedder else None)
