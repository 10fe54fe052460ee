"""Finds the answer that a generation gives."""

from collections.abc import Iterator
from itertools import pairwise

import regex

from cot_analyzer.answers.arithmetic import evaluate
from cot_analyzer.answers.boxes import BOX, MAX_CANDIDATES, boxes, last_box, last_matches
from cot_analyzer.answers.choices import options_in
from cot_analyzer.answers.numerals import MAX_DIGITS
from cot_analyzer.answers.prose import NUMBER, UNSURE, WORDS, Answer, Surroundings, main_clause, value_in
from cot_analyzer.answers.question import question_of
from cot_analyzer.answers.sameness import answer_key
from cot_analyzer.answers.scanning import Hinted
from cot_analyzer.answers.sections import Section
from cot_analyzer.answers.separators import SAMPLE_CHARS, in_english_style, uses_decimal_comma
from cot_analyzer.answers.values import NO_SOLUTION, canonical
from cot_analyzer.markup import find_spans, mask

# Thinking that was never closed still answers, if it stops this soon after doing so.
MAX_CHARS_AFTER_ANSWER = 300

_WORD = "answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|คำตอบ|정답|jibu|উত্তর|సమాధానం"
_DECLARED = regex.compile(
    rf"(?:{_WORD})[*_}} ]{{0,4}}[:：=](?: ?\}})?[*_}}]{{0,3}}(?!\*?\w++\*)"  # **Answer:** 12
    r"|^ {0,3}####(?= ?[-−$\d.]{1,3}[^\p{L}\n]*$)"  # #### 12
    r"|^[#*_ ]{0,8}(?:final )?answer[*_ ]{0,4}$",  # a heading, "### Final Answer"
    regex.IGNORECASE | regex.MULTILINE,
)
_STATED = regex.compile(
    rf"(?:(?:{_WORD})(?<!\b(?:if|whether|suppose|assume) the answer)[*_]{{0,2}}(?: to (?:the|this) \w{{1,12}})?"
    r"|(?<=\b(?:correct|right|best) )(?:option|choice))"  # the answer to this problem, the correct option
    r"(?: (?:is|ist|est|es|é|è|ni|lautet|equals|(?:will|would|should|must) be)\b|\s?(?:是|为|は|คือ))"
    r"[*_ ]{0,3}[:：]?(?:\*\*(?=\s))?",
    regex.IGNORECASE,
)
_WORD_HINTS = dict.fromkeys(_WORD.split("|"), 0)
_STATEMENTS = Hinted(_STATED, {**_WORD_HINTS, "option": 0, "choice": 0})
_DECLARATIONS = Hinted(_DECLARED, {**_WORD_HINTS, "####": 3, "answer": 8 + len("final ")})
# A base model goes on with a problem of its own.
_HEADINGS = ("Question", "Q", "Problem", "Human", "User")
_NEXT_PROBLEM = regex.compile(
    rf"(?:\n[#*\[ ]{{0,6}}+|(?<=\.) )(?:{'|'.join(_HEADINGS)})(?: ?\d{{1,3}})?[*\]]{{0,2}}(?::|(?=\n))"
    r"(?![^\n]{0,9}\b(?:did|have|am) I\b)"  # not "Question: did I miss a case?"
)
# After an announcement: a display formula, or the rest of a line without its bullet.
_LINE = regex.compile(
    rf"\s{{0,20}}+(?:(?<=\n *)(?:[-*•]|(?<step>\d\d?[.)])(?= [\p{{L}}*])) )?"
    rf"(?<phrase>\\\[[\s\S]{{0,400}}?\\\]|\$\$[\s\S]{{0,400}}?\$\$|.{{0,{MAX_DIGITS}}})"
)
# The stop in `is 8. Next`, but not that of a time or a factorial.
_SENTENCE_END = regex.compile(r"(?:(?<![ap]\.m|approx)\.|(?<=\p{L})!)[*_]{0,2}(?=\s)|[。।\n]")
_MUSING = regex.compile(r"(?i)\b(?:wait|hmm+|maybe|perhaps|let me|let's (?:check|verify|double)|okay,)")
# What follows "the answer is" and gives none: `not 8`, `at least 3`.
_DENIAL = regex.compile(r"\W{0,3}(?:not|n't|less|more|greater|smaller|between|either|at (?:least|most))\b|\**<")
_VERBAL = regex.compile(
    r"(?i)yes|no|true|false|none|even|odd|undefined|infinitely many|north|south|east|west|\p{L}+day"
)
# "Nadia" or "north-east", alone on its line
_BARE_WORDS = regex.compile(r"[*$ ]*+(?:\\text\{)?\p{L}++(?:[ '-]\p{L}++){0,2}\}?[*$. ]*+")
# Words that lead up to an answer and are none: `see below`.
_NO_ANSWER = regex.compile(r"(?i)\b(?:here|see|below|above|follows?|solution|explanation|correct|step|the|is|it)\b")
# "Option C is the right one", "So it must be (B)"
_NAMED_OPTION = regex.compile(
    r"\b(?i:option|choice) \**\(?([A-J])\b|(?:^\W*+|\b(?:is|be|choose|select|pick) \**)\(([A-J])\)|^\W*+([A-J])\W*+$"
    r"|\b([A-J]) is (?:the )?(?:correct|right)\b|选[\s*(（]*+([A-J])"
)
_REJECTS = regex.compile(r"(?i)\bnot\b|n't|incorrect|wrong|false|invalid|fail|eliminat|rule[sd]? out|exclud|discard")
# How a conclusion opens: `Therefore`, `**Donc`, `所以`.
_CONCLUDING = regex.compile(
    r"(?i)\W*+(?:(?:therefore|thus|hence|so|in total|finally"
    r"|also|daher|somit|donc|ainsi|par conséquent|por lo tanto|así"
    r"|таким образом|итак|следовательно|(?:kwa )?hi[vy]+o)\b"
    r"|所以|因此|したがって|よって|つまり|ดังนั้น|สุดท้าย|সুতরাং|তাই|కాబట్టి)"
)
_UNDER_WAY = regex.compile(r"(?i)\b(?:first|next|step|need|not)\b")
# `I hope this helps!`
_COURTESY = regex.compile(r"(?i)\b(?:hope|hoffe|espère|espero|надеюсь|let me know|feel free)\b\D*+$")
# `42!`
_EXCLAIMED = regex.compile(r"^([\d,*]++)!$")
# `## Step 3: `
_STEP_NUMBER = regex.compile(r"^\W*+(?i:step) \d++[:.]\W*? ")
_COLOUR = regex.compile(r"\x1b\[[\d;]{0,20}m")  # of text copied from a terminal
_DIGIT = regex.compile(r"\d")
_SEPARATED_DIGITS = regex.compile(r"[.,](?<=\d.)(?:(?<=,)\d|\d{3})")  # 9,50 and 8.000


def final_answer(
    text: str, sections: list[Section], finish_reason: str | None, problem: str | None = None
) -> Answer | None:
    """The answer of the final section, or else one that the thinking ends on without being cut off.

    The `problem` tells which numbers of a closing sentence were given, and what options there are.
    """
    text = text.replace("\xa0", " ").replace("\u202f", " ").replace("\0", " ")
    if "\x1b" in text:
        text = _COLOUR.sub(lambda code: " " * len(code[0]), text)
    ending = max(len(text) - 2 * SAMPLE_CHARS, 0)
    if _SEPARATED_DIGITS.search(text, ending) and uses_decimal_comma(text):
        text = text[:ending] + in_english_style(text[ending:], text)
    answer = _Reader(text, finish_reason == "length", problem).answer(sections)
    return answer and answer._replace(problem=problem)


def candidate_answers(text: str, start: int, end: int) -> list[Answer]:
    """The boxed and stated answers between two offsets, tentative ones included, in order."""
    found = [*boxes(text, start, end), *_announced(_DECLARATIONS, text, start, end)]
    return sorted([*found, *_announced(_STATEMENTS, text, start, end)], key=lambda answer: answer.start)


def read_value(text: str, start: int = 0, end: int | None = None, problem: str | None = None) -> Answer | None:
    """The value that follows an announcement such as `ANSWER:`, alone or within a sentence."""
    line = _LINE.match(text, start, len(text) if end is None else end)
    assert line is not None
    announcement = text[max(start - 4, 0) : start].strip(" *")
    is_spoken, is_same_line = announcement.endswith("is"), "\n" not in text[start : line.start("phrase")]
    is_same_line = is_same_line or not text[line.end() : end].strip()
    start, phrase = line.start("phrase"), line["phrase"]
    stop = _SENTENCE_END.search(mask(phrase, find_spans(phrase)))
    phrase = (phrase[: stop.start()] if stop else phrase).rstrip()
    box = last_box(text, start, start + len(phrase))
    if box:
        return box
    if _DENIAL.match(phrase):
        return None
    # "The answer is 42!" exclaims; "ANSWER: 5!" and "$5!$" are factorials.
    written = main_clause(_EXCLAIMED.sub(r"\1", phrase) if is_spoken else phrase)
    value = canonical(written)
    if value and (not WORDS.search(value) or _is_verbal(value, problem)):
        is_working = line["step"] or ("=" in written and WORDS.search(written))
        return Answer(value, written, start, start + len(written), direct=not is_working)
    said = value_in(phrase, start, Surroundings.of(text, start, problem))
    if said:
        return said._replace(direct=False) if line["step"] else said
    # "ANSWER: east" and "The answer is Nadia", but not "The answer is obvious".
    may_be_word = announcement.endswith(":") if not is_spoken else (value or "")[:1].isupper()
    is_word = _BARE_WORDS.fullmatch(line["phrase"].rstrip()) and not (
        UNSURE.search(phrase) or _NO_ANSWER.search(phrase)
    )
    return (
        Answer(value, phrase, start, start + len(phrase))
        if value and may_be_word and is_same_line and is_word
        else None
    )


def _is_verbal(value: str, problem: str | None) -> bool:
    """Whether words are an answer wherever they stand: "yes", "no solution", or the text of an option."""
    if value == NO_SOLUTION or _VERBAL.fullmatch(value):
        return True
    return any(answer_key(value) == option.key for option in question_of(problem).options.values())


def _announced(pattern: Hinted, text: str, start: int, end: int, problem: str | None = None) -> Iterator[Answer]:
    for match in last_matches(pattern, text, start, end):
        answer = read_value(text, match.end(), end, problem)
        if answer:
            yield answer


class _Reader:
    def __init__(self, text: str, cut_off: bool, problem: str | None) -> None:
        self._text, self._cut_off, self._problem = text, cut_off, problem

    def answer(self, sections: list[Section]) -> Answer | None:
        replies = [s for s in sections if s.kind == "final" and s.body < s.body_end]
        thoughts = [s for s in sections if s.kind == "thinking"]
        for reply in reversed(replies[-MAX_CANDIDATES:]):
            answer = self._before_next_problem(reply) or self._given(reply)
            if answer:
                # Without markers, cut-off text may be thinking whose opening tag was in the prompt.
                is_guess = self._cut_off and not thoughts and _MUSING.search(self._text, reply.body, reply.body_end)
                return None if is_guess else answer
        if self._cut_off:
            return None
        answer = self._conclusion(replies[-1]) if replies else None
        if answer:
            return answer
        ends_in_call = not replies and any(s.kind == "tool call" for s in sections[-2:])
        return self._end_of_thinking(thoughts[-1], replies) if thoughts and not ends_in_call else None

    def _end_of_thinking(self, thought: Section, replies: list[Section]) -> Answer | None:
        text = self._text
        answer = self._given(thought)
        if answer and thought.body_end - answer.end <= MAX_CHARS_AFTER_ANSWER:
            return None if _MUSING.search(text, answer.end, thought.body_end) else answer
        # Thinking that was closed has come to its end, though the reply may be missing.
        is_closed = thought.end < len(text)
        is_reply_empty = not any(regex.search(r"\w", text[reply.body : reply.body_end]) for reply in replies)
        return self._conclusion(thought) if is_closed and is_reply_empty else None

    def _before_next_problem(self, reply: Section) -> Answer | None:
        """The answer that was given before the model began another problem."""
        if not any(map(self._text.__contains__, _HEADINGS)):
            return None
        for count, heading in enumerate(_NEXT_PROBLEM.finditer(self._text, reply.body, reply.body_end)):
            # The first heading may only restate the problem.
            if count > 1:
                break
            before = reply._replace(body_end=heading.start())
            is_concluded = _CONCLUDING.match(self._last_sentence(before)[1])
            answer = self._given(before) or (self._conclusion(before) if is_concluded else None)
            if answer:
                return answer
        return None

    def _given(self, section: Section) -> Answer | None:
        """The later of the last box and the last `ANSWER:` line. "The answer is" never overrules a box."""
        box = last_box(self._text, section.body, section.body_end)
        if box:
            if section.body_end - box.end <= len("}####"):
                return box
            declared = self._last_announced(_DECLARATIONS, section._replace(body=box.end))
            return declared if declared and (declared.direct or self._is_only_number(declared)) else box
        declared = self._last_announced(_DECLARATIONS, section)
        stated = self._last_announced(_STATEMENTS, section)
        if stated and (not declared or (stated.start > declared.start and (stated.direct or not declared.direct))):
            return stated
        if declared and not declared.direct and not self._cut_off:
            # "Answer:" may head a whole solution, and then its end counts.
            return self._conclusion(section) or declared
        return declared

    def _last_announced(self, pattern: Hinted, section: Section) -> Answer | None:
        for answer in _announced(pattern, self._text, section.body, section.body_end, self._problem):
            # `ANSWER: 12` at the very end of cut-off text may be the start of 123.
            if not self._cut_off or self._text[answer.end : answer.end + 3].lstrip(".,"):
                return answer
        return None

    def _is_only_number(self, answer: Answer) -> bool:
        text = self._text
        line_end = text.find("\n", answer.end)
        line = text[text.rfind("\n", 0, answer.start) + 1 : len(text) if line_end < 0 else line_end]
        return len(NUMBER.findall(line)) == 1

    def _conclusion(self, section: Section) -> Answer | None:
        """An answer that nothing announces, from the last sentence."""
        at, sentence, is_alone = self._last_sentence(section)
        value = canonical(sentence) if is_alone or not WORDS.search(sentence) else None
        if value and (_is_verbal(value, self._problem) or evaluate(value) is not None):
            return Answer(value, sentence, at, at + len(sentence))
        if BOX.search(sentence):
            return None
        letters = {"".join(groups) for groups in _NAMED_OPTION.findall(sentence.strip())} or self._quoted(sentence)
        if len(letters) == 1 and not UNSURE.search(sentence) and not _REJECTS.search(sentence):
            return Answer(letters.pop(), sentence, at, at + len(sentence), direct=False)
        around = Surroundings.of(self._text, at, self._problem)
        answer = value_in(sentence, at, around)
        # A number in words is too often a pronoun here.
        if answer is None or not (answer.value == NO_SOLUTION or _DIGIT.search(sentence) or "$" in sentence):
            return None
        is_clear = len(NUMBER.findall(sentence)) <= 1 or "=" in sentence or "**" in sentence.strip()[2:]
        is_clear = is_clear or answer.value in around.computed[:1] or (is_alone and "," in answer.value)
        return answer if _CONCLUDING.match(sentence) or (is_clear and not _UNDER_WAY.search(sentence)) else None

    def _quoted(self, sentence: str) -> set[str]:
        """The letters of the options in words that the sentence holds."""
        wordy = [option for option in options_in(self._problem or "") if not _DIGIT.search(option.text)]
        quoted = [o for o in wordy if len(o.text) > 2 and regex.search(rf"(?i)\b{regex.escape(o.text)}\b", sentence)]
        return {option.letter for option in quoted}

    def _last_sentence(self, section: Section) -> tuple[int, str, bool]:
        """Where it starts, its text, and whether it is the only one. Courtesies do not count."""
        start = max(section.body, section.body_end - MAX_CHARS_AFTER_ANSWER)
        tail = self._text[start : section.body_end]
        cuts = [0, *(stop.end() for stop in _SENTENCE_END.finditer(mask(tail, find_spans(tail)))), len(tail)]
        said = [(a, b) for a, b in pairwise(cuts) if tail[a:b].strip("* \n") and not _COURTESY.search(tail[a:b])]
        begin, end = said[-1] if said else (0, 0)
        sentence = _STEP_NUMBER.sub("", tail[begin:end])
        return start + end - len(sentence), sentence, len(said) == 1
