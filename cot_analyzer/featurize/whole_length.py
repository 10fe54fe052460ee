"""Estimates from the beginning of a trace how long the whole would have been."""

import math
import re
from collections import Counter
from typing import NamedTuple

from cot_analyzer.answers.numerals import numerals_in
from cot_analyzer.featurize.declaration import mean
from cot_analyzer.traces.trace import Trace

# For rollouts without tokens. Maths text has about this many characters to a token.
CHARS_PER_TOKEN = 3
# "= 204" and "=-3", but not "= 2.5".
_RESULT = re.compile(r"= ?-?(\d++)(?!\.\d)")
_HEDGE = re.compile(r"maybe|perhaps|might")


class Cues(NamedTuple):
    """The signs of how far a trace has come.

    Each is a rate or a share, so that it means the same at any cap. The last two read the last third.
    """

    anchor: float
    hedges: float
    answer_mentions: float
    doubt: float


# From `make length-fit`: the log of the whole length over the length seen, for a trace with the usual cues, and what
# each cue adds to it.
USUAL_LOG_RATIO = 1.338
USUAL_CUES = Cues(anchor=1.242, hedges=0.88, answer_mentions=0.599, doubt=0.119)
SLOPES = Cues(anchor=-0.154, hedges=0.056, answer_mentions=-0.176, doubt=0.588)


def tokens_seen(trace: Trace) -> float:
    """The trace's tokens: counted, or told by the answer forced at the cut, or estimated from the characters."""
    if trace.rollout.n_tokens:
        return trace.rollout.n_tokens
    last_forced = max((forced.position for forced in trace.rollout.forced_answers), default=0)
    if trace.truncated and last_forced:
        return last_forced
    return max(trace.length / CHARS_PER_TOKEN, last_forced)


def log_whole_tokens(trace: Trace) -> float:
    """The log of the estimated length without a cap. A trace that was saved without its text has the usual cues."""
    seen = max(tokens_seen(trace), 1)
    if not trace.truncated:
        return math.log(seen)
    found = cues_of(trace) if trace.length >= seen else USUAL_CUES
    added = sum(slope * (cue - usual) for slope, cue, usual in zip(SLOPES, found, USUAL_CUES, strict=True))
    return math.log(seen) + max(USUAL_LOG_RATIO + added, 0)


def anchor(trace: Trace) -> int:
    """How often the most repeated `= N` occurs whose number the problem does not give."""
    given = set(numerals_in(trace.rollout.problem or ""))
    results = Counter(number for number in _RESULT.findall(trace.text) if number not in given)
    return max(results.values(), default=0)


def cues_of(trace: Trace) -> Cues:
    text = trace.text.lower()
    start = len(text) * 2 // 3
    ending = text[start:]
    return Cues(
        anchor=_log_rate(anchor(trace), text),
        hedges=_log_rate(len(_HEDGE.findall(text)), text),
        answer_mentions=_log_rate(ending.count("answer"), ending),
        doubt=mean(step.role == "doubt" for step in trace.steps if step.end > start),
    )


def _log_rate(count: int, text: str) -> float:
    """The log of one plus the count per 3,000 characters, which are about 1,000 tokens."""
    return math.log1p(3000 * count / len(text))
