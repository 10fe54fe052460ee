"""How servers differ. One that is not recognised here is learned from what it refuses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import regex

from cot_analyzer.engines.base import PROCESSED_LOGPROBS, UNKNOWN_LOGPROBS

MAX_LOGPROBS = 20
# What servers with a lower limit than that allow.
FEW_LOGPROBS = 5
# A request still makes sense without these. `reasoning_effort` is not among them, since it names the case.
_OPTIONAL = ("temperature", "top_p", "top_k", "min_p", "seed", "logprobs", "top_logprobs", "chat_template_kwargs")
# "Unsupported parameter: 'top_p'", "does not support the parameter `logprobs`", "Extra inputs are not permitted"
_UNSUPPORTED = regex.compile(
    r"(?i)unsupported|not (?:\w+ )?(?:support|allow|permit|accept|available)|unrecogni[sz]ed|unknown|unexpected"
)
# "logprobs: must be an integer"
_WANTS_NUMBER = regex.compile(r"(?i)\b(?:u?int\d*|integer|number|count)\b")
_NO_PENALTIES = {"presence_penalty": 0.0, "frequency_penalty": 0.0}
_BEYOND_OPENAI = frozenset({"top_k", "min_p", "chat_template_kwargs"})


@dataclass(frozen=True)
class Kind:
    """What a kind of server accepts.

    A server is of this kind if `/models` names one of `owners`, or its address ends in one of `addresses`.
    """

    name: str
    owners: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    always: Mapping[str, Any] = field(default_factory=dict)
    """Sent unless the request has another value, because the server's own default is not neutral."""
    lacks: frozenset[str] = frozenset()
    """Parameters that it refuses or ignores."""
    cap: str = "max_tokens"
    counts_logprobs: bool = False
    """`logprobs` is the number of candidates, in place of `top_logprobs`."""
    max_logprobs: int = MAX_LOGPROBS
    logprobs_mode: str = UNKNOWN_LOGPROBS
    has_token_ids: bool = False
    """It gives and takes token ids, so it can go on from any point of a trace, and score a text."""

    def after_refusal(self, message: str, sent: Collection[str]) -> "Kind":
        """What the refusal of a request with these parameters teaches about the server. That may be nothing."""
        words = regex.findall(r"\w+", message)
        named = next((word for word in words if word in _OPTIONAL and word in sent), None)
        unsupported = _UNSUPPORTED.search(message)
        if unsupported and "max_completion_tokens" in words and self.cap == "max_tokens":
            return replace(self, cap="max_completion_tokens")
        if named == "logprobs" and _WANTS_NUMBER.search(message) and not self.counts_logprobs:
            return replace(self, counts_logprobs=True)
        if named and unsupported:
            return replace(self, lacks=self.lacks | {named})
        if named in ("logprobs", "top_logprobs"):
            return replace(self, max_logprobs=FEW_LOGPROBS)
        return self


OTHER = Kind("other")
VLLM = Kind(
    "vLLM",
    owners=("vllm",),
    # Whatever is left out, vLLM fills in from the model's own generation config.
    always={
        **_NO_PENALTIES,
        "repetition_penalty": 1.0,
        "top_k": 0,
        "min_p": 0.0,
        "return_token_ids": True,
        "skip_special_tokens": False,
    },
    has_token_ids=True,
)
TOGETHER = Kind("Together", addresses=("together.xyz", "together.ai"), counts_logprobs=True)
KINDS = (
    VLLM,
    Kind(
        "SGLang",
        owners=("sglang",),
        always={**_NO_PENALTIES, "repetition_penalty": 1.0, "top_k": -1, "min_p": 0.0},
        logprobs_mode=PROCESSED_LOGPROBS,
    ),
    Kind("llama.cpp", owners=("llamacpp",), always={**_NO_PENALTIES, "repeat_penalty": 1.0, "top_k": 0, "min_p": 0.0}),
    Kind("Ollama", owners=("library", "ollama"), addresses=(":11434", "ollama.com"), lacks=_BEYOND_OPENAI),
    Kind(
        "OpenAI",
        owners=("system",),
        addresses=("api.openai.com", "openai.azure.com"),
        lacks=_BEYOND_OPENAI,
        cap="max_completion_tokens",
    ),
    Kind("DeepSeek", owners=("deepseek",), addresses=("api.deepseek.com",), lacks=_BEYOND_OPENAI),
    Kind("OpenRouter", addresses=("openrouter.ai",)),
    TOGETHER,
)


def recognise(address: str, owners: Collection[str]) -> Kind:
    """`address` is the host, with its port if it has one. What a server says of itself goes before that."""
    by_owner = (kind for kind in KINDS if any(owner in kind.owners for owner in owners))
    by_address = (kind for kind in KINDS if address.endswith(kind.addresses))
    return next(by_owner, None) or next(by_address, OTHER)
