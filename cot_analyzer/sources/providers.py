"""The replies of each provider's API, put into the shape of an OpenAI chat completion's choices.

A provider is a function from a reply's body to its choices, or to None if the body is another provider's.
"""

from collections.abc import Callable, Mapping
from typing import Any

from cot_analyzer.engines.replies import message_text, thinking_of

Json = Mapping[str, Any]
Choices = list[Json] | None


def openai(body: Json) -> Choices:
    """Chat and text completions, which vLLM and most other servers give too."""
    return body["choices"] if isinstance(body.get("choices"), list) else None


def responses(body: Json) -> Choices:
    """OpenAI's Responses. Where the thinking is kept back, its summary stands in."""
    if not isinstance(body.get("output"), list) or not ("status" in body or body.get("object") == "response"):
        return None
    items = body["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    thoughts = [item.get("content") or item.get("summary") or () for item in items if item["type"] == "reasoning"]
    message = {
        "content": parts,
        "reasoning": "\n\n".join(part["text"] for thought in thoughts for part in thought),
        "tool_calls": [_call(item["name"], item["arguments"]) for item in items if item["type"] == "function_call"],
    }
    ending = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
    return _one(message, ending, [entry for part in parts for entry in part.get("logprobs") or ()])


def anthropic(body: Json) -> Choices:
    if "stop_reason" not in body or not isinstance(body.get("content"), list):
        return None
    calls = [_call(block["name"], block["input"]) for block in body["content"] if block["type"] == "tool_use"]
    return _one({"content": body["content"], "tool_calls": calls}, body["stop_reason"])


def gemini(body: Json) -> Choices:
    if not isinstance(body.get("candidates"), list):
        return None
    choices: list[Json] = []
    for index, candidate in enumerate(map(_plain_keys, body["candidates"])):
        parts = (candidate.get("content") or {}).get("parts") or []
        message = {
            "content": [part for part in parts if not part.get("thought")],
            "reasoning": [part for part in parts if part.get("thought")],
        }
        result = candidate.get("logprobsresult") or {}
        entries = [
            _entry(each.get("token"), each.get("logprobability", 0)) for each in result.get("chosencandidates") or ()
        ]
        for entry, top in zip(entries, result.get("topcandidates") or (), strict=False):
            entry["top_logprobs"] = [each.get("logprobability", 0) for each in top["candidates"]]
        choices += _one(message, candidate.get("finishreason"), entries, index)
    return choices


def ollama(body: Json) -> Choices:
    """Ollama's chat, which has a `message`, and its generate, which has a `response`."""
    if not isinstance(body.get("done"), bool) or not ("message" in body or "response" in body):
        return None
    if not body["done"]:
        raise ValueError("it is one piece of a stream")
    message = body.get("message") or {"content": body.get("response"), "thinking": body.get("thinking")}
    return _one(message, body.get("done_reason"), body.get("logprobs"))


def llama_cpp(body: Json) -> Choices:
    """llama.cpp's own `/completion`. `truncated` says that the context ran out."""
    if "tokens_predicted" not in body or "content" not in body:
        return None
    if body.get("stop") is False:
        raise ValueError("it is one piece of a stream")
    is_cut_off = body.get("stop_type") == "limit" or body.get("stopped_limit") or body.get("truncated")
    return _one({"content": body["content"]}, "length" if is_cut_off else "stop", body.get("completion_probabilities"))


def sglang(body: Json) -> Choices:
    """SGLang's own `/generate`. A token is a list of its logprob, its id and its text."""
    if not isinstance(body.get("meta_info"), Mapping) or "text" not in body:
        return None
    meta = body["meta_info"]
    entries = [_entry(text, logprob) for logprob, _, text in meta.get("output_token_logprobs") or ()]
    for entry, top in zip(entries, meta.get("output_top_logprobs") or (), strict=False):
        entry["top_logprobs"] = [each[0] for each in top or ()]
    ending = meta.get("finish_reason")
    return _one({"content": body["text"]}, ending["type"] if isinstance(ending, Mapping) else ending, entries)


def transcript(body: Json) -> Choices:
    """A chat whose last turn is the reply. Turns with tools since the question count as its thinking."""
    turns = body.get("messages")
    if not (isinstance(turns, list) and turns and isinstance(turns[-1], Mapping)):
        return None
    if turns[-1].get("role") != "assistant" or body.get("continue_final_message"):
        return None
    asked = max((index for index, turn in enumerate(turns) if is_question(turn)), default=-1)
    earlier = "".join(
        f"{thinking_of(turn)}{_spelled(turn)}\n" for turn in turns[asked + 1 : -1] if turn["role"] != "system"
    )
    message = {"content": message_text(turns[-1].get("content")), "reasoning": earlier + thinking_of(turns[-1])}
    return _one(message, body.get("finish_reason") or body.get("stop_reason") or turns[-1].get("finish_reason"))


PROVIDERS: tuple[Callable[[Json], Choices], ...] = (
    *(openai, responses, anthropic, gemini, ollama, llama_cpp, sglang),
    transcript,
)


def choices_of(body: Json) -> Choices:
    """Any provider's choices, or None.

    Raises LookupError, TypeError, ValueError or AttributeError on a broken reply.
    """
    found = (provider(body) for provider in PROVIDERS)
    return next((choices for choices in found if choices is not None), None)


def is_question(turn: Json) -> bool:
    """Whether a turn is the user's own words. Anthropic gives a tool's result in a user's turn."""
    return turn.get("role", "user") == "user" and bool(message_text(turn.get("content") or turn.get("parts")))


def _spelled(turn: Json) -> str:
    if turn["role"] == "assistant":
        return message_text(turn.get("content"))
    blocks = turn["content"] if isinstance(turn["content"], list) else [{"content": turn["content"]}]
    return f"<tool_response>{''.join(message_text(b.get('content') or b.get('text')) for b in blocks)}</tool_response>"


def _one(message: Json, ending: str | None, entries: list[Any] | None = None, index: int = 0) -> list[Json]:
    return [{"index": index, "message": message, "finish_reason": ending, "logprobs": {"content": entries}}]


def _entry(token: str | None, logprob: float) -> dict[str, Any]:
    return {"token": token, "logprob": logprob}


def _call(name: str, arguments: Any) -> Json:
    return {"function": {"name": name, "arguments": arguments}}


def _plain_keys(value: Any) -> Any:
    """Spells keys one way: Gemini's REST API writes `finishReason`, and its SDK `finish_reason`."""
    if isinstance(value, Mapping):
        return {name.lower().replace("_", ""): _plain_keys(inner) for name, inner in value.items()}
    return [_plain_keys(inner) for inner in value] if isinstance(value, list) else value
