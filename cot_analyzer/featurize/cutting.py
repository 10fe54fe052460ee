"""A rollout as a lower token cap would have left it."""

from dataclasses import replace

from cot_analyzer.featurize.whole_length import CHARS_PER_TOKEN
from cot_analyzer.records import Rollout
from cot_analyzer.traces.trace import Trace


def cut_short(rollout: Rollout, tokens: int) -> Rollout:
    """The rollout as a cap of so many tokens would have left it.

    Only the answers forced up to that point remain. None can be forced at the cut after the event.
    """
    trace = Trace(rollout)
    if trace.offsets is None:
        end = tokens * CHARS_PER_TOKEN
    elif tokens < len(trace.offsets):
        end = max(int(trace.offsets[tokens]), 0)
    else:
        return rollout
    if end >= len(trace.text):
        return rollout
    return replace(
        rollout,
        text=trace.text[:end],
        reasoning=None,
        starts_in_thinking=trace.sections[0].type == "thinking",
        finish_reason="length",
        tokens=None if rollout.tokens is None else rollout.tokens[:tokens],
        logprobs=None if rollout.logprobs is None else rollout.logprobs[:tokens],
        top_logprobs=None if rollout.top_logprobs is None else rollout.top_logprobs[:tokens],
        forced_answers=tuple(forced for forced in rollout.forced_answers if forced.position <= tokens),
        replays=tuple(replay._replace(gains=replay.gains[:tokens]) for replay in rollout.replays),
    )
