"""A problem's people, entities, quantities and counted nouns, from its words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import NUMBER_WORDS, SCALE_WORDS, quantities_in
from cot_analyzer.markup import find_spans, mask
from cot_analyzer.perturbations.text import HIDDEN, ProblemText
from cot_analyzer.perturbations.words import EITHER, FUNCTION_WORDS, MEN, WOMEN
from cot_analyzer.records import Outline

MAX_PROBLEM_CHARS = 20_000
_NAMES = frozenset(WOMEN + MEN + EITHER)
_HUMAN_VERBS = regex.compile(
    r"buys|bought|sells|sold|wants|earns|eats|ate|bakes|baked|reads|walks|spends|spent|picks|picked|owns|pays"
    r"|paid|saves|collects|collected|decides|writes|wrote|drives|gave"
)
# What follows a name that is part of the maths: `theorem`, `identities`.
_EPONYM = regex.compile(
    r"(?:theorem|lemma|number|sequence|serie|function|triangle|formula|identit|inequalit|rule|law|constant"
    r"|prime|line|circle|point|polynomial|totient|method|algorithm|island|street|city)(?:s|y|ies)?"
)
_ORDINAL = regex.compile(r"(?:st|[^a]nd|rd|th)$")
_NOT_COUNTED = frozenset({"times", "plus", "minus", "less", "equals", "gives", "divides", "satisfies", "lies"})
_COMMON = regex.compile(r"an?|or|as|so|we|you|i|who|than|per|into|one|\w+(?:one|body)|all|both|some|its|these|those")


class Word(NamedTuple):
    """One token of a problem. `is_person` and `is_plural` are None where no trained pipeline says."""

    text: str
    is_stop: bool
    like_num: bool
    starts_sentence: bool
    is_person: bool | None = None
    is_plural: bool | None = None


def plain_words(text: str) -> list[Word]:
    """Stands in for spaCy's tokenizer where spaCy is absent."""
    texts = regex.findall(r"Mrs?\.|Ms\.|Dr\.|['’]s\b|\d++(?:[.,]\d++)*+(?:st|nd|rd|th)?|\p{L}++|\S", text)
    return [
        Word(
            text=word,
            is_stop=word.lower() in FUNCTION_WORDS or _COMMON.fullmatch(word.lower()) is not None,
            like_num=word[0].isdigit() or word.lower() in NUMBER_WORDS or word.lower() in SCALE_WORDS,
            starts_sentence=before in ".?!",
        )
        for before, word in zip([".", *texts], texts, strict=False)
    ]


def outline_from(problem: str, tokenize: Callable[[str], list[Word]] = plain_words) -> Outline:
    problem = problem[:MAX_PROBLEM_CHARS]
    words = tokenize(_masked(problem))
    lowercase = {word.text for word in words if word.text.islower()}
    capitalised = {index: word for index, word in enumerate(words) if _may_be_name(word.text, lowercase)}
    eponyms = {word.text for index, word in capitalised.items() if _is_eponym(words[index + 1 : index + 3])}
    people = [word.text for index, word in capitalised.items() if word.text not in eponyms and _is_person(words, index)]
    entities = people + [word.text for word in capitalised.values() if not word.is_stop and not word.starts_sentence]
    diagrams = [span for span in find_spans(problem) if span.type == "diagram"]
    return Outline(
        people=_distinct(people),
        counted_nouns=_distinct(_counted_nouns(words)),
        entities=_distinct(entities),
        quantities=_distinct(quantities_in(mask(problem, diagrams, " "))),
    )


def _distinct(items: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


def _may_be_name(word: str, lowercase_words: set[str]) -> bool:
    return word.istitle() and word.isalpha() and len(word) > 1 and word.lower() not in lowercase_words


def _masked(problem: str) -> str:
    """Each formula becomes one token: its value if it is a bare number, and otherwise `_`."""

    def stand_in(hidden: regex.Match[str]) -> str:
        number = regex.fullmatch(r"(?:\$|\\\()(\d++)(?:\$|\\\))", problem[hidden.start() : hidden.end()])
        return number[1] if number else "_"

    return regex.sub(f"{HIDDEN}++", stand_in, ProblemText(problem).prose)


def _is_person(words: Sequence[Word], index: int) -> bool:
    word = words[index]
    if word.text in _NAMES:
        return True
    before = words[index - 1].text if index else ""
    if word.is_stop or before.lower() in ("the", "a", "an", "mr.", "mrs.", "ms.", "dr.", "in"):
        return False
    after = words[index + 1].text if index + 1 < len(words) else ""
    acts = not word.text.endswith("s") and not before.istitle() and _HUMAN_VERBS.fullmatch(after) is not None
    return bool(word.is_person) or acts


def _is_eponym(following: Sequence[Word]) -> bool:
    """As in "Pascal's triangle": the name is part of the maths."""
    noun = next((word.text.lower() for word in following if word.text not in ("'s", "’s")), "")
    return _EPONYM.fullmatch(noun) is not None


def _counted_nouns(words: Sequence[Word]) -> list[str]:
    """The plural noun that closely follows a number: `apples` in "3 red apples"."""
    nouns = []
    for index, number in enumerate(words):
        if not number.like_num or _ORDINAL.search(number.text.lower()):
            continue
        for word in words[index + 1 : index + 4]:
            is_content_word = not word.is_stop or word.text in ("more", "other")
            if not (word.text.isalpha() and word.text.islower() and is_content_word):
                break
            plural = regex.search(r"\w\w[^sui]s$", word.text) if word.is_plural is None else word.is_plural
            if plural and word.text not in _NOT_COUNTED:
                nouns.append(word.text)
                break
    return nouns
