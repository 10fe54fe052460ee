"""Finds the answer that a generation gives."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import regex

from cot_analyzer.markup import MAX_INLINE_CHARS, find_spans, mask
from cot_analyzer.numerals import MAX_DIGITS, SCALE_WORDS, UNSIGNED, from_words
from cot_analyzer.traces.arithmetic import evaluate
from cot_analyzer.traces.sections import Section
from cot_analyzer.traces.values import NO_SOLUTION, canonical

# Only the last candidates of each kind are read, which bounds the work on any input.
MAX_CANDIDATES = 50
# Thinking that was never closed still answers, if it stops this soon after doing so.
MAX_CHARS_AFTER_ANSWER = 300

_BOX = regex.compile(
    r"(?:\\|(?<![a-zA-Z])(?=boxed\{)|\x08(?=oxed))(?:b?oxed|fbox|framebox|bbox)(?:\[[^\]]{0,40}\])?"
    r"(?:\s{0,9}(?<brace>\{)| ?(?<bare>-?\d[\d.,/]{0,60}+))|<answer>(?<tag>[^<]{1,200})</answer>"
    r"|<\|begin_of_box\|>(?<tag>[^<]{1,200})<\|end_of_box\|>"
)
_BRACE = regex.compile(r"\\.|[{}]")
_WORD = "answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|คำตอบ|정답"
_DECLARED = regex.compile(
    rf"(?:{_WORD})[*_}} ]{{0,4}}[:：=](?: ?\}})?[*_}}]{{0,3}}(?!\*?\w++\*)"
    rf"|^ {{0,3}}####(?= ?[-−$\d.]{{1,3}}[^\p{{L}}\n]*$)"
    r"|^[#*_ ]{0,8}final answer[*_ ]{0,4}$",
    regex.IGNORECASE | regex.MULTILINE,
)
_STATED = regex.compile(
    rf"(?:{_WORD})[*_]{{0,2}}(?: to (?:the|this) \w{{1,12}})?"
    r"(?: (?:is|ist|est|es|lautet|equals|(?:will|would|should|must) be)\b|\s?(?:是|为|は|คือ))"
    r"[*_ ]{0,3}[:：]?(?:\*\*(?=\s))?",
    regex.IGNORECASE,
)
_LINE = regex.compile(rf"\s{{0,20}}+(\\\[[\s\S]{{0,400}}?\\\]|\$\$[\s\S]{{0,400}}?\$\$|.{{0,{MAX_DIGITS}}})")
_SENTENCE_END = regex.compile(r"(?<![ap]\.m|approx)\.[*_]{0,2}(?=\s)|[。\n]")
_CLAUSE_END = regex.compile(r",? (?:because|since|as|which|but|so|not)\b| \((?=\p{L}{2})|; ")
_NUMBER = regex.compile(
    rf"(?:(?<![\w)])[-−]\p{{Sc}}?)?(?<![\p{{Latin}}\d])(?:{UNSIGNED})(?:/\d++|%| (?:{'|'.join(SCALE_WORDS)}))?"
)
_PROSE = regex.compile(r"(?<![\\\p{L}])(?!and|sin|cos|tan|log)\p{L}{3}|[^\P{L}\p{Latin}\p{Greek}]")
_HEDGE = regex.compile(
    r"\b(?:wait|hmm+|maybe|perhaps|let me|let's|let us|try|tried|need|cannot|can't|unable|not|don't|if"
    r"|unknown|unclear|sorry|whether|next|first|step)\b|\?",
    regex.IGNORECASE,
)
_MUSING = regex.compile(r"\b(?:wait|hmm+|maybe|perhaps|let me|let's (?:check|verify|double)|okay,)", regex.I)
_DENIAL = regex.compile(r"\W{0,3}(?:not|n't|less|more|greater|smaller|between|either|at (?:least|most))\b")
_VERBAL = regex.compile(r"yes|no|true|false|none|even|odd|undefined|infinit(?:[ey]|ely many)|\p{L}+day", regex.I)


class Answer(NamedTuple):
    """A canonical value, as it was written, and where."""

    value: str
    written: str
    start: int
    end: int


def final_answer(text: str, sections: list[Section], finish_reason: str | None) -> Answer | None:
    """The answer of the final section, or else one that the thinking ends on without being cut off."""
    cut_off = finish_reason == "length"
    replies = [s for s in sections if s.kind == "final" and s.body < s.body_end]
    thoughts = [s for s in sections if s.kind == "thinking"]
    for section in reversed(replies[-MAX_CANDIDATES:]):
        answer = _given(text, section, cut_off)
        if answer:
            # Without markers, cut-off text may be thinking whose opening tag was in the prompt.
            guess = cut_off and not thoughts and _MUSING.search(text, section.body, section.body_end)
            return None if guess else answer
    if cut_off:
        return None
    if thoughts and (answer := _given(text, thoughts[-1], cut_off=False)):
        rest = text[answer.end : thoughts[-1].body_end]
        ends_there = len(rest) <= MAX_CHARS_AFTER_ANSWER and not _MUSING.search(rest)
        if ends_there and (replies or not any(s.kind == "tool call" for s in sections[-2:])):
            return answer
    return _conclusion(text, replies[-1]) if replies else None


def candidate_answers(text: str, start: int, end: int) -> list[Answer]:
    """The boxed and stated answers between two offsets, tentative ones included, in order."""
    found = [*_boxes(text, start, end), *_announced(_DECLARED, text, start, end)]
    return sorted([*found, *_announced(_STATED, text, start, end)], key=lambda answer: answer.start)


def read_value(text: str, start: int = 0, end: int | None = None) -> Answer | None:
    """The value that follows an announcement such as `ANSWER:`, alone or within a sentence."""
    line = _LINE.match(text, start, len(text) if end is None else end)
    assert line is not None
    start, phrase = line.start(1), line[1]
    stop = _SENTENCE_END.search(mask(phrase, find_spans(phrase)))
    phrase = (phrase[: stop.start()] if stop else phrase).rstrip()
    if box := next(_boxes(text, start, start + len(phrase)), None):
        return box
    if _DENIAL.match(phrase) or phrase.lstrip("*").startswith("<"):
        return None
    clause = _CLAUSE_END.search(phrase)
    for written in [phrase[: clause.start()], phrase] if clause else [phrase]:
        value = canonical(written)
        if value and (value == NO_SOLUTION or _VERBAL.fullmatch(value) or not _PROSE.search(value)):
            return Answer(value, written, start, start + len(written))
        if answer := _value_in_prose(written, start):
            return answer
    return None


def _given(text: str, section: Section, cut_off: bool) -> Answer | None:
    """The later of the last box and the last `ANSWER:` line; failing both, the last stated answer."""

    def whole(answer: Answer) -> bool:
        # `ANSWER: 12` at the very end of cut-off text may be the start of 123.
        return not cut_off or len(text[answer.end : answer.end + 3].lstrip(".,")) > 0

    span = (text, section.body, section.body_end)
    box = next(_boxes(*span), None)
    declared = next(filter(whole, _announced(_DECLARED, *span)), None)
    if box and declared:
        bare = canonical(declared.written) == declared.value and not _PROSE.search(declared.written)
        return declared if declared.start > box.end and (bare or declared.value == NO_SOLUTION) else box
    if box:
        return box
    stated = next(filter(whole, _announced(_STATED, *span)), None)
    return max(filter(None, (declared, stated)), key=lambda answer: answer.start, default=None)


def _last(pattern: regex.Pattern[str], text: str, start: int, end: int) -> Iterator[regex.Match[str]]:
    return islice(reversed(list(pattern.finditer(text, start, end))), MAX_CANDIDATES)


def _boxes(text: str, start: int, end: int) -> Iterator[Answer]:
    """Closed boxes that hold something, last first."""
    for box in _last(_BOX, text, start, end):
        if box["brace"]:
            inner = box.end(), _closing_brace(text, box.end(), min(end, box.end() + 4 * MAX_DIGITS))
        else:
            inner = box.span("bare" if box["bare"] else "tag")
        written = text[inner[0] : inner[1]]
        if (value := canonical(written)) and not regex.fullmatch(r"(?i)<?(?:your |final )*answer>?", value):
            yield Answer(value, written, *inner)


def _closing_brace(text: str, start: int, end: int) -> int:
    """Where the group that opens before `start` closes; `start` if it never does."""
    depth = 1
    for brace in islice(_BRACE.finditer(text, start, end), MAX_INLINE_CHARS):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return start


def _announced(pattern: regex.Pattern[str], text: str, start: int, end: int) -> Iterator[Answer]:
    for match in _last(pattern, text, start, end):
        if answer := read_value(text, match.end(), end):
            yield answer


def _value_in_prose(sentence: str, offset: int) -> Answer | None:
    """The result of the last equation, or the value in bold, or else the first value."""
    equals = sentence.rfind("=") + 1
    bold = regex.search(r"\*\*[^*\d]{0,3}\d[^*]{0,30}\*\*", sentence)
    start = equals or (bold.start() if bold else 0)
    number = _NUMBER.search(sentence, start)
    for span in find_spans(sentence):
        if span.end > start and (not number or span.start <= number.start()):
            written = sentence[span.inner_start : span.inner_end]
            value = canonical(written)
            if value and evaluate(value) is not None:
                return Answer(value, written, offset + span.inner_start, offset + span.inner_end)
    if number and (value := canonical(number[0])):
        return Answer(value, number[0], offset + number.start(), offset + number.end())
    words = sentence.strip(" *.").split()
    for count in range(min(len(words), 6), 0, -1):
        if (in_words := from_words(" ".join(words[:count]))) is not None and "of" not in words[count:][:1]:
            return Answer(str(in_words), sentence, offset, offset + len(sentence))
    return None


def _conclusion(text: str, section: Section) -> Answer | None:
    """An answer that nothing announces: a last sentence that asserts one value, or ends an equation."""
    start = max(section.body, section.body_end - MAX_CHARS_AFTER_ANSWER)
    tail = text[start : section.body_end]
    stops = list(_SENTENCE_END.finditer(mask(tail, find_spans(tail)).rstrip(".。* \n")))
    sentence = tail[stops[-1].end() :] if stops else tail
    sentence = regex.sub(r"^\W*+(?i:step) \d++[:.]\W*? ", "", sentence)
    if _HEDGE.search(sentence) or _BOX.search(sentence):
        return None
    concluding = regex.match(r"\W*+(?:therefore|thus|hence|so|in total)\b", sentence, regex.IGNORECASE)
    ended = sentence.rstrip("*").endswith((".", "。", "!", "\\]", "$")) or not _PROSE.search(sentence)
    single = len(_NUMBER.findall(sentence)) == 1
    if (concluding or ended or single) and (single or "=" in sentence or "**" in sentence[2:]):
        return _value_in_prose(sentence, section.body_end - len(sentence))
    if concluding:
        # "So she earns $18 in 3 days": the quantity asked for comes first, unless a copula introduces it.
        copula = regex.search(r"(?r)\b(?:is|are|be) (?=\W{0,4}\d)", sentence)
        skip = copula.end() if copula else 0
        return _value_in_prose(sentence[skip:], section.body_end - len(sentence) + skip)
    value = canonical(sentence) if len(sentence) == section.body_end - section.body else None
    if value and (value == NO_SOLUTION or evaluate(value) is not None):
        return Answer(value, sentence, section.body, section.body_end)
    return None
