"""A request as the JSON that a kind of server takes."""

from typing import Any

from cot_analyzer.engines.base import Continuation, Request
from cot_analyzer.engines.servers.kinds import Kind

Json = dict[str, Any]

# Leaving these out changes nothing.
_NEUTRAL = {"temperature": 1.0, "top_p": 1.0}


def chat_body(model_id: str, request: Request, kind: Kind) -> tuple[Json, frozenset[str]]:
    """The body, and the settings of the request that it must leave out."""
    body = _sampling(model_id, request, kind) | {"messages": request.messages}
    if wanted := request.sampling.top_logprobs:
        # A sample from outside the top k displaces rank k, so ask for one more.
        count = min(wanted + 1, kind.max_logprobs)
        body |= {"logprobs": count} if kind.counts_logprobs else {"logprobs": True, "top_logprobs": count}
    template = request.template_kwargs
    if effort := template.get("reasoning_effort"):
        body["reasoning_effort"] = effort
    if kind.has_token_ids or template.keys() - {"reasoning_effort"}:
        body["chat_template_kwargs"] = template
    left_out = frozenset(name for name in kind.lacks if name in body and body[name] != _NEUTRAL.get(name))
    unsent = kind.lacks | {"top_logprobs"} if "logprobs" in kind.lacks else kind.lacks
    return {name: value for name, value in body.items() if name not in unsent}, left_out


def continuation_body(model_id: str, request: Request, kind: Kind, ids: list[int], max_tokens: int) -> Json:
    """For `/completions`, which goes on from these token ids."""
    own = {"prompt": ids, kind.cap: max_tokens, "logprobs": request.sampling.top_logprobs}
    return _sampling(model_id, request, kind) | own


def second_turn(continuation: Continuation) -> list[dict[str, str]]:
    earlier = continuation.generation
    so_far = "".join(earlier.tokens[: continuation.position]) if earlier.tokens else earlier.text
    return [
        {"role": "assistant", "content": so_far},
        {"role": "user", "content": "Stop here. Reply with your best final answer and nothing else."},
    ]


def _sampling(model_id: str, request: Request, kind: Kind) -> Json:
    sampling = request.sampling
    filters = {"top_k": sampling.top_k, "min_p": sampling.min_p}
    return {
        "model": model_id,
        "seed": request.seed,
        kind.cap: sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        **kind.always,
        **{name: value for name, value in filters.items() if value},
    }
