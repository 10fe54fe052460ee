"""Separates a tool's output from the model's own text, and counts calls, errors and timeouts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from cot_analyzer.answers.sections import MARKERS, Section, split_sections
from cot_analyzer.dialects import HARMONY_CALL, HARMONY_END, HARMONY_TURN, TAGGED

ERROR = "[ERROR]"
TIMEOUT = "[TIMEOUT]"
ZERO_WIDTH = "\u200b"

# "[TIMEOUT] Execution interrupted.", "[ERROR] Execution timed out after 6 seconds"
_TIMED_OUT = regex.compile(r"(?m)^\[TIMEOUT\]|^\[ERROR\].{0,40}timed out")
# "Traceback (most recent call last):", "SyntaxError: invalid syntax", "[ERROR] The kernel died"
_FAILED = regex.compile(r"(?m)^\[ERROR\]|Traceback \(most recent call last\)|^\w{1,60}(?:Error|Exception):")
# What is put between a result and the model's next token: its closing marker, and any thinking that the prompt opens.
_AFTER_RESULT = regex.compile(
    rf"{regex.escape(HARMONY_END + HARMONY_TURN)}|\L<closers>(?:\n\L<openers>\n)?",
    closers=[dialect.tool_result.closes for dialect in TAGGED if dialect.tool_result],
    openers=[dialect.thinking.opens for dialect in TAGGED],
)
# The start of what a tokenizer or `split_sections` would take for a marker, such as `<|im_end|>` or `</think>`.
_LOOKS_LIKE_MARKER = regex.compile(r"(?=<[|｜]|</s>|assistantfinal|\L<markers>).", markers=MARKERS)


class ToolUse(NamedTuple):
    """A trace's counts of tool calls. One that timed out is not counted as an error too."""

    tool_calls: int
    tool_errors: int
    tool_timeouts: int


def tool_use(text: str, sections: Sequence[Section]) -> ToolUse:
    results = [text[section.body : section.body_end] for section in sections if section.type == "tool result"]
    in_time = [result for result in results if not _TIMED_OUT.search(result)]
    return ToolUse(
        tool_calls=sum(section.type == "tool call" for section in sections),
        tool_errors=sum(_FAILED.search(result) is not None for result in in_time),
        tool_timeouts=len(results) - len(in_time),
    )


def own_spans(text: str, sections: Sequence[Section]) -> list[tuple[int, int]]:
    """The (start, end) of each part that the model wrote: all but each tool result and its markers."""
    spans = []
    start = 0
    for section in sections:
        if section.type == "tool result":
            end = section.start
            # The model ends its call with this token, though it counts as part of the result's header.
            if text.startswith(HARMONY_CALL, end):
                end += len(HARMONY_CALL)
            spans.append((start, end))
            after_result = _AFTER_RESULT.match(text, section.end)
            start = after_result.end() if after_result else section.end
    spans.append((start, len(text)))
    return [(start, end) for start, end in spans if start < end]


def own_tokens(tokens: Sequence[str]) -> NDArray[np.bool_]:
    """Which tokens of a trace that was read whole, results included, are the model's."""
    text, sections = split_sections("".join(tokens), reasoning=None, starts_in_thinking=False)
    if sections[0].type == "tool result" or all(section.type != "tool result" for section in sections):
        return np.ones(len(tokens), np.bool_)
    is_own = np.zeros(len(text) + 1, np.bool_)
    for start, end in own_spans(text, sections):
        is_own[start:end] = True
    lengths = token_lengths(tokens)
    return is_own.take(np.cumsum(lengths) - lengths)


def token_lengths(tokens: Sequence[str]) -> NDArray[np.int64]:
    return np.fromiter(map(len, tokens), np.int64, len(tokens))


def as_plain_text(output: str) -> str:
    """Breaks up the markers in a tool's output, so that it can neither end its turn nor speak for the model."""
    return _LOOKS_LIKE_MARKER.sub(lambda found: found[0] + ZERO_WIDTH, output)
