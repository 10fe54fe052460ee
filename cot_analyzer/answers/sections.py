"""Splits a generation into thinking, tool use and the final reply."""

from typing import Literal, NamedTuple

import regex

from cot_analyzer.dialects import TAGGED

Kind = Literal["thinking", "final", "tool call", "tool result", "aside"]

_HARMONY_HEADER = (
    r"(?:<\|(?:end|call|return)\|>\s?)?(?:<\|start\|>(?<author>[^<]{0,80}+))?"
    r"(?:<\|channel\|>(?<channel>[^<]{0,80}+))?(?:<\|constrain\|>[^<]{0,40}+)?<\|message\|>"
)
_CALLS = [dialect.tool_call for dialect in TAGGED if dialect.tool_call]
_RESULTS = [dialect.tool_result for dialect in TAGGED if dialect.tool_result]
# The kind of section that each marker opens.
_TAGS: dict[str, Kind] = {
    **{dialect.thinking.opens: "thinking" for dialect in TAGGED},
    **{dialect.thinking.closes: "final" for dialect in TAGGED},
    **{pair.opens: "tool call" for pair in _CALLS},
    **{pair.opens: "tool result" for pair in _RESULTS},
    "<|im_start|>user": "aside",
    "```output": "tool result",
}
MARKERS = (*_TAGS, *(pair.closes for pair in _CALLS + _RESULTS))
# Where a section opens or closes: `<think>`, `<|channel|>final<|message|>`.
_MARKER = regex.compile(
    rf"(?=<\|){_HARMONY_HEADER}|(?<tag>\L<tags>)|(?<resume>\L<closers>)",
    tags=list(_TAGS),
    closers=[pair.closes for pair in _CALLS + _RESULTS],
)
# Most texts have none of these, which is much quicker to find out than that they have no marker.
_MARKER_STARTS = {"<", *(tag[:2] for tag in MARKERS if tag[0] != "<")}
_THINKING_ENDS = (*(dialect.thinking.closes for dialect in TAGGED), "assistantfinal", "<|end|>", "<|start|>")
# gpt-oss's headers without their special tokens: `assistantfinal`, `python to=assistantanalysis`.
_STRIPPED_MARKER = regex.compile(
    r"^\s{0,9}(?:assistant)?analysis|assistantfinal|assistant(?:analysis|commentary)(?<call> to=[\w.]{1,60}"
    r"(?: ?code| ?json)?)?|(?<result>(?:python|functions\.\w{1,60}) to=assistant(?:analysis|commentary))"
)
_STRIPPED_START = regex.compile(r"\s{0,9}(?:assistant)?analysis(?=[\p{L}\d\\$])")
# What ends a generation and is no text: `<|im_end|>`, `</s>`.
_END_TOKEN = regex.compile(r"(?r)(?:<[|｜][\w▁]{1,30}[|｜]>|</s>|<end_of_turn>|\s){1,40}\Z")
_BYTE_LEVEL = str.maketrans({"Ġ": " ", "Ċ": "\n", "ĉ": "\t"})
REASONING_JOINT = "\n\n"


class Section(NamedTuple):
    """A stretch of thinking, a reply or a tool's message.

    `start:end` includes the markers, so that sections cover the text; `body:body_end` does not.
    """

    kind: Kind
    start: int
    end: int
    body: int
    body_end: int


def split_sections(text: str, reasoning: str | None, starts_in_thinking: bool) -> tuple[str, list[Section]]:
    """The whole generation, with separately returned reasoning put first, and its sections."""
    text, reasoning = _spelled_plainly(text), reasoning and _spelled_plainly(reasoning)
    if not reasoning or (len(reasoning) > 40 and reasoning.strip() in text):
        return text, _sections(text, "thinking" if starts_in_thinking else "final")
    if not text:
        return reasoning, _sections(reasoning, "thinking")
    head = reasoning + REASONING_JOINT
    shift = len(head)
    reply = [Section(kind, *(at + shift for at in rest)) for kind, *rest in _sections(text, "final")]
    return head + text, _sections(head, "thinking") + reply


def _spelled_plainly(text: str) -> str:
    """Puts back the spaces and line breaks for which a broken tokenizer leaves its own signs."""
    return text.translate(_BYTE_LEVEL) if "Ġ" in text and text.count("Ġ") > text.count(" ") else text


def _sections(text: str, opening: Kind) -> list[Section]:
    marks = _marks(text, opening)
    if not marks or text[: marks[0][1]].strip():
        # A marker that closes the thinking shows that the prompt had opened it.
        turns = [kind for kind, start, _ in marks if kind == "thinking" or text.startswith(_THINKING_ENDS, start)]
        if turns and turns[0] == "final":
            opening = "thinking"
            marks = _marks(text, opening)
        marks.insert(0, (opening, 0, 0))
    starts = [0] + [start for _, start, _ in marks[1:]]
    sections = []
    for (kind, _, body), start, end in zip(marks, starts, [*starts[1:], len(text)], strict=True):
        closing = _END_TOKEN.match(text, body, end)
        sections.append(Section(kind, start, end, body, closing.start() if closing else end))
    return sections


def _marks(text: str, opening: Kind) -> list[tuple[Kind, int, int]]:
    """The markers of sections, as (kind, start, end)."""
    marks: list[tuple[Kind, int, int]] = []
    if "<|message|>" not in text and ("assistantfinal" in text or _STRIPPED_START.match(text)):
        return [(_stripped_kind(m), m.start(), m.end()) for m in _STRIPPED_MARKER.finditer(text)]
    if not any(map(text.__contains__, _MARKER_STARTS)):
        return marks
    speaking = opening
    for match in _MARKER.finditer(text):
        kind = speaking if match["resume"] else _TAGS[match["tag"]] if match["tag"] else _harmony_kind(match)
        if kind in ("thinking", "final"):
            speaking = kind
        found = [(kind, match.start(), match.end())]
        if match["tag"] == "```output":
            closing = text.find("```", match.end())
            end = closing + 3 if closing >= 0 else len(text)
            if _MARKER.search(text, match.end(), end + 6):
                continue
            found = [(kind, match.start(), match.start()), (speaking, end, end)]
        if marks and match.start() < marks[-1][1]:
            del marks[-2:]  # The fence that seemed to close the last output is part of this marker.
        marks += found
    return marks


def _harmony_kind(header: regex.Match[str]) -> Kind:
    author, channel = (header["author"] or "assistant").strip(), (header["channel"] or "").strip()
    if author in ("user", "system", "developer"):
        return "aside"
    if not author.startswith("assistant"):
        return "tool result"
    if "to=" in author + channel:
        return "tool call"
    return "thinking" if channel.startswith(("analysis", "commentary")) else "final"


def _stripped_kind(marker: regex.Match[str]) -> Kind:
    if marker["call"] or marker["result"]:
        return "tool call" if marker["call"] else "tool result"
    return "final" if marker[0] == "assistantfinal" else "thinking"
