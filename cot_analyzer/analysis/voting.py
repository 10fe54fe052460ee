"""The tables of attempts and of their votes."""

import logging
from collections.abc import Iterable, Iterator

import polars as pl

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.uncertainty import FiveParts, five_parts, token_entropy
from cot_analyzer.featurize.votes import METHODS, tally, weights
from cot_analyzer.io.rollouts import open_cases
from cot_analyzer.io.sources.rollout_rows import KEY_SCHEMA, SLOT_SCHEMA, slot_cells
from cot_analyzer.io.tables.table import Source, Sources
from cot_analyzer.records import CONFIRM, LABEL, ORIGINAL, CaseKey, Rollout
from cot_analyzer.terminal import several
from cot_analyzer.traces.gold import golds
from cot_analyzer.traces.tool_output import ToolUse, tool_use
from cot_analyzer.traces.trace import Trace

log = logging.getLogger(__name__)


PART_COLUMNS = tuple(f"entropy_{part}" for part in FiveParts._fields)
_OTHERS = METHODS[1:]
_VOTE_SCHEMA = (
    KEY_SCHEMA
    | {
        "answer": pl.String,
        "votes": pl.Int64,
        "weight": pl.Float64,
        "attempts": pl.Int64,
        "method": pl.String,
    }
    | {f"{method}_answer": pl.String for method in _OTHERS}
    | dict.fromkeys(("correct", *(f"{method}_correct" for method in _OTHERS)), pl.Boolean)
)
_ATTEMPT_SCHEMA = (
    SLOT_SCHEMA
    | {
        "problem": pl.String,
        "answer": pl.String,
        "forced": pl.Boolean,
        "tokens": pl.Int64,
        "finish": pl.String,
    }
    | dict.fromkeys(("seconds", *PART_COLUMNS, "entropy_score", "weight", "tail", "bottom10"), pl.Float64)
    | dict.fromkeys(ToolUse._fields, pl.Int64)
)


def each_case(rollouts: Sources, manifest: Source | None) -> Iterator[tuple[CaseKey, list[Rollout]]]:
    """Each case with the rollouts that vote."""
    with open_cases(rollouts, None, manifest) as cases:
        without = sum(all(info.perturbation != ORIGINAL for info in infos) for infos in cases.infos.values())
        if without == len(cases):
            raise UserError("There is no rollout of an original problem to vote on: every row has a `perturbation`.")
        if without:
            log.info("%s no rollout of the original, and so no answer.", several(without, "case has", "cases have"))
        yield from ((key, _voters(case)) for key, case in cases.items())


def vote_table(cases: Iterable[tuple[CaseKey, list[Rollout]]]) -> pl.DataFrame:
    return pl.DataFrame([key._asdict() | _elect(case) for key, case in cases], schema=_VOTE_SCHEMA)


def vote_and_attempts(cases: Iterator[tuple[CaseKey, list[Rollout]]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both tables from one reading."""
    votes: list[dict[str, object]] = []
    attempts: list[dict[str, object]] = []
    for key, case in cases:
        votes.append(key._asdict() | _elect(case))
        attempts += map(_attempt, case)
    return pl.DataFrame(votes, schema=_VOTE_SCHEMA), pl.DataFrame(attempts, schema=_ATTEMPT_SCHEMA)


def attempt_table(rollouts: Iterable[Rollout]) -> pl.DataFrame:
    return pl.DataFrame([_attempt(rollout) for rollout in rollouts], schema=_ATTEMPT_SCHEMA)


def graded_attempts(rollouts: list[Rollout], gold: str | None) -> pl.DataFrame:
    """`attempt_table`, with each attempt's grade against that gold, its trace and its role."""
    traces = [Trace(rollout) for rollout in rollouts]
    correct = [None if gold is None else is_correct(trace.outcome, gold, math_verify) for trace in traces]
    return attempt_table(rollouts).with_columns(
        correct=pl.Series(correct, dtype=pl.Boolean),
        trace=pl.Series([trace.text for trace in traces]),
        role=pl.Series([rollout.role for rollout in rollouts], dtype=pl.String),
    )


def _attempt(rollout: Rollout) -> dict[str, object]:
    trace = Trace(rollout)
    row = slot_cells(rollout) | {
        "problem": rollout.problem,
        "answer": trace.outcome.value if trace.outcome else None,
        "forced": trace.outcome is not None and trace.answer is None,
        "tokens": rollout.n_tokens,
        "finish": rollout.finish_reason,
        "seconds": rollout.seconds,
    }
    row |= tool_use(trace.text, trace.sections)._asdict()
    if rollout.top_logprobs is not None:
        parts = five_parts(token_entropy(rollout.top_logprobs))
        row |= dict(zip(PART_COLUMNS, parts, strict=True)) | weights(trace)
        row |= {"entropy_score": parts.score, "weight": parts.weight}
    return row


def _voters(case: list[Rollout]) -> list[Rollout]:
    """The rollouts that vote: the probes, and other roles unless they lack the logprobs that the probes have."""
    originals = sorted((r for r in case if r.is_original), key=lambda r: r.slot)
    weighed = any(r.top_logprobs is not None for r in originals)
    return [r for r in originals if not (weighed and r.role in (LABEL, CONFIRM) and r.top_logprobs is None)]


def _elect(case: list[Rollout]) -> dict[str, object]:
    voters = [(t.vote, t.outcome, weights(t)) for t in map(Trace, case) if t.vote and t.outcome]
    gold = next(iter(golds(case)), None)
    row: dict[str, object] = {"attempts": len(case), "votes": 0, "weight": 0.0}
    if not voters:
        return row | {name: None if gold is None else False for name in _VOTE_SCHEMA if name.endswith("correct")}
    # Weights with and without logprobs are on different scales, so a method needs all its voters to have them.
    possible = [method for method in METHODS if all(method in weight for _, _, weight in voters)]
    for method in possible:
        winner = tally((key, weight[method]) for key, _, weight in voters)[0]
        answer = next(answer for key, answer, _ in voters if key == winner.key)
        correct = None if gold is None else is_correct(answer, gold, math_verify)
        row |= {f"{method}_answer": answer.value, f"{method}_correct": correct}
        if method == possible[0]:
            row |= {"answer": answer.value, "correct": correct, "method": method}
            row |= {"votes": winner.votes, "weight": winner.weight}
    return row
