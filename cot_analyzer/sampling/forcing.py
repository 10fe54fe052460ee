"""Makes a model answer from an unfinished trace, by closing its thinking for it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from cot_analyzer.answers.finding import candidate_answers, read_value
from cot_analyzer.answers.prose import Answer
from cot_analyzer.dialects import before_call, closing_text, opened_by
from cot_analyzer.engines.base import Checkpoints, Continuation, Generation, Request
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import ForcedAnswer
from cot_analyzer.sampling.turns import Turn

FORCED_SAMPLING = Sampling(temperature=0.0, max_tokens=16, top_logprobs=1)
_OPEN_BOX = "\\boxed{"


def opens_thinking(generation: Generation) -> bool:
    return opened_by(generation.prompt_tail) is not None


def checkpoints_of(recipe: Recipe) -> Checkpoints:
    return Checkpoints(recipe.probes.force_at, recipe.probes.force_at_cap, recipe.prompt.answer_cue, FORCED_SAMPLING)


def forcing_requests(turns: Sequence[Turn], truncated: bool, recipe: Recipe) -> dict[int, Request]:
    """The requests that force a trace's answers.

    By position among the model's own tokens: each checkpoint that the trace went past, and its end if it was cut.
    """
    ends = list(accumulate(len(turn.generation.token_ids or turn.generation.tokens or ()) for turn in turns))
    # The last token of a finished trace is the stop token.
    positions = {at for at in recipe.probes.force_at if at < ends[-1] - (not truncated)}
    places = {position: bisect_left(ends, position) for position in sorted(positions)}
    if truncated and recipe.probes.force_at_cap:
        places[ends[-1] or turns[0].request.sampling.max_tokens] = len(turns) - 1
    starts = [0, *ends]
    return {at: _forcing(turns[turn], at - starts[turn], recipe.prompt.answer_cue) for at, turn in places.items()}


def _forcing(turn: Turn, position: int, cue: str) -> Request:
    request, generation, _ = turn
    tokens = (generation.tokens or ())[:position]
    if request.python and tokens:
        position = bisect_right(list(accumulate(map(len, tokens))), len(before_call("".join(tokens))))
    suffix = closing_text(generation.prompt_tail + "".join(tokens[:position])) + cue
    continuation = Continuation(generation, position, suffix)
    return replace(request, sampling=FORCED_SAMPLING, continuation=continuation, deadline=math.inf, checkpoints=None)


def forced_answer(position: int, generation: Generation, cue: str = "") -> ForcedAnswer:
    """The value that was written after the cue, and the summed logprob of the tokens up to its end."""
    text = generation.text
    answer = _rest_of_box(text) if cue.endswith(_OPEN_BOX) else None
    is_unfinished_box = cue.endswith(_OPEN_BOX) and generation.finish_reason == "length"
    if answer is None and not is_unfinished_box:
        answer = read_value(text) or next(iter(candidate_answers(text, 0, len(text))), None)
    if answer is None or (generation.finish_reason == "length" and answer.end == len(text)):
        return ForcedAnswer(position, None, None)
    logprob = None
    if generation.tokens and generation.logprobs is not None:
        ends = np.cumsum([len(token) for token in generation.tokens])
        logprob = float(np.nansum(generation.logprobs[: np.searchsorted(ends, answer.end) + 1]))
    return ForcedAnswer(position, answer.value, logprob)


def _rest_of_box(text: str) -> Answer | None:
    """What the text holds before it closes a box that the cue opened."""
    whole = _OPEN_BOX + text
    box = next((found for found in candidate_answers(whole, 0, len(whole)) if found.start == len(_OPEN_BOX)), None)
    return box._replace(start=0, end=box.end - len(_OPEN_BOX)) if box else None
