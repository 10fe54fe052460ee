"""A saved trace as the LLM would have written it after its prompt, for an engine to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from cot_analyzer.dialects import HARMONY, HARMONY_FINAL, HARMONY_TURN, THINK, opened_by

# gpt-oss's channel without its markers: `analysisWe need`.
_STRIPPED_ANALYSIS = regex.compile(r"\s{0,9}analysis(?=[\p{L}\d\\$])")
_MARK = "MARK7"
# Rendered through a chat template, this shows what ends the assistant's turn.
SAMPLE_CHAT = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _MARK}]


class TextToRead(NamedTuple):
    """A trace as it is read after its prompt.

    `lead` is read but not scored. `skipped` is the start of the trace that the prompt already holds.
    """

    lead: str
    scored: str
    skipped: str = ""


@dataclass(frozen=True)
class Transcript:
    """A saved trace that is to be scored.

    `stopped` says that the LLM ended its turn, so that its stop token is scored too, as it is in sampling.

    With `max_tokens`, only the first so many are read.
    """

    text: str
    reasoning: str | None = None
    starts_in_thinking: bool = False
    stopped: bool = False
    max_tokens: int | None = None

    def spell(self, prompt_tail: str) -> TextToRead:
        """Puts back the thinking markers that a server or a tokenizer took out."""
        if prompt_tail.endswith(HARMONY_TURN):
            return TextToRead(lead="", scored=self._in_harmony())
        opened = opened_by(prompt_tail)
        opens, closes = (opened or THINK).thinking
        opening = regex.compile(rf"\s*+{regex.escape(opens)}\n?")
        whole = self.text
        if self.reasoning:
            whole = self.reasoning
            if not opened and not opening.match(whole):
                whole = opens + _on_new_line(whole, "\n")
            if self.text:
                if closes not in whole:
                    whole = whole.removesuffix("\n") + f"\n{closes}"
                whole += _on_new_line(self.text, "\n\n")
        marker = opening.match(whole)
        if marker and opened:
            return TextToRead(lead="", scored=whole[marker.end() :], skipped=marker[0])
        starts_inside = self.starts_in_thinking or (closes in whole and opens not in whole)
        if starts_inside and not marker and not opened:
            return TextToRead(lead=f"{opens}\n", scored=whole)
        return TextToRead(lead="", scored=whole)

    def _in_harmony(self) -> str:
        analysis = HARMONY.thinking.opens
        if self.reasoning:
            reply = HARMONY.to_reply + self.text if self.text else ""
            return analysis + self.reasoning + reply
        if "<|message|>" in self.text:
            return self.text
        stripped = _STRIPPED_ANALYSIS.match(self.text)
        if stripped:
            return analysis + self.text[stripped.end() :].replace("assistantfinal", HARMONY.to_reply)
        channel = analysis if self.starts_in_thinking else HARMONY_FINAL
        return channel + self.text


def _on_new_line(text: str, gap: str) -> str:
    return text if text.startswith("\n") else gap + text


def end_of_turn(rendered_sample_chat: str) -> str:
    """What the chat template puts after a reply. It starts with the stop token, and is empty if none shows."""
    if HARMONY.stop and HARMONY_TURN in rendered_sample_chat:
        return HARMONY.stop
    return after_sample_reply(rendered_sample_chat).strip()


def after_sample_reply(rendered: str) -> str:
    """What a chat that begins with `SAMPLE_CHAT` holds after the assistant's words."""
    return rendered.partition(_MARK)[2]


def with_stop(ids: list[int], end_of_turn_ids: list[int]) -> list[int]:
    """The ids with the stop token added, unless the text was saved with it."""
    stop = end_of_turn_ids[:1]
    return ids if ids[-1:] == stop else ids + stop


def too_long(prompt: int, trace: int, context: int) -> str:
    return f"the prompt has {prompt} tokens and the trace {trace}, and the context holds {context}"


def spelled_from(skipped: str, tokens: Sequence[str]) -> tuple[str, ...]:
    """The tokens with the skipped text put back.

    The first token takes in what was skipped, so that the tokens spell the trace from its start.
    """
    return (skipped + tokens[0], *tokens[1:])
