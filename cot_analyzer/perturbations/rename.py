"""Other letters for the variables, other names for the people."""

from random import Random

import regex

from cot_analyzer.perturbations.text import ProblemText, apply_edits
from cot_analyzer.perturbations.words import EITHER, MEN, WOMEN

_NEW_LETTERS = "abchjkmnpqrstuvwxyz", "ABDEGHJKLMSUVWXY"
# e and i are constants, f, g and h name functions by custom, and the rest read as digits.
_FIXED_LETTERS = frozenset("eifgloIO")
_FORMULA_PART = regex.compile(
    r"\\(?:begin\{(?:array|alignat\*?)\}|text\w*+|math(?!it)\w++|mbox|operatorname\*?|begin|end|label|tag"
    r"|color|[hv]space|bm|boldsymbol|Bbb)\s*+(?<argument>\{(?:[^{}]|\{[^{}]*+\})*+\}|\w)"
    r"|\{\\(?:rm|bf|cal|Bbb)\b(?<argument>[^{}]*+)\}|\\\\\[\w++\]|\\[a-zA-Z]++|\\.|(?<letters>[a-zA-Z]++)"
)
_APPLIED = regex.compile(
    r"(?:_\{[^{}]*+\}|_\w|\^\{[^{}]*+\}|\^\w|'){0,20}+\s?(?:\(|\{?\\left\(|\\!|\\bigl?\()|\s?(?::|\\colon)"
)
_NAMED_RUN = regex.compile(r"sin|cos|tan|cot|sec|csc|log|ln|exp|gcd|lcm|mod|max|min|det|^(?:th|st|nd|rd|[ckm]m|kg|ft)$")
_ASKS_FOR_NUMBER = regex.compile(
    r"\b(?:how (?:many|much|long|far|old)|what is|what's|find|compute|determine|calculate|evaluate|solve)\b",
    regex.I,
)
_ASKS_FOR_SYMBOLS = regex.compile(
    r"\b(?:in terms of|as a function|simplif\w+|expand\w*|factori[sz]\w*|factor (?:the|completely|\0)|expression"
    r"|(?:the|an) equation (?:of|for|that)|(?:find|determine|what is) (?:all|the|an?) (?:\w+ )?(?:functions?"
    r"|polynomials?|formula|inverse|equation)|derivative|differentiate|integrate|which|closed form)\b",
    regex.IGNORECASE,
)
_COORDINATES = regex.compile(r"\b(?:ax[ie]s|coordinates?|plane|graphs?|intercepts?|slope|line|parabola)\b", regex.I)
_GEOMETRY = regex.compile(r"\b(?:triangle|circle|quadrilateral|polygon|segment|square|rectangle|points?)\b", regex.I)
_ASKS_FOR_NAME = regex.compile(r"\b(?:who|whom|whose|which|names?|letters?|alphabet\w*|initials?)\b", regex.I)
_PLAIN_VARIABLE = regex.compile(r"(?<![\p{L}'’.\\])[xyznkpq](?![\p{L}'’(]|\.\p{L}|-\p{L}{2})")
_SOLVE_FOR = regex.compile(r"^(?>.*?\bsolve\b).* for\b", regex.I | regex.MULTILINE)
_LONE_LETTER = regex.compile(r"(?<![\p{L}\\])\p{L}(?!\p{L})")
_DEGREES = regex.compile(r"\\circ\W{0,3}$")

Edit = tuple[int, int, str]


def rename(problem: ProblemText, rng: Random) -> str | None:
    return apply_edits(problem.text, _people(problem, rng) + _variables(problem, rng))


def _people(problem: ProblemText, rng: Random) -> list[Edit]:
    """Each person gets a name that the problem lacks and that fits the same pronouns."""
    question = problem.sentences[-1 if problem.question is None else problem.question]
    if _ASKS_FOR_NAME.search(problem.prose, *question) or {"letters", "alphabetical"} & set(problem.words):
        return []
    edits: list[Edit] = []
    taken = set(regex.findall(r"\p{L}++", problem.text))
    for name in problem.outline.people:
        pool = next((names for names in (WOMEN, MEN) if name in names), EITHER)
        if not (free := [other for other in pool if other not in taken]):
            continue
        mention = regex.compile(rf"(?<!\p{{L}}){regex.escape(name)}(?!\p{{L}})")
        mentions = [match.span() for match in mention.finditer(problem.prose)]
        if name in problem.gold or len(mentions) != len(mention.findall(problem.text)) or f"{name}s" in taken:
            continue
        if regex.search(rf"\b(?:[Aa]n?|[Tt]he) {regex.escape(name)}\b", problem.prose):
            continue  # "a Jack" is a card.
        taken.add(new := rng.choice(free))
        edits += [(*span, new) for span in mentions]
    return edits


def _variables(problem: ProblemText, rng: Random) -> list[Edit]:
    """Only where the answer is a value: an answer in terms of x would change with it."""
    question = problem.sentences[-1 if problem.question is None else problem.question]
    if not _ASKS_FOR_NUMBER.search(problem.prose) or _ASKS_FOR_SYMBOLS.search(problem.prose, *question):
        return []
    places, locked = _letters_in_formulas(problem) if problem.formulas else _letters_in_plain_text(problem)
    locked |= _FIXED_LETTERS | set(regex.sub(r"\\[a-zA-Z]+|(?i:nan)", "", problem.gold))
    if _COORDINATES.search(problem.prose):
        locked |= set("xyz")
    if regex.search(r"\\i*nt|\\partial|\{d\}|\{d[a-z]\}", problem.text):
        return []
    if len(places) > 1 and _SOLVE_FOR.search(problem.prose):
        return []
    locked |= _conventional(problem, places)
    used = locked | set(places) | set(regex.findall(r"(?<!\p{L})\p{L}(?!\p{L})", problem.prose))
    edits: list[Edit] = []
    for letter in sorted(set(places) - locked):
        if free := [new for new in _NEW_LETTERS[letter.isupper()] if new not in used]:
            used.add(new := rng.choice(free))
            edits += [(at, at + 1, new) for at in places[letter]]
    return edits


def _conventional(problem: ProblemText, places: dict[str, list[int]]) -> set[str]:
    """Letters whose meaning the problem does not give, but takes from custom."""
    text = problem.text
    # A letter that occurs once is never introduced: "find d" for a common difference.
    letters = {letter for letter, at in places.items() if len(at) == 1}
    # Side a lies opposite the vertex A.
    letters |= {letter for letter in places if letter.swapcase() in places and _GEOMETRY.search(problem.prose)}
    # Units, and the imaginary j.
    after_number = {
        c for c, at in places.items() if all(text[max(i - 3, 0) : i].rstrip(" ,\\")[-1:].isdigit() for i in at)
    }
    letters |= after_number & set("mshjAVWJNKL")
    letters |= set(regex.findall(r"\b([a-z])-?th\b", problem.prose)) | set("r" if "\\theta" in text else "")
    if not _GEOMETRY.search(problem.prose):
        # The C of a binomial, the graph K_5, the digits of 1A, the tosses HHT, the numeral XIV.
        letters |= set("CPTFRZQE") | set("N" if "\\in" in text else "")
        letters |= set("".join(regex.findall(r"\p{Lu}{2,}|\p{Lu}(?=_)|(?<=\d)[A-F]", text)))
    return letters


def _letters_in_formulas(problem: ProblemText) -> tuple[dict[str, list[int]], set[str]]:
    """Where each letter stands, and the letters that also occur where they cannot be changed."""
    places: dict[str, list[int]] = {}
    locked: set[str] = set()
    runs: list[str] = []
    outside = apply_edits(problem.text, [(span.start, span.end, " ") for span in problem.formulas])
    for span in reversed(problem.formulas):
        for part in _FORMULA_PART.finditer(problem.text, span.start, span.end):
            locked |= set(_LONE_LETTER.findall(part["argument"] or ""))
            if run := part["letters"]:
                runs.append(run)
                for offset, letter in enumerate(run):
                    places.setdefault(letter, []).append(part.start() + offset)
                unit = _DEGREES.search(problem.text, max(part.start() - 9, 0), part.start())
                if unit or _NAMED_RUN.search(run) or _APPLIED.match(problem.text, part.end(), span.end):
                    locked |= set(run)
    alone = {run for run in runs if len(run) == 1}
    for run in runs:
        # `abc` is a product if a, b and c also stand alone, and otherwise may be a word.
        if not run.isupper() and not set(run) <= alone:
            locked |= set(run)
    for word in regex.findall(r"(?<![\p{L}'’\\])(?:\p{Lu}++|\p{Ll})(?!\p{L})", outside):
        locked |= set(word)
    if any(span.kind in ("diagram", "code") for span in problem.spans):
        locked |= set(places)
    return places, locked


def _letters_in_plain_text(problem: ProblemText) -> tuple[dict[str, list[int]], set[str]]:
    """Letters of equations typed without LaTeX, as in `3x + 5 = 20`. The x of `3 x 4` is no variable."""
    if "=" not in problem.prose or problem.prose != problem.text:
        return {}, set()
    places: dict[str, list[int]] = {}
    for match in _PLAIN_VARIABLE.finditer(problem.text):
        places.setdefault(match[0], []).append(match.start())
    unclear = regex.findall(
        r"[\d)] ?[xk] ?[\d(]|\b\d*[xyznkpq]\(|(?<!\p{L})[xyznkpq]{2,}(?!\p{L})|\b[xyznkpq]-\p{L}{2}"
        r"|(?<=[-+=*/^\d] ?)\p{L}{2,3}(?= ?[-+=*/^])|(?<=[\d^])\p{L}{2,3}\b|\b\p{L}{2}(?= ?[-+=*/^])",
        problem.text,
    )
    return places, set("".join(unclear))
