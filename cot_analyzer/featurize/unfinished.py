"""Features for thinking that a token cap has cut off: how far did the original's samples get?"""

from collections import Counter

from cot_analyzer.featurize.declaration import FORCED, MISSING, ROBUST, SPURIOUS, Feature, mean
from cot_analyzer.featurize.whole_length import anchor, log_whole_tokens, tokens_seen
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.guesses import Guesses
from cot_analyzer.traces.trace import Trace

ANSWER_FEATURES = (
    Feature(
        "finished_share",
        "Share of the original's samples that reach an answer without being forced.",
        "{value:.0%} of the {samples} reached an answer within the token cap",
        ROBUST,
        for_unfinished=True,
    ),
    Feature(
        "reached_agreement",
        "Share of the original's samples that end on their most common answer, guesses aside.",
        "{value:.0%} of the {samples} agree on an answer that is no guess",
        ROBUST,
        for_unfinished=True,
    ),
    Feature(
        "past_guess_share",
        "Share of the original's samples that end on an answer that is no guess.",
        "{value:.0%} of the {samples} got beyond a guess",
        ROBUST,
        for_unfinished=True,
    ),
    Feature(
        "answer_settles_at",
        "From where on the answers forced along a trace equal its last, from 0 (start) to 1 (end). A guess gives 1.",
        "the answer settles {value:.0%} of the way through",
        SPURIOUS,
        (FORCED,),
        for_unfinished=True,
    ),
    Feature(
        "guess_share",
        "Share of the later answers forced along a trace that repeat its first, if that was a guess or no answer.",
        "{value:.0%} of the answers forced part-way were missing or still a first guess",
        SPURIOUS,
        (FORCED,),
        for_unfinished=True,
    ),
)
TEXT_FEATURES = (
    Feature(
        "anchor",
        "How often the most repeated `= N` occurs whose number the problem does not give.",
        "the reasoning arrives at one number {value:.0f} time{value_s}",
        ROBUST,
        per_llm=True,
        for_unfinished=True,
    ),
    Feature(
        "log_whole_tokens",
        "Natural log of the trace's length in tokens. For one that was cut off, an estimate from its beginning.",
        "the whole reasoning would run to about {exp:,.0f} tokens",
        SPURIOUS,
        per_llm=True,
        for_unfinished=True,
    ),
)


def of_answers(case: Case) -> dict[str, float]:
    traces = case.originals
    guesses = case.guesses
    reached = Counter(trace.vote for trace in guesses.without(traces) if trace.vote)
    was_asked = any(trace.forced or not trace.truncated for trace in traces)
    return {
        "finished_share": mean(trace.answer is not None for trace in traces),
        "reached_agreement": max(reached.values(), default=0) / len(traces) if was_asked else MISSING,
        "past_guess_share": reached.total() / len(traces) if was_asked else MISSING,
        "answer_settles_at": mean(_settles_at(trace, guesses) for trace in traces),
        "guess_share": mean(_guess_share(trace, guesses) for trace in traces),
    }


def of_texts(case: Case) -> dict[str, float]:
    measured = case.readable or [trace for trace in case.originals if trace.forced]
    return {
        "anchor": mean(anchor(trace) for trace in case.readable),
        "log_whole_tokens": mean(log_whole_tokens(trace) for trace in measured),
    }


def _settles_at(trace: Trace, guesses: Guesses) -> float:
    """Where in the trace its answer stops changing. Missing for a trace that was asked only once, at its end."""
    if len(trace.forced) < (2 if trace.truncated else 1):
        return MISSING
    if trace.vote is None or guesses.is_guessing(trace):
        return 1.0
    positions = sorted(forced.position for forced in trace.rollout.forced_answers)
    end = settled = max(tokens_seen(trace), positions[-1], 1)
    for position, answer in zip(reversed(positions), reversed(trace.forced), strict=True):
        if answer != trace.vote:
            break
        settled = position
    return settled / end


def _guess_share(trace: Trace, guesses: Guesses) -> float:
    if len(trace.forced) < 2:
        return MISSING
    first, *later = trace.forced
    is_guess = first is None or guesses.includes(first, trace)
    return later.count(first) / len(later) if is_guess else 0.0
