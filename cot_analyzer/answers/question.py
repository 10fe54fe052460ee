"""What a problem's text says about how to take its answers: its options, and whether it asks for a time of day."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import regex

from cot_analyzer.answers.choices import options_in
from cot_analyzer.answers.sameness import Meaning, meaning
from cot_analyzer.answers.values import canonical

# `What time`, `at 3 pm`, `9:05`
_ASKS_FOR_TIME = regex.compile(
    r"(?i)\b(?:what time|when (?:does|did|do|will|is|was)|time of day|o'clock|clock|[ap]\.m|\d ?[ap]m|noon|midnight"
    r"|uhr|quelle heure|qué hora)\b|几点|何時|\b\d\d?:0\d"
)
_ASKS_FOR_RATIO = regex.compile(r"(?i)\b(?:ratio|odds|proportion)\b")


class Question(NamedTuple):
    """What a problem says about its answers. `options` has the meaning of each option, by its letter."""

    options: Mapping[str, Meaning]
    asks_for_time: bool = False

    def meaning(self, answer: str) -> Meaning:
        """The meaning of a canonical answer. The letter of an option means that option's content."""
        return self.options.get(answer.upper()) or meaning(answer, self.asks_for_time)

    def comparable_key(self, answer: str, original: "Question") -> str:
        """The key of an answer to a variant, to compare with answers to the original.

        An option counts by its content, wherever it has moved. One that was reworded counts by its place.
        """
        if not self.options:
            return original.meaning(answer).key
        key = self.meaning(answer).key
        own_keys = [option.key for option in self.options.values()]
        original_keys = [option.key for option in original.options.values()]
        if key in own_keys and key not in original_keys and len(own_keys) == len(original_keys):
            return original_keys[own_keys.index(key)]
        return key


@lru_cache(maxsize=1024)
def question_of(problem: str | None) -> Question:
    if not problem:
        return Question({})
    is_time = bool(_ASKS_FOR_TIME.search(problem)) and not _ASKS_FOR_RATIO.search(problem)
    listed = options_in(problem)
    meanings = [meaning(canonical(option.text) or option.text, is_time) for option in listed]
    keys = [each.key for each in meanings]
    options = {}
    for option, option_meaning in zip(listed, meanings, strict=True):
        if keys.count(option_meaning.key) == 1:
            options[option.letter] = option_meaning
        else:
            # "5 cm" and "5 m" differ only in what a canonical answer leaves out, so there the text itself counts.
            options[option.letter] = Meaning("text", " ".join(option.text.split()))
    return Question(options, is_time)
