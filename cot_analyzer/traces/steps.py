"""Splits sections into steps, and gives each a role and the values that it computes."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from cot_analyzer.markup import find_spans, mask
from cot_analyzer.numerals import UNSIGNED, plain_numeral
from cot_analyzer.traces.sections import Kind, Section

ROLES = (
    "setup",
    "plan",
    "recall",
    "compute",
    "consolidate",
    "doubt",
    "check",
    "answer",
    "tool call",
    "tool result",
)
# Text without sentence ends (Thai, a list of numbers) is cut at the next space after this many characters.
LONG_STEP_CHARS = 300
MAX_VALUES_PER_STEP = 20
CUE_CHARS = 400

_BOUNDARY = regex.compile(
    r"\n\s*+|[。！？।؟][”」）]?\s*+"
    r"|(?:[.?]|(?<=\p{L}{2})!)(?<!\b(?:Mr|Mrs|Ms|Dr|St|vs|e\.g|i\.e|Eq|Fig|approx|No|z\.B|bzw)\.)"
    r"[\"”’)*]{0,3}+(?: ++(?!\p{Ll}|[=+*/])|(?= *+\n))\s*+"
)
_NO_CONTENT = regex.compile(r"[\s#*_>•-]*+(?:(?:step )?\d{1,3}[.):]|\(?[a-z][.)])?[\s*]*+", regex.IGNORECASE)
_SPACE = regex.compile(r"\s++")
_RESULT = regex.compile(
    r"(?:(?<![<>!=])=|≈|\\approx|\bequals|\bgives|\bto get|等于|ergibt|เท่ากับ"
    r"|\d(?: \w++)? (?:plus|minus|times|divided by|[-+*/×]) \$?[\d.,]++(?: \w++)?,? (?:which |that )?is)"
    rf"(?:[\s&$*]|\\[$,;(]|\\(?:boxed|mathbf)\{{){{0,6}}+(?<sign>[-−])?"
    rf"(?:\\[dt]?frac\{{(?<top>\d++)\}}\{{(?<bottom>\d++)\}}|(?<number>{UNSIGNED})(?:/(?<bottom>\d++))?)"
    r"(?!\p{Latin}|[\^!(]| ?(?:[-+*/×·÷]|x|\\cdot|\\times|\\div) ?[\d$(\\]| ?\\(?:sqrt|pi|frac))"
)
_CUES = {
    "answer": r"\\boxed|\banswer\W{0,3}:|\banswer is\b|\bfinal answer\b|^\s*#### ?\d|答案|antwort|คำตอบ",
    "doubt": r"\b(?:wait|hmm+|hold on|actually|alternatively|not sure|confus\w+|mistake|oops|on second thought"
    r"|maybe|perhaps|can't be|doesn't (?:seem|make sense)|warte|vielleicht)\b|等等|等一下|不对|也许|เดี๋ยว",
    "check": r"\b(?:(?:double.?|re)?check\w*|verif\w+|confirm\w*|make sure|sanity|plug\w* (?:\w+ )?back"
    r"|\w*prüf\w+)\b|检查|验证|ตรวจสอบ",
    "recall": r"\b(?:recall|remember|theorem|lemma|formula|by definition|(?:well.)?known|identity|we know)\b"
    r"|公式|定理|สูตร",
    "plan": r"\b(?:let me|let's|let us|(?:i|we) (?:need|have|want) to|(?:i|we)(?:'ll| will| should| must)"
    r"|first|next|to (?:find|solve|determine)|approach|strategy|zuerst)\b|首先|接下来|需要|ต้องหา",
    "consolidate": r"\b(?:so|therefore|thus|hence|in (?:total|summary)|overall|altogether|this means|daher)\b"
    r"|所以|因此|ดังนั้น",
}
_CUE = {role: regex.compile(pattern) for role, pattern in _CUES.items()}


class Step(NamedTuple):
    """Offsets are into the trace's text. `token_span` is None where tokens are unknown."""

    start: int
    end: int
    role: str
    section: Kind
    values: tuple[str, ...]
    token_span: tuple[int, int] | None = None


def split_steps(text: str, sections: list[Section]) -> list[Step]:
    """Steps that cover the text without gaps: sentences and lines, or one per tool message."""
    steps: list[Step] = []
    for section in sections:
        if section.start == section.end:
            continue
        if steps and section.body == section.body_end:
            steps[-1] = steps[-1]._replace(end=section.end)
        elif section.kind in ("tool call", "tool result"):
            output = text[section.body : section.body_end] if section.kind == "tool result" else ""
            printed = regex.fullmatch(rf"\s*+({UNSIGNED})\s*+", output)
            values: tuple[str, ...] = (plain_numeral(printed[1]),) if printed else ()
            steps.append(Step(section.start, section.end, section.kind, section.kind, values))
        else:
            cuts = [section.body + cut for cut in _cuts(text[section.body : section.body_end])]
            for start, end in zip([section.start, *cuts], [*cuts, section.end], strict=True):
                body = text[max(start, section.body) : end]
                values = _values(body)
                steps.append(Step(start, end, _role(body, values), section.kind, values))
    return steps


def _cuts(body: str) -> Iterator[int]:
    prose = mask(body, find_spans(body))
    previous = 0
    for cut in [*(match.end() for match in _BOUNDARY.finditer(prose)), len(prose)]:
        while cut - previous > 2 * LONG_STEP_CHARS:
            space = _SPACE.search(prose, previous + LONG_STEP_CHARS, cut - LONG_STEP_CHARS // 3)
            if not space:
                break
            previous = space.end()
            yield previous
        # A list number belongs to its item, and a displayed formula to the words that lead up to it.
        leads_in = prose.startswith("\0", cut) and not prose[max(cut - 20, 0) : cut].rstrip().endswith(
            (".", "\0", "?", "。")
        )
        if cut < len(prose) and not leads_in and not _is_empty(prose, previous, cut):
            previous = cut
            yield cut


def _is_empty(prose: str, start: int, end: int) -> bool:
    return end - start < LONG_STEP_CHARS and _NO_CONTENT.fullmatch(prose, start, end) is not None


def _values(step: str) -> tuple[str, ...]:
    """The numbers that equations in the step arrive at."""
    values = []
    for match in _RESULT.finditer(step):
        value = ("-" if match["sign"] else "") + plain_numeral(match["top"] or match["number"])
        values.append(f"{value}/{plain_numeral(match['bottom'])}" if match["bottom"] else value)
    return tuple(dict.fromkeys(values))[:MAX_VALUES_PER_STEP]


def _role(step: str, values: tuple[str, ...]) -> str:
    """The first role whose cue is there. A result outweighs the cues of planning and summing up."""
    lowered = step[:CUE_CHARS].lower().replace("’", "'")
    for role in ("doubt", "answer", "check"):
        if _CUE[role].search(lowered):
            return role
    if values:
        return "compute"
    for role in ("recall", "plan", "consolidate"):
        if _CUE[role].search(lowered):
            return role
    return "compute" if "=" in step and not regex.search(r"\b(?:let|given|denote)\b", lowered) else "setup"
