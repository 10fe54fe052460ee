"""The turns of a rollout that calls tools, and the one trace that is stored for them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from cot_analyzer.dialects import HARMONY_CALL, THINK, opened_by
from cot_analyzer.engines.base import Generation, Request
from cot_analyzer.engines.tool_calls import harmony_result, read_calls
from cot_analyzer.records import Floats


class Turn(NamedTuple):
    """One generation of the model. `outputs` has the result of each call that it made, if they were run."""

    request: Request
    generation: Generation
    outputs: tuple[str, ...] = ()


def joined(turns: Sequence[Turn], finish_reason: str | None) -> Generation:
    """The turns as one generation. The text holds the results too; the tokens and logprobs are the model's alone."""
    first = turns[0].generation
    if len(turns) == 1 and not turns[0].outputs:
        return replace(first, finish_reason=finish_reason)
    generations = [turn.generation for turn in turns]
    verbatim = all(map(_tokens_show_calls, generations))
    text = ""
    for turn in turns:
        written = _verbatim(turn) if verbatim else _from_message(turn.generation)
        if verbatim and text:
            text += _opening(turn.generation, written)
        text += written + _results(written, turn.outputs)
    tokens, logprobs, top = _token_columns(generations)
    prompt_tail = first.prompt_tail if verbatim else ""
    return Generation(text, finish_reason, tokens=tokens, logprobs=logprobs, top_logprobs=top, prompt_tail=prompt_tail)


def _tokens_show_calls(generation: Generation) -> bool:
    """Whether the tokens include those of the tool calls.

    Some servers give every token that the model wrote, and others those of its reply at most.
    """
    spelled = "".join(generation.tokens or ())
    has_thinking = (generation.reasoning or "").strip()[:20] in spelled
    return bool(spelled) and has_thinking and len(read_calls(spelled)) >= len(read_calls(generation.text))


def _verbatim(turn: Turn) -> str:
    """A turn's text. The token that ends it stays, unless it ends the rollout."""
    generation = turn.generation
    is_whole = generation.message is None and not turn.outputs
    return generation.text if is_whole else "".join(generation.tokens or ())


def _from_message(generation: Generation) -> str:
    opens, closes = THINK.thinking
    if not generation.reasoning:
        return generation.text
    if generation.finish_reason == "length" and not generation.text:
        return opens + generation.reasoning
    return opens + generation.reasoning + closes + generation.text


def _opening(generation: Generation, written: str) -> str:
    """The marker with which the prompt of a later turn opened the thinking, if it did."""
    opens, closes = THINK.thinking
    dialect = opened_by(generation.prompt_tail)
    if dialect is None and closes in written and opens not in written:
        dialect = THINK
    return f"\n{dialect.thinking.opens}\n" if dialect else ""


def _results(written: str, outputs: Sequence[str]) -> str:
    calls = read_calls(written)
    if outputs and calls and calls[0].channel:
        result = harmony_result(calls[0], outputs[0])
        return result if written.endswith(HARMONY_CALL) else HARMONY_CALL + result
    assert THINK.tool_result is not None
    opens, closes = THINK.tool_result
    return "".join(f"{opens}\n{output.rstrip()}\n{closes}" for output in outputs)


def _token_columns(generations: Sequence[Generation]) -> tuple[tuple[str, ...] | None, Floats | None, Floats | None]:
    """The turns' tokens and logprobs, joined. A column that only some turns have is filled up with unknowns."""
    with_tokens = [generation for generation in generations if generation.tokens]
    if not with_tokens:
        return None, None, None
    tokens = tuple(chain.from_iterable(each.tokens or () for each in with_tokens))
    width = max((each.top_logprobs.shape[1] for each in with_tokens if each.top_logprobs is not None), default=0)
    logprobs = np.full(len(tokens), np.nan)
    top = np.full((len(tokens), width), -np.inf)
    start = 0
    for generation in with_tokens:
        end = start + len(generation.tokens or ())
        if generation.logprobs is not None:
            logprobs[start:end] = generation.logprobs
        if generation.top_logprobs is not None:
            top[start:end, : generation.top_logprobs.shape[1]] = generation.top_logprobs
        start = end
    has_logprobs = not np.isnan(logprobs).all()
    return tokens, logprobs if has_logprobs else None, top if width else None
