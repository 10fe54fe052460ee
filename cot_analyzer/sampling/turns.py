"""The turns of a rollout that calls tools, and the one trace that is stored for them."""

from collections.abc import Sequence
from dataclasses import replace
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
        text += (_opening(turn.generation, written) if verbatim and text else "") + written
        text += _results(written, turn.outputs)
    tokens, logprobs, top = _token_columns(generations)
    return Generation(text, finish_reason, tokens, logprobs, top, prompt_tail=first.prompt_tail if verbatim else "")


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
    is_cut_off = generation.finish_reason == "length" and not generation.text
    return opens + generation.reasoning + ("" if is_cut_off else closes) + generation.text


def _opening(generation: Generation, written: str) -> str:
    """The marker with which the prompt of a later turn opened the thinking, if it did."""
    opens, closes = THINK.thinking
    dialect = opened_by(generation.prompt_tail) or (THINK if closes in written and opens not in written else None)
    return f"\n{dialect.thinking.opens}\n" if dialect else ""


def _results(written: str, outputs: Sequence[str]) -> str:
    calls = read_calls(written)
    if outputs and calls and calls[0].channel:
        return ("" if written.endswith(HARMONY_CALL) else HARMONY_CALL) + harmony_result(calls[0], outputs[0])
    assert THINK.tool_result is not None
    opens, closes = THINK.tool_result
    return "".join(f"{opens}\n{output.rstrip()}\n{closes}" for output in outputs)


def _token_columns(generations: Sequence[Generation]) -> tuple[tuple[str, ...] | None, Floats | None, Floats | None]:
    """The turns' tokens and logprobs, joined. A column that only some turns have is filled up with unknowns."""
    spelled = [(generation, len(generation.tokens)) for generation in generations if generation.tokens]
    tokens = tuple(token for generation, _ in spelled for token in generation.tokens or ())
    width = max((each.top_logprobs.shape[1] for each, _ in spelled if each.top_logprobs is not None), default=0)
    logprobs, top = np.full(len(tokens), np.nan), np.full((len(tokens), width), -np.inf)
    start = 0
    for generation, length in spelled:
        if generation.logprobs is not None:
            logprobs[start : start + length] = generation.logprobs
        if generation.top_logprobs is not None:
            top[start : start + length, : generation.top_logprobs.shape[1]] = generation.top_logprobs
        start += length
    return tokens or None, None if np.isnan(logprobs).all() else logprobs, top if width else None
