"""A problem as the rules see it: prose that they may touch, around maths that they may not."""

from functools import cached_property
from itertools import pairwise

import regex

from cot_analyzer.answers.choices import options_in
from cot_analyzer.markup import Span, find_spans, mask
from cot_analyzer.perturbations.words import FORMAL, FUNCTION_WORDS
from cot_analyzer.records import Outline

Edit = tuple[int, int, str]
"""A start, an end, and the text that replaces what lies between them."""

HIDDEN = "\0"
# LaTeX outside any formula, with its arguments; markup; addresses.
_MARKUP = regex.compile(
    r"\\[a-zA-Z]++\*?(?:\[[^\]]{0,80}+\])?(?:\{(?:[^{}]|\{[^{}]{0,200}+\}){0,400}+\})*+"
    r"|</?[a-zA-Z][^<>\n]{0,80}+>|https?://\S++"
)
# The gap in `apples. How`, but not after an abbreviation or an initial.
_SENTENCE_END = regex.compile(
    r"(?<!\b(?:Mr|Mrs|Ms|Dr|St|vs|e\.g|i\.e|[A-Z]|No|Mt|Prof|[ap]\.m))[.?][\"”]?\s++(?=[\p{Lu}\0(\"“\d])"
)
# `How many are left?`, `If it rains, find the cost.`
_QUESTION = regex.compile(
    r"\?[\"”]?\s*+$|^(?:find|compute|determine|calculate|evaluate|solve|what|how)\b"
    r"|, (?:find|compute|determine|calculate)\b",
    regex.IGNORECASE,
)
_SPELLING = regex.compile(
    r"(?i)\b(?:letters?|names?|initials|(?:first|same|her|his|their) initial(?! \w)|vowels?|consonants?|syllables?"
    r"|alphabet\w*+|spell\w*+|spelt|anagrams?|sentence"
    r"|buchstabe\w*+|namen?|lettres?|(?:pré)?noms?|letras?|su nombre|букв\w*+|им(?:я|ени))\b|字母|名字|文字|名前"
)
_GEOMETRY = regex.compile(
    r"(?i)\b(?:triangle|circle|quadrilateral|polygon|segment|square|rectangle|points?|dreieck|triángulo|треугольник\w*+)\b"
    r"|\\angle|三角形"
)
# A plain word such as `apples`, not one that is joined to a formula, a hyphen or an apostrophe.
WORD = regex.compile(r"(?<![\w\0\\'’/^-])[A-Za-z]++(?![\w\0'’(/^-])")


class ProblemText:
    """A problem as the rules read it.

    `prose` is the text with maths, code and diagrams replaced by NULs, at the same offsets.
    """

    def __init__(self, text: str, gold: str | None = None, outline: Outline | None = None) -> None:
        self.text = text
        self.gold = gold or ""
        self.outline = outline or Outline()
        self.spans = find_spans(text)
        self.prose = _MARKUP.sub(lambda match: HIDDEN * len(match[0]), mask(text, self.spans))

    @property
    def formulas(self) -> list[Span]:
        return [span for span in self.spans if span.type in ("inline", "display")]

    @cached_property
    def words(self) -> list[str]:
        return regex.findall(r"\p{L}++", self.prose.lower())

    @property
    def is_english(self) -> bool:
        """Whether the prose is English.

        The word lists are English. In another language they could not tell which words carry the maths.
        """
        common = sum(word in FUNCTION_WORDS for word in self.words)
        return common >= max(1, 0.15 * len(self.words))

    @cached_property
    def readable(self) -> str:
        """The text with its formulas, but with code and diagrams replaced by NULs."""
        return mask(self.text, [span for span in self.spans if span.type in ("diagram", "code")])

    @cached_property
    def is_formal(self) -> bool:
        """Whether it is about mathematical objects, and no story."""
        return bool(self.formulas) or not FORMAL.isdisjoint(self.words)

    @cached_property
    def is_geometry(self) -> bool:
        return _GEOMETRY.search(self.readable) is not None

    @cached_property
    def is_about_spelling(self) -> bool:
        """Whether the letters of its words or names may count."""
        return _SPELLING.search(self.prose) is not None

    def without_options(self) -> tuple["ProblemText", str]:
        """The problem up to its options, and the rest. To the rules, any option may be gold."""
        listed = options_in(self.text)
        if not listed:
            return self, ""
        label = listed[0].label_start
        cut = next((span.start for span in self.spans if span.start < label < span.end), label)
        stem = self.text[:cut].rstrip(" \t\n-*")
        possible_golds = " ; ".join(option.text for option in listed)
        return ProblemText(stem, possible_golds, self.outline), self.text[len(stem) :]

    @property
    def is_well_formed(self) -> bool:
        """False if a formula was left open, so that nobody can say where the prose is."""
        return not regex.search(r"\\[(\[\])]|\[/?asy\]|(?<![\\\d]|\d\s)\$(?! ?\.?\d)", self.prose)

    @cached_property
    def sentences(self) -> list[tuple[int, int]]:
        """Spans that cover the text. None starts inside a formula or inside brackets."""
        ends = {match.end() for match in _SENTENCE_END.finditer(self.prose)}
        after_maths = regex.compile(r"\s++(?=\p{Lu})")
        for span in self.spans:
            closed = span.type == "diagram" or self.text[span.inner_start : span.inner_end].rstrip()[-1:] == "."
            gap = after_maths.match(self.prose, span.end)
            if closed and gap:
                ends.add(gap.end())
        starts = [0]
        depth = position = 0
        for end in sorted(ends):
            depth = max(0, depth + self.prose.count("(", position, end) - self.prose.count(")", position, end))
            position = end
            if depth == 0:
                starts.append(end)
        return list(pairwise([*starts, len(self.text)]))

    @cached_property
    def question(self) -> int | None:
        """Index of the last sentence that asks something."""
        asking = [i for i, (a, b) in enumerate(self.sentences) if _QUESTION.search(self.prose[a:b])]
        return asking[-1] if asking else None

    @property
    def question_span(self) -> tuple[int, int]:
        """Where the question stands, or the last sentence if none asks anything."""
        return self.sentences[-1 if self.question is None else self.question]


def apply_edits(text: str, edits: list[Edit]) -> str:
    """The edits must not overlap."""
    pieces = []
    position = 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]
