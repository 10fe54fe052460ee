"""The logprobs of a saved trace, from a vLLM server's `prompt_logprobs`."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np

from cot_analyzer.engines.base import Failure, Generation, Request, Result
from cot_analyzer.engines.prompts import TAIL_TOKENS
from cot_analyzer.engines.replies import candidate_logprobs, well_formed
from cot_analyzer.engines.servers.bodies import conversation
from cot_analyzer.engines.tool_calls import PYTHON_TOOL
from cot_analyzer.engines.transcripts import SAMPLE_CHAT, end_of_turn, spelled_from, too_long, with_stop
from cot_analyzer.logprobs import MAX_LOGPROB, clean_sampled, clean_top, pad_rows

Post = Callable[..., Awaitable[dict[str, Any]]]
"""Sends its keywords to a route of the server."""


def tokenize_body(request: Request) -> dict[str, Any]:
    """What `/tokenize` needs to render the prompt. For gpt-oss it reads the effort from the top level only."""
    effort = request.template_kwargs.get("reasoning_effort")
    body = {"messages": conversation(request), "chat_template_kwargs": request.template_kwargs}
    if request.python:
        body["tools"] = [PYTHON_TOOL]
    if effort:
        body["reasoning_effort"] = effort
    return body


async def read_transcript(request: Request, context: int | None, post: Post, cached: Post) -> Result:
    """Scores a saved trace on a server.

    The server renders and encodes, so no tokenizer is needed here. `cached` is for what many traces share.
    """
    assert request.transcript is not None

    async def encode(text: str, send: Post) -> list[int]:
        if not text:
            return []
        reply = await send("tokenize", prompt=text, add_special_tokens=False)
        return list(reply["tokens"])

    prompt = (await post("tokenize", **tokenize_body(request)))["tokens"]
    tail = await cached("detokenize", tokens=prompt[-TAIL_TOKENS // 2 :])
    lead, scored, skipped = request.transcript.spell(tail["prompt"])
    prompt = prompt + await encode(lead, cached)
    trace = await encode(scored, post)
    if request.transcript.stopped:
        chat = await cached("tokenize", messages=SAMPLE_CHAT, add_generation_prompt=False)
        rendered = await cached("detokenize", tokens=chat["tokens"])
        trace = with_stop(trace, await encode(end_of_turn(rendered["prompt"]), cached))
    trace = trace[: request.transcript.max_tokens]
    if not trace:
        return Failure("the trace has no tokens")
    # vLLM generates at least one token, and needs room for it.
    if context and len(prompt) + len(trace) >= context:
        return Failure(too_long(len(prompt), len(trace), context - 1))
    keep = request.sampling.top_logprobs
    reply = await post("v1/completions", prompt=prompt + trace, max_tokens=1, temperature=0, prompt_logprobs=keep)
    # Each position is keyed by token id, and holds the given token beside the top k.
    positions = reply["choices"][0]["prompt_logprobs"][len(prompt) :]
    given = [candidates[str(token)] for token, candidates in zip(trace, positions, strict=True)]
    tokens = spelled_from(skipped, [well_formed(entry["decoded_token"] or "") for entry in given])
    logprobs = clean_sampled(np.array([entry["logprob"] for entry in given], dtype=np.float64))
    unsorted = pad_rows([candidate_logprobs(candidates) for candidates in positions])
    best = -np.sort(-unsorted, axis=1)
    if (best > MAX_LOGPROB).any():
        raise ValueError("a logprob is above zero")
    top = clean_top(best[:, :keep])
    return Generation("".join(tokens), finish_reason=None, tokens=tokens, logprobs=logprobs, top_logprobs=top)
