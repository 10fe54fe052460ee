"""How each chat format opens and closes thinking, forces an answer and calls a tool. Parsing and sampling share it."""

from typing import NamedTuple


class Markers(NamedTuple):
    opens: str
    closes: str


class Dialect(NamedTuple):
    """How a chat format marks thinking, replies and tool calls.

    `to_reply` takes a model from the middle of its thinking to the start of a line of its reply.

    `stop` is the token that ends a sampled turn, where a chat template ends a past turn with another.
    """

    thinking: Markers
    to_reply: str
    tool_call: Markers | None = None
    tool_result: Markers | None = None
    stop: str | None = None


HARMONY_TURN = "<|start|>assistant"
HARMONY_END = "<|end|>"
HARMONY_CALL = "<|call|>"
HARMONY_FINAL = "<|channel|>final<|message|>"
# gpt-oss. Its headers also name an author and a recipient, so `traces.sections` reads them by their grammar.
HARMONY = Dialect(
    thinking=Markers("<|channel|>analysis<|message|>", HARMONY_FINAL),
    to_reply=f"{HARMONY_END}{HARMONY_TURN}{HARMONY_FINAL}",
    stop="<|return|>",
)
# Qwen, DeepSeek R1, Olmo and SmolLM3.
THINK = Dialect(
    thinking=Markers("<think>", "</think>"),
    to_reply="\n</think>\n\n",
    tool_call=Markers("<tool_call>", "</tool_call>"),
    tool_result=Markers("<tool_response>", "</tool_response>"),
)
# The dialects whose markers are fixed strings.
TAGGED = (
    THINK,
    # Models that are prompted to think.
    Dialect(Markers("<thinking>", "</thinking>"), "\n</thinking>\n\n"),
    # Magistral.
    Dialect(Markers("[THINK]", "[/THINK]"), "[/THINK]"),
    # OpenThinker and Sky-T1.
    Dialect(Markers("<|begin_of_thought|>", "<|end_of_thought|>"), "\n\n<|end_of_thought|>\n\n"),
    # Kimi.
    Dialect(Markers("◁think▷", "◁/think▷"), "◁/think▷"),
    # Seed-OSS.
    Dialect(Markers("<seed:think>", "</seed:think>"), "</seed:think>"),
    # Gemma 4.
    Dialect(Markers("<|channel>thought", "<channel|>"), "<channel|>"),
    # Granite 3.2.
    Dialect(Markers("Here is my thought process:", "Here is my response:"), "\n\nHere is my response:\n"),
    # gpt-oss on Bedrock.
    Dialect(Markers("<reasoning>", "</reasoning>"), "</reasoning>"),
    # EXAONE Deep.
    Dialect(Markers("<thought>", "</thought>"), "\n</thought>\n\n"),
    # s1.
    Dialect(Markers("<|im_start|>think", "<|im_start|>answer"), "\n<|im_start|>answer\n"),
)


def opened_by(prompt_tail: str) -> Dialect | None:
    """The dialect whose thinking a rendered prompt leaves open, as Qwen3.5's does with `<think>`."""
    return next((dialect for dialect in TAGGED if prompt_tail.rstrip().endswith(dialect.thinking.opens)), None)


def shows_thinking(text: str) -> bool:
    """Whether the text has a marker that opens or closes thinking."""
    return any(marker in text for dialect in (HARMONY, *TAGGED) for marker in dialect.thinking)


def before_call(turn: str) -> str:
    """The text of a turn up to where it begins to call a tool. A model answers from there, never from within a call."""
    if "<|channel|>" not in turn:
        assert THINK.tool_call is not None
        reply = turn.rpartition(THINK.thinking.closes)[2]
        return turn.removesuffix(reply) + reply.partition(THINK.tool_call.opens)[0]
    earlier, _, message = turn.rpartition(HARMONY_END)
    header, has_body, _ = message.partition("<|message|>")
    # A header that is not finished may yet become that of a call.
    return earlier if "to=" in header or not has_body else turn


def closing_text(so_far: str) -> str:
    """What takes a model from the end of this text to the start of a line of its final reply."""
    if so_far.endswith(HARMONY_TURN):
        return HARMONY_FINAL
    if "<|channel|>" in so_far:
        return "\n\n" if HARMONY_FINAL in so_far else HARMONY.to_reply
    for dialect in TAGGED:
        if so_far.rfind(dialect.thinking.opens) > so_far.rfind(dialect.thinking.closes):
            return dialect.to_reply
    return "\n"
