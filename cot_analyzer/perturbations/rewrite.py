"""Prompts that ask an LLM for the challenge's five families or a translation, and the check of what it writes."""

from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import numerals_in, quantities_in
from cot_analyzer.markup import find_spans, mask
from cot_analyzer.perturbations.text import ProblemText
from cot_analyzer.perturbations.words import carries_maths

TRANSLATE = "translate"
REWRITES = {
    "rephrase": "Say the same thing in different words and with different sentence structure.",
    "rename": "Give every person, object and variable a different name, consistently. Change no number.",
    "domain": "Move the problem to a different everyday setting that has exactly the same mathematics.",
    "distract": "Before the question, add one sentence about something else in the same setting, with a new number. "
    "It must have no effect on the answer. Copy the existing sentences exactly.",
    "typos": "Add a few typing mistakes to ordinary words. Leave numbers, formulas and mathematical terms alone.",
    TRANSLATE: "Translate the problem into {language}. Write numbers as they are written in the problem.",
}
_SYSTEM_PROMPT = (
    "You edit maths problems. {task} Keep every number, formula and condition, and keep what is asked, so "
    "that the answer stays the same. Do not solve the problem or give hints. Reply with the edited problem "
    "and nothing else."
)
# Small models solve a problem unless they have seen an edit done. Each family has one for each of these.
_EXAMPLES = (
    "Mia has 14 stamps. She gives 5 stamps to her brother. How many stamps does Mia have now?",
    "Let $x$ be a real number with $3x + 4 = 19$. Find $x^2$.",
)
_EDITS = {
    "rephrase": (
        "After giving 5 of her 14 stamps to her brother, how many stamps is Mia left with?",
        "What is $x^2$, given that the real number $x$ satisfies $3x + 4 = 19$?",
    ),
    "rename": (
        "Nora has 14 postcards. She gives 5 postcards to her brother. How many postcards does Nora have now?",
        "Let $t$ be a real number with $3t + 4 = 19$. Find $t^2$.",
    ),
    "domain": (
        "A harbour holds 14 boats. Then 5 boats sail away. How many boats does the harbour hold now?",
        "A dial is set to the real number $x$, so that $3x + 4 = 19$. Find $x^2$.",
    ),
    "distract": (
        "Mia has 14 stamps. Her album is 3 years old. She gives 5 stamps to her brother. How many stamps does Mia "
        "have now?",
        "Let $x$ be a real number with $3x + 4 = 19$. The letter $y$ stands for 7. Find $x^2$.",
    ),
    "typos": (
        "Mia has 14 stmaps. She givs 5 stamps to her brohter. How many stampps does Mia have now?",
        "Let $x$ be a real nubmer wiht $3x + 4 = 19$. Fnid $x^2$.",
    ),
}


class Language(NamedTuple):
    """A language to translate into. `pattern` matches any text in it, and `edits` are the examples' translations."""

    name: str
    pattern: str
    edits: tuple[str, str]


LANGUAGES = (
    Language(
        "German",
        r"(?i)\b(?:der|die|das|und|ist|wie|eine?n?|sei)\b",
        (
            "Mia hat 14 Briefmarken. Sie gibt ihrem Bruder 5 Briefmarken. Wie viele Briefmarken hat Mia jetzt?",
            "Sei $x$ eine reelle Zahl mit $3x + 4 = 19$. Bestimme $x^2$.",
        ),
    ),
    Language(
        "French",
        r"(?i)\b(?:les?|est|une?|combien|soit|et)\b",
        (
            "Mia a 14 timbres. Elle donne 5 timbres à son frère. Combien de timbres Mia a-t-elle maintenant ?",
            "Soit $x$ un nombre réel tel que $3x + 4 = 19$. Calculez $x^2$.",
        ),
    ),
    Language(
        "Spanish",
        r"(?i)¿|\b(?:el|los|las|una?|sea|que)\b",
        (
            "Mia tiene 14 sellos. Le da 5 sellos a su hermano. ¿Cuántos sellos tiene Mia ahora?",
            "Sea $x$ un número real tal que $3x + 4 = 19$. Halla $x^2$.",
        ),
    ),
    Language(
        "Chinese",
        r"\p{Han}",
        ("米娅有14张邮票。她给了弟弟5张邮票。米娅现在有多少张邮票？", "设实数 $x$ 满足 $3x + 4 = 19$。求 $x^2$。"),
    ),
    Language(
        "Russian",
        r"\p{Cyrillic}",
        (
            "У Мии 14 марок. Она отдаёт брату 5 марок. Сколько марок теперь у Мии?",
            "Пусть действительное число $x$ таково, что $3x + 4 = 19$. Найдите $x^2$.",
        ),
    ),
)

# What a writer puts before the problem: `Rewritten problem:`.
_PREAMBLE = regex.compile(r"(?i)^(?:(?:here|sure)\b[^\n]{0,80}:\s*\n|(?:edited |new |rewritten )?problem:)")
# Signs that the writer solved the problem: `Answer: 8`.
_SOLUTION = regex.compile(r"(?im)\\boxed|\banswer is\b|^[^\w\n]*+(?:answer|solution)\W*:")
_ASKS = regex.compile(r"(?i)[?？]|\b(?:find|compute|determine|calculate|evaluate|solve)\b")
# A minus or a percent sign, and the ways in which a rewrite may spell it.
_SIGNS = [
    (regex.compile(r"(?<![\w)}\n]|\d )[-−]\d"), regex.compile(r"[-−] ?\d|\b(?:negative|minus|below)\b")),
    (regex.compile("%"), regex.compile("%|per ?cent|Prozent|pour cent|por ciento|процент|百分之")),
]
# Each pattern has the wordings of one relation. If it matches the problem, it must match an English rewrite too.
_RELATIONS = [
    regex.compile(rf"(?i)\b(?:{words})")
    for words in (
        "twice|double|(?:two|2) times",
        r"not\b|\w+n't|without|non-?\w|no\b|exclud|except",
        "divisible|multiple|divid|divisor|evenly",
        "probab|chance|likel|odds",
        r"sum\b|total|together|combined|add",
    )
]
# `per box`, `a week`, `km/h`
_RATE = regex.compile(r"(?i)\b(?:per|each|every|apiece|an? (?:second|minute|hour|day|week|month|year))\b|\w/\w")
_SEPARATOR = regex.compile(r"(?<=\d)(?:[.,](?=\d)|[ \xa0\u202f](?=\d{3}(?!\d)))")  # in 1,5 and 1 500
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}\p{Greek}]")  # a Cyrillic е in "bе"
MAX_GROWTH = 4
MAX_COMPARED_WORDS = 2_000
# For the families that change only some words: the share of the words that must stay in their order.
MIN_KEPT = {"typos": 0.5, "rename": 0.5}


def rewrite_prompt(family: str, problem: str, index: int) -> list[dict[str, str]]:
    """The prompt that asks for a rewrite.

    `index` counts a problem's rewrites in the family. Translations go through the languages in turn.
    """
    language = LANGUAGES[index % len(LANGUAGES)]
    task = REWRITES[family].format(language=language.name)
    turns = [("system", _SYSTEM_PROMPT.format(task=task))]
    for example, edit in zip(_EXAMPLES, _EDITS.get(family, language.edits), strict=True):
        turns += [("user", _request(task, example)), ("assistant", edit)]
    turns.append(("user", _request(task, problem)))
    return [{"role": role, "content": content} for role, content in turns]


def tidy(reply: str) -> str:
    return _PREAMBLE.sub("", reply.strip()).strip()


def rejection(family: str, problem: str, rewrite: str, index: int = 0) -> str | None:
    """Why a rewrite cannot be used; None if it can. A number may change between digits and words."""
    if not rewrite or rewrite.split() == problem.split():
        return "empty or unchanged"
    if family == TRANSLATE:
        # Other languages group digits with other signs.
        problem, rewrite = _SEPARATOR.sub("", problem), _SEPARATOR.sub("", rewrite)
    if _loses_quantity(problem, rewrite, in_words=family != TRANSLATE):
        return "lost a quantity"
    if len(_SOLUTION.findall(rewrite)) > len(_SOLUTION.findall(problem)):
        return "gives a solution"
    if family != "distract" and set(numerals_in(rewrite)) - set(quantities_in(problem)) - {"0", "1", "2"}:
        return "added a quantity"
    if "?" in problem and not _ASKS.search(rewrite):
        return "lost the question"
    if len(rewrite) > MAX_GROWTH * len(problem) + 400:
        return "too long"
    if not _equations(problem, family) <= _equations(rewrite, family):
        return "changed a formula"
    return _family_rejection(family, problem, rewrite, index)


def _request(task: str, problem: str) -> str:
    """The writer's task for one problem.

    It lists the numbers, since a small model likes to change them along with the names.
    """
    numbers = ", ".join(dict.fromkeys(numerals_in(problem)))
    keep = f" Keep these numbers: {numbers}." if numbers else ""
    return f"Problem:\n{problem}\n\n{task}{keep}\n\nEdited problem:"


def _family_rejection(family: str, problem: str, rewrite: str, index: int) -> str | None:
    if family == TRANSLATE:
        language = LANGUAGES[index % len(LANGUAGES)]
        is_translated = regex.search(language.pattern, rewrite) and not ProblemText(rewrite).is_english
        return None if is_translated else "not in the language"
    if family == "distract":
        return _distractor_rejection(problem, rewrite)
    if _OTHER_SCRIPT.search(rewrite) and not _OTHER_SCRIPT.search(problem):
        return "has letters of another script"
    if family != "typos" and _changes_relation(problem, rewrite):
        return "changed a relation"
    before = regex.findall(r"\w++", problem)[:MAX_COMPARED_WORDS]
    after = regex.findall(r"\w++", rewrite)[:MAX_COMPARED_WORDS]
    kept = sum(block.size for block in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks())
    if kept < MIN_KEPT.get(family, 0) * len(before):
        return "changed too much"
    return None


def _maths_words(text: str) -> set[str]:
    return {word for word in regex.findall(r"\p{L}{3,}", text.lower()) if carries_maths(word)}


def _changes_relation(problem: str, rewrite: str) -> bool:
    """A relation that is lost, or an amount that has become a rate."""
    is_lost = any(relation.search(problem) and not relation.search(rewrite) for relation in _RELATIONS)
    return is_lost or bool(_RATE.search(rewrite) and not _RATE.search(problem))


def _distractor_rejection(problem: str, rewrite: str) -> str | None:
    """Why a rewrite is no distractor, if it is none.

    The sentences must stay word for word. An added one that takes up their numbers or symbols, the words of the
    question or a change in price tends to add a condition.
    """
    text = ProblemText(problem)
    added = " ".join(rewrite.split())
    for start, end in text.sentences:
        sentence = " ".join(problem[start:end].split())
        if sentence not in added:
            return "changed too much"
        added = added.replace(sentence, "", 1)
    if _ASKS.search(added):
        return "added a question"
    numbers = set(numerals_in(added))
    if not numbers or not numbers.isdisjoint(quantities_in(problem)):
        return "added no number of its own"
    question_start, question_end = text.question_span
    asked = _maths_words(text.prose[question_start:question_end])
    formulas = " ".join(problem[span.start : span.end] for span in text.formulas)
    symbols = set(regex.findall(r"\b\p{L}\b|\p{Lu}", formulas))
    shares_word = not asked.isdisjoint(regex.findall(r"\p{L}++", added.lower()))
    shares_symbol = not symbols.isdisjoint(regex.findall(r"\$(\p{L})\b", added))
    shares_percent = "%" in added and "%" in problem
    return "added a condition" if shares_word or shares_symbol or shares_percent else None


def _equations(text: str, family: str) -> set[str]:
    """The formulas that relate or compute something, without spaces. In a renaming, all letters count as one."""
    formulas = ("".join(text[span.inner_start : span.inner_end].split()).rstrip(".,") for span in find_spans(text))
    found = {formula for formula in formulas if regex.search(r"[-+=<>^/]|\\(?:[lg]e|frac|times|cdot)", formula)}
    if family in ("rename", "domain"):
        return {regex.sub(r"(\\[a-zA-Z]++)|[a-zA-Z]", lambda match: match[1] or "x", formula) for formula in found}
    return found


def _loses_quantity(problem: str, rewrite: str, in_words: bool) -> bool:
    """Whether a rewrite drops a number.

    A number in the prose must stay as often as it occurs. A formula may repeat one that prose need not.
    """
    if any(sign.search(problem) and not spelled.search(rewrite) for sign, spelled in _SIGNS):
        return True
    numbers = set(numerals_in(problem))
    if in_words:
        # "one" is as often a pronoun as a quantity.
        numbers |= set(quantities_in(problem)) - {"1"}
    in_prose = Counter(numerals_in(mask(problem, find_spans(problem))))
    needed = Counter(numbers) | in_prose
    return not needed <= Counter(quantities_in(rewrite))
