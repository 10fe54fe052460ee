"""What spaCy finds in a problem: people, entities, quantities and the nouns that they count."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import regex

from cot_analyzer.errors import UserError
from cot_analyzer.markup import find_spans, mask
from cot_analyzer.numerals import quantities_in
from cot_analyzer.perturbations.text import HIDDEN, ProblemText
from cot_analyzer.perturbations.words import EITHER, MEN, WOMEN
from cot_analyzer.records import Outline

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

BLANK = "blank"
MAX_PROBLEM_CHARS = 20_000
_NAMES = frozenset(WOMEN + MEN + EITHER)
_HUMAN_VERBS = regex.compile(
    r"buys|bought|sells|sold|wants|earns|eats|ate|bakes|baked|reads|walks|spends|spent|picks|picked|owns|pays"
    r"|paid|saves|collects|collected|decides|writes|wrote|drives|gave"
)
_EPONYM = regex.compile(
    r"(?:theorem|lemma|number|sequence|serie|function|triangle|formula|identit|inequalit|rule|law|constant"
    r"|prime|line|circle|point|polynomial|totient|method|algorithm|island|street|city)(?:s|y|ies)?"
)
_NOT_COUNTED = frozenset({"times", "plus", "minus", "less", "equals", "gives", "divides", "satisfies", "lies"})


@cache
def _pipeline(name: str) -> "Language":
    import spacy

    if name == BLANK:
        nlp = spacy.blank("en")
        nlp.add_pipe("sentencizer")
        return nlp
    try:
        return spacy.load(name)
    except OSError as error:
        raise UserError(
            f"The spaCy pipeline {name} is not installed. Run `python -m spacy download {name}`, "
            f'or set spacy = "{BLANK}" in the recipe.'
        ) from error


@lru_cache(maxsize=4096)
def outline(problem: str, pipeline: str = BLANK) -> Outline:
    """Features always use the blank pipeline, so that they do not depend on what is installed."""
    problem = problem[:MAX_PROBLEM_CHARS]
    doc = _pipeline(pipeline)(_masked(problem))
    lowercase = {token.text for token in doc if token.is_lower}
    proper = [
        token for token in doc if token.is_title and token.is_alpha and len(token) > 1 and token.lower_ not in lowercase
    ]
    people = [token.text for token in proper if _is_person(token)]
    if titled := {token.text for token in proper if _is_eponym(token)}:
        people = [name for name in people if name not in titled]
    entities = people + [token.text for token in proper if not token.is_stop and not token.is_sent_start]
    without_diagrams = mask(problem, [span for span in find_spans(problem) if span.kind == "diagram"], " ")
    found = (people, _counted_nouns(doc), entities, quantities_in(without_diagrams))
    return Outline(*(tuple(dict.fromkeys(items)) for items in found))


def _masked(problem: str) -> str:
    """Each formula becomes one token: its value if it is a bare number, and otherwise `_`."""

    def stand_in(hidden: regex.Match[str]) -> str:
        number = regex.fullmatch(r"(?:\$|\\\()(\d++)(?:\$|\\\))", problem[hidden.start() : hidden.end()])
        return number[1] if number else "_"

    return regex.sub(f"{HIDDEN}++", stand_in, ProblemText(problem).prose)


def _is_person(token: "Token") -> bool:
    if token.text in _NAMES:
        return True
    before = token.doc[token.i - 1].lower_ if token.i else ""
    if token.is_stop or before in ("the", "a", "an", "mr.", "mrs.", "ms.", "dr.", "in"):
        return False
    if token.ent_type_ == "PERSON":
        return token.ent_iob_ == "B"
    after = token.doc[token.i + 1 : token.i + 2].text
    return not token.text.endswith("s") and not before.istitle() and bool(_HUMAN_VERBS.fullmatch(after))


def _is_eponym(token: "Token") -> bool:
    """As in "Pascal's triangle": the name is part of the maths."""
    following = [t.lower_ for t in token.doc[token.i + 1 : token.i + 4] if t.lower_ not in ("'s", "’s")]
    return bool(following) and _EPONYM.fullmatch(following[0]) is not None


def _counted_nouns(doc: "Doc") -> list[str]:
    """The plural noun that closely follows a number: `apples` in "3 red apples"."""
    nouns = []
    for number in (token for token in doc if token.like_num and not token.lower_.endswith(("st", "nd", "th"))):
        for token in doc[number.i + 1 : number.i + 4]:
            if not (token.is_alpha and token.is_lower) or (token.is_stop and token.text not in ("more", "other")):
                break
            plural = token.tag_ == "NNS" if token.tag_ else regex.search(r"\w\w[^sui]s$", token.text)
            if plural and token.text not in _NOT_COUNTED:
                nouns.append(token.text)
                break
    return nouns
