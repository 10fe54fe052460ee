"""The value that a sentence asserts, where it is wrapped in words."""

from typing import NamedTuple

import regex

from cot_analyzer.markup import find_spans, mask
from cot_analyzer.numerals import SCALE_WORDS, UNSIGNED, from_words
from cot_analyzer.traces.values import NO_SOLUTION, canonical

# After this many clauses, only a number in digits can end the main one. Each try reads the sentence anew.
MAX_WORDY_CLAUSES = 20

NUMBER = regex.compile(
    rf"(?:(?<![\w)])[-−]\p{{Sc}}?|\b(?:negative|minus) )?(?<![\p{{Latin}}\d])(?:{UNSIGNED})(?!-\p{{L}})"
    rf"(?:/\d++| out of \d++|%|[万亿]| (?:{'|'.join(SCALE_WORDS)}))?"
)
WORDS = regex.compile(r"(?<![\\\p{L}])(?!and|sin|cos|tan|log)\p{L}{3}|[^\P{L}\p{Latin}\p{Greek}]")
_AFTERTHOUGHT = regex.compile(
    r",? (?:because|since|as|which|but|so|not|when|whenever|where|attained|achieved|occurring"
    r"|(?:at|for) (?=\W{0,2}\w ?=))\b"
    r"| \((?=\p{L}{2})|(?<=^\W{0,3}[\d.,]++) \(|; | [-–—] (?=\S++ \p{L}{3})"
)
_COPULA = regex.compile(r"(?r)\b(?:is|are|was|be|equals):? (?:about |approximately |exactly )?(?=[^\w\s]{0,4}[\d\0])")
_CIRCUMSTANCE = regex.compile(
    r"\b(?:in|after|for|(?<!(?:total|sum|profit|cost|speed|average) )of|on|at|over|from|with|by|within|than) "
    r"(?:the |all |an? )?\W{0,2}$",
    regex.IGNORECASE,
)
_UNSURE = regex.compile(
    r"\b(?:wait|hmm+|maybe|perhaps|let me|let's|let us|try|tried|cannot|can't|unable|don't know|not sure|unknown"
    r"|unclear|sorry|please|error|if|whether|(?:we|i) (?:still )?need|divisible|multiple of|rounded to|between"
    r"|an integer|root of)\b|(?:\bnot|n't) (?:be |equal to )?\W{0,2}\d|\?",
    regex.IGNORECASE,
)
_NO_SOLUTION = regex.compile(r"\b(?:there (?:is|are)|has) no (?:real |such )?solutions?\W*$", regex.IGNORECASE)
_BOLD = regex.compile(r"\*\*[^*\d]{0,3}\d[^*]{0,30}\*\*")
_PARTS = {
    "half": 2,
    "halve": 2,
    "third": 3,
    "quarter": 4,
    "fourth": 4,
    "fifth": 5,
    "sixth": 6,
    "eighth": 8,
    "tenth": 10,
}


class Answer(NamedTuple):
    """A canonical value, as it was written, and where. `direct` is false if it was picked out of a sentence."""

    value: str
    written: str
    start: int
    end: int
    direct: bool = True


def main_clause(sentence: str) -> str:
    """Without what follows the value, as in "12 when x = 3"."""
    number = NUMBER.search(sentence)
    for index, cut in enumerate(_AFTERTHOUGHT.finditer(mask(sentence, find_spans(sentence)))):
        if index >= MAX_WORDY_CLAUSES and (not number or cut.start() <= number.start()):
            continue
        head = sentence[: cut.start()]
        if NUMBER.search(head) or not WORDS.search(head) or canonical(head) == NO_SOLUTION or _in_words(head):
            return head
    return sentence


def value_in(sentence: str, offset: int) -> Answer | None:
    """The result of the last equation, the value in bold, the one after "is", or the first that is no circumstance."""
    if _NO_SOLUTION.search(sentence):
        return Answer(NO_SOLUTION, NO_SOLUTION, offset, offset + len(sentence), direct=False)
    sentence = main_clause(sentence)
    numbers = list(NUMBER.finditer(sentence))
    leads = bool(numbers) and not any(map(str.isalpha, sentence[: numbers[0].start()]))
    if not leads and _UNSURE.search(sentence):
        return None
    spans = find_spans(sentence)
    bold = _BOLD.search(sentence)
    copula = None if leads else _COPULA.search(mask(sentence, spans))
    start = sentence.rfind("=") + 1 or (bold.start() if bold else copula.end() if copula else 0)
    numbers = [number for number in numbers if number.start() >= start]
    plain = [n for n in numbers if not _CIRCUMSTANCE.search(sentence[max(n.start() - 24, 0) : n.start()])]
    number = next(iter(plain or numbers), None)
    at = number.start() if number else start if copula else -1
    if formula := next((s for s in spans if s.start <= at < s.end or (copula and s.start == start)), None):
        begin, end = formula.inner_start, formula.inner_end
    elif number:
        begin, end = number.span()
    else:
        value = _in_words(sentence)
        return Answer(value, value, offset, offset + len(sentence)) if value else None
    value = canonical(sentence[begin:end])
    return Answer(value, sentence[begin:end], offset + begin, offset + end, leads) if value else None


def _in_words(sentence: str) -> str | None:
    """The number that the sentence starts with: "twelve apples", "minus two thirds", but not "one of these"."""
    words = sentence.lower().replace("-", " ").strip(" *.").split()
    sign = "-" if words[:1] in (["negative"], ["minus"]) else ""
    words = words[len(sign) :]
    for count in range(min(len(words), 6), 0, -1):
        if (number := from_words(" ".join(words[:count]))) is not None:
            following = "".join(words[count : count + 1])
            return None if following == "of" else canonical(f"{sign}{number}/{_PARTS.get(following.rstrip('s'), 1)}")
    return None
