"""Finds the answer that a generation gives."""

from collections.abc import Iterator
from itertools import islice, pairwise

import regex

from cot_analyzer.markup import MAX_INLINE_CHARS, find_spans, mask
from cot_analyzer.numerals import MAX_DIGITS
from cot_analyzer.traces.arithmetic import evaluate
from cot_analyzer.traces.prose import NUMBER, WORDS, Answer, main_clause, value_in
from cot_analyzer.traces.scanning import Hinted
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
    r"|\"(?:final_)?answer\": ?(?:\"(?<tag>[^\"]{1,200})\"|(?<bare>-?\d[\d.]{0,60}+))"
)
_BRACE = regex.compile(r"\\.|[{}]")
_WORD = "answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|คำตอบ|정답"
_DECLARED = regex.compile(
    rf"(?:{_WORD})[*_}} ]{{0,4}}[:：=](?: ?\}})?[*_}}]{{0,3}}(?!\*?\w++\*)"
    r"|^ {0,3}####(?= ?[-−$\d.]{1,3}[^\p{L}\n]*$)|^[#*_ ]{0,8}(?:final )?answer[*_ ]{0,4}$",
    regex.IGNORECASE | regex.MULTILINE,
)
_STATED = regex.compile(
    rf"(?:{_WORD})(?<!\b(?:if|whether|suppose|assume) the answer)[*_]{{0,2}}(?: to (?:the|this) \w{{1,12}})?"
    r"(?: (?:is|ist|est|es|lautet|equals|(?:will|would|should|must) be)\b|\s?(?:是|为|は|คือ))"
    r"[*_ ]{0,3}[:：]?(?:\*\*(?=\s))?",
    regex.IGNORECASE,
)
_BOXES = Hinted(_BOX, {"oxed": 2, "box": len("<|begin_of_"), "answer": len('"final_')})
_STATEMENTS = Hinted(_STATED, dict.fromkeys(_WORD.split("|"), 0))
_DECLARATIONS = Hinted(_DECLARED, {**_STATEMENTS.hints, "####": 3, "answer": 8 + len("final ")})
_LINE = regex.compile(
    rf"\s{{0,20}}+(?:(?<=\n *)(?:[-*•]|\d\d?[.)](?= \p{{L}})) )?"
    rf"(\\\[[\s\S]{{0,400}}?\\\]|\$\$[\s\S]{{0,400}}?\$\$|.{{0,{MAX_DIGITS}}})"
)
_SENTENCE_END = regex.compile(r"(?:(?<![ap]\.m|approx)\.|(?<=\p{L})!)[*_]{0,2}(?=\s)|[。\n]")
_MUSING = regex.compile(r"\b(?:wait|hmm+|maybe|perhaps|let me|let's (?:check|verify|double)|okay,)", regex.I)
_DENIAL = regex.compile(r"\W{0,3}(?:not|n't|less|more|greater|smaller|between|either|at (?:least|most))\b|\**<")
_VERBAL = regex.compile(r"yes|no|true|false|none|even|odd|undefined|infinit(?:[ey]|ely many)|\p{L}+day", regex.I)
_CONCLUDING = regex.compile(r"\W*+(?:therefore|thus|hence|so|in total)\b", regex.IGNORECASE)
_UNDER_WAY = regex.compile(r"\b(?:first|next|step|need|not)\b", regex.IGNORECASE)
_COURTESY = regex.compile(r"\b(?:hope|let me know|feel free)\b\D*+$", regex.IGNORECASE)
_EXCLAIMED = regex.compile(r"^([\d,*]++)!$")
_STEP_NUMBER = regex.compile(r"^\W*+(?i:step) \d++[:.]\W*? ")
_DIGIT = regex.compile(r"\d")


def final_answer(text: str, sections: list[Section], finish_reason: str | None) -> Answer | None:
    """The answer of the final section, or else one that the thinking ends on without being cut off."""
    cut_off = finish_reason == "length"
    text = text.replace("\xa0", " ").replace("\u202f", " ")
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
    if replies and (answer := _conclusion(text, replies[-1])):
        return answer
    if thoughts and (answer := _given(text, thoughts[-1], cut_off=False)):
        rest = text[answer.end : thoughts[-1].body_end]
        ends_there = len(rest) <= MAX_CHARS_AFTER_ANSWER and not _MUSING.search(rest)
        if ends_there and (replies or not any(s.kind == "tool call" for s in sections[-2:])):
            return answer
    return None


def candidate_answers(text: str, start: int, end: int) -> list[Answer]:
    """The boxed and stated answers between two offsets, tentative ones included, in order."""
    found = [*_boxes(text, start, end), *_announced(_DECLARATIONS, text, start, end)]
    return sorted([*found, *_announced(_STATEMENTS, text, start, end)], key=lambda answer: answer.start)


def read_value(text: str, start: int = 0, end: int | None = None) -> Answer | None:
    """The value that follows an announcement such as `ANSWER:`, alone or within a sentence."""
    line = _LINE.match(text, start, len(text) if end is None else end)
    assert line is not None
    spoken = text[max(start - 4, 0) : start].strip(" *").endswith("is")
    start, phrase = line.start(1), line[1]
    stop = _SENTENCE_END.search(mask(phrase, find_spans(phrase)))
    phrase = (phrase[: stop.start()] if stop else phrase).rstrip()
    if box := next(_boxes(text, start, start + len(phrase)), None):
        return box
    if _DENIAL.match(phrase):
        return None
    # "The answer is 42!" exclaims; "ANSWER: 5!" and "$5!$" are factorials.
    written = main_clause(_EXCLAIMED.sub(r"\1", phrase) if spoken else phrase)
    value = canonical(written)
    if value and (value == NO_SOLUTION or _VERBAL.fullmatch(value) or not WORDS.search(value)):
        return Answer(value, written, start, start + len(written))
    return value_in(phrase, start)


def _given(text: str, section: Section, cut_off: bool) -> Answer | None:
    """The later of the last box and the last `ANSWER:` line. "The answer is" never overrules a box."""

    def whole(answer: Answer) -> bool:
        # `ANSWER: 12` at the very end of cut-off text may be the start of 123.
        return not cut_off or len(text[answer.end : answer.end + 3].lstrip(".,")) > 0

    span = (text, section.body, section.body_end)
    box = next(_boxes(*span), None)
    declared = next(filter(whole, _announced(_DECLARATIONS, *span)), None)
    if box:
        later = declared and declared.start > box.end and (declared.direct or _is_only_number(text, declared))
        return declared if later else box
    stated = next(filter(whole, _announced(_STATEMENTS, *span)), None)
    if stated and (not declared or (stated.start > declared.start and (stated.direct or not declared.direct))):
        return stated
    if declared and not declared.direct:
        # "Answer:" may head a whole solution, and then its end counts.
        return (None if cut_off else _conclusion(text, section)) or declared
    return declared


def _is_only_number(text: str, answer: Answer) -> bool:
    line_end = text.find("\n", answer.end)
    line = text[text.rfind("\n", 0, answer.start) + 1 : len(text) if line_end < 0 else line_end]
    return len(NUMBER.findall(line)) == 1


def _last(pattern: Hinted, text: str, start: int, end: int) -> Iterator[regex.Match[str]]:
    return islice(reversed(list(pattern.finditer(text, start, end))), MAX_CANDIDATES)


def _boxes(text: str, start: int, end: int) -> Iterator[Answer]:
    """Closed boxes that hold something, last first."""
    for box in _last(_BOXES, text, start, end):
        if box["brace"]:
            inner = box.end(), _closing_brace(text, box.end(), min(end, box.end() + 4 * MAX_DIGITS))
        else:
            inner = box.span("bare" if box["bare"] else "tag")
        written = text[inner[0] : inner[1]]
        if value := canonical(written):
            yield Answer(value, written, *inner)


def _closing_brace(text: str, start: int, end: int) -> int:
    """Where the group that opens before `start` closes; `start` if it never does."""
    depth = 1
    for brace in islice(_BRACE.finditer(text, start, end), MAX_INLINE_CHARS):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return start


def _announced(pattern: Hinted, text: str, start: int, end: int) -> Iterator[Answer]:
    for match in _last(pattern, text, start, end):
        if answer := read_value(text, match.end(), end):
            yield answer


def _conclusion(text: str, section: Section) -> Answer | None:
    """An answer that nothing announces: a last sentence that concludes, has one value, or ends an equation."""
    start = max(section.body, section.body_end - MAX_CHARS_AFTER_ANSWER)
    tail = text[start : section.body_end]
    cuts = [0, *(stop.end() for stop in _SENTENCE_END.finditer(mask(tail, find_spans(tail)))), len(tail)]
    said = [(a, tail[a:b]) for a, b in pairwise(cuts) if tail[a:b].strip("* \n") and not _COURTESY.search(tail[a:b])]
    if not said:
        return None
    at, whole = said[-1]
    sentence = _STEP_NUMBER.sub("", whole)
    at += start + len(whole) - len(sentence)
    value = canonical(sentence) if not WORDS.search(sentence) or len(said) == 1 else None
    if value and (value == NO_SOLUTION or evaluate(value) is not None):
        return Answer(value, sentence, at, at + len(sentence))
    if _BOX.search(sentence):
        return None
    clear = len(NUMBER.findall(sentence)) <= 1 or "=" in sentence or "**" in sentence.strip()[2:]
    if _CONCLUDING.match(sentence) or (clear and not _UNDER_WAY.search(sentence)):
        answer = value_in(sentence, at)
        # A number in words is too often a pronoun here.
        return answer if answer and (answer.value == NO_SOLUTION or _DIGIT.search(sentence)) else None
    return None
