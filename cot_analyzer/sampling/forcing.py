"""Makes a model answer from an unfinished trace, by closing its thinking for it."""

from dataclasses import replace

import numpy as np

from cot_analyzer.dialects import closing_text, opened_by
from cot_analyzer.engines.base import Continuation, Generation, Request
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import ForcedAnswer
from cot_analyzer.traces.answers import candidate_answers, read_value
from cot_analyzer.traces.prose import Answer

FORCED_SAMPLING = Sampling(temperature=0.0, max_tokens=16, top_logprobs=1)
_OPEN_BOX = "\\boxed{"


def opens_thinking(generation: Generation) -> bool:
    return opened_by(generation.prompt_tail) is not None


def forcing_requests(request: Request, generation: Generation, recipe: Recipe) -> dict[int, Request]:
    """By token position: each checkpoint that the trace went past, and its end if the cap stopped it."""
    length = len(generation.token_ids or generation.tokens or ())
    truncated = generation.finish_reason == "length"
    # The last token of a finished trace is the stop token.
    positions = {at for at in recipe.probes.force_at if at < length - (not truncated)}
    if truncated and recipe.probes.force_at_cap:
        positions.add(length or request.sampling.max_tokens)
    requests = {}
    for position in sorted(positions):
        so_far = generation.prompt_tail + "".join((generation.tokens or ())[:position])
        suffix = closing_text(so_far) + recipe.prompt.answer_cue
        continuation = Continuation(generation, position, suffix)
        requests[position] = replace(request, sampling=FORCED_SAMPLING, continuation=continuation)
    return requests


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
