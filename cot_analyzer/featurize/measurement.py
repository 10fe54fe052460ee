"""A case's features in two stages, so that processes without an embedder or spaCy can do the first."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cot_analyzer.featurize import drift
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import AnswerCounts, count_answers
from cot_analyzer.featurize.extract import describe_evidence, extract
from cot_analyzer.hashing import problem_id_of
from cot_analyzer.records import Outline, Rollout


class Measurement(NamedTuple):
    """All that a verdict or a row of features needs of a case. `paths` wait to be embedded."""

    values: dict[str, float]
    evidence: str
    problem_hash: str | None
    paths: drift.Paths | None = None
    counts: AnswerCounts | None = None


class Batch(NamedTuple):
    """Cases, and all else that their first stage needs."""

    cases: Sequence[Sequence[Rollout]]
    groups: Collection[str]
    outlines: Mapping[str, Outline]
    embedded: bool


def analyse(batch: Batch) -> list[Measurement]:
    return [
        Measurement(
            extract(case, batch.groups, None, batch.outlines.__getitem__),
            describe_evidence(case),
            problem_id_of(case.problem) if case.problem and case.has_original else None,
            drift.paths_of(case) if batch.embedded else None,
            count_answers(case),
        )
        for case in map(Case, batch.cases)
    ]


def with_embeddings(measurements: list[Measurement], embed: drift.Embedder | None) -> list[Measurement]:
    """Embeds several cases at once, because short traces alone make poor batches."""
    texts = list(dict.fromkeys(text for each in measurements if each.paths for text in each.paths.texts))
    vectors = dict(zip(texts, embed(texts), strict=True)) if embed and texts else {}
    return [
        each._replace(values=each.values | drift.semantic(each.paths, vectors), paths=None) if each.paths else each
        for each in measurements
    ]
