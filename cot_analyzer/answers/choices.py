"""The options of a multiple-choice problem, as they stand at the end of its text."""

from collections.abc import Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple

import regex

MAX_OPTIONS = 10
MAX_OPTION_CHARS = 500
# "(A)", "A)", "[A]", "A." and "A:", also in bold, or within \textbf{} as contest problems have them.
_LABEL = regex.compile(
    r"(?:\\(?:text|math)(?:bf|rm|sf)?\s?\{\s?|\*\*|(?<![^\s$;,]))"
    r"(?:\((?<letter>[A-Ja-j])\)|\[(?<letter>[A-J])\]|(?<letter>[A-Ja-j]) ?\)"
    r"|(?<letter>[A-Ja-j])(?<stop>[.:](?=[\s*}])|\.(?![a-zA-Z]\.)(?<=[A-J]\.)|[．、]))"
    r"(?:(?:\s|\\ )*+\}|\*\*)?"
)
# Spacing and separators around an option: "\ 12 \qquad", "12, ".
_LEADING = regex.compile(r"(?:\s|\\[ ,;:]|~)*+")
# What stands between an option and the next label, such as `, or ` or `\qquad`.
_TRAILING = regex.compile(r"(?r)(?:(?<=\n[ \t]*)[-*•]|[\s,;]|\\q?quad|\\[ ,;:\\]|~|(?<=\s)or(?=\s))*+\Z")
# "(a) Find x. (b) What is y?" are the parts of a problem.
_ASKS = regex.compile(r"(?i)\?|^(?:find|compute|determine|calculate|evaluate|solve|show|prove|how|what)\b")
# "(a) Add 3. (b) Halve the result." are its steps.
_INSTRUCTS = regex.compile(r"(?:Add|Subtract|Multiply|Divide|Double|Halve|Take|Start|Then)\b")
# After the options, a line may go on: "(D) 11. Give the letter only."
_NEXT_SENTENCE = regex.compile(r"(?<=\w\w|\d|[$}])\. (?=\p{Lu}\p{Ll}++ )")


class Option(NamedTuple):
    """One option of a multiple-choice problem.

    `letter` is in upper case. `text` stands at `start:end` of the problem, and its label at `label_start`.
    """

    letter: str
    text: str
    label_start: int
    start: int
    end: int


@lru_cache(maxsize=1024)
def options_in(problem: str) -> tuple[Option, ...]:
    """The last run of labels A, B, C and so on; none if the problem is not multiple choice.

    Labels at the starts of lines may be two. Within a line they must be three, since "A." also ends sentences.
    """
    run: list[regex.Match[str]] = []
    best: list[regex.Match[str]] = []
    for label in _LABEL.finditer(problem):
        if label["letter"] in "Aa" and not (len(run) > 1 and _starts_line(run[0]) and not _starts_line(label)):
            run = [label]
        elif run and _follows(run, label):
            run.append(label)
            best = run
    on_lines = all(map(_starts_line, best))
    if len(best) < (2 if on_lines else 3) or (not on_lines and best[0]["stop"] in (".", ":") and len(best) < 4):
        return ()
    ends = [label.start() for label in best[1:]] + [_end_of_last(problem, best[-1])]
    options = tuple(_option(problem, label, end) for label, end in zip(best, ends, strict=True))
    if any(not 0 < len(option.text) <= MAX_OPTION_CHARS or _ASKS.search(option.text) for option in options):
        return ()
    # Labelled conditions, steps or data come before the question.
    are_steps = best[0]["letter"].islower() and any(_INSTRUCTS.match(option.text) for option in options)
    return () if are_steps or _ASKS.search(problem[options[-1].end :].strip(" .\n")) else options


def with_options(problem: str, options: Sequence[str]) -> str:
    """The problem with a line for each option, unless it lists options already. An option may bring its label."""
    if not options or options_in(problem):
        return problem
    lines = []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        label = _LABEL.match(option)
        text = option[label.end() :] if label and label["letter"].upper() == letter else option
        lines.append(f"({letter}) {' '.join(text.split())}")
    return "\n".join([problem.rstrip(), *lines])


def _starts_line(label: regex.Match[str]) -> bool:
    before = label.string[max(label.start() - 8, 0) : label.start()].rstrip(" \t$-*")
    return before.endswith("\n")


def _follows(run: list[regex.Match[str]], label: regex.Match[str]) -> bool:
    """Whether it has the next letter, in the style of the first label."""
    first = run[0]
    is_next = ord(label["letter"]) == ord(first["letter"]) + len(run)
    is_alike = label["stop"] == first["stop"] and ("(" in label[0]) == ("(" in first[0])
    return is_next and is_alike and (_starts_line(label) or not (first["stop"] and _starts_line(run[-1]) and run[1:]))


def _end_of_last(problem: str, label: regex.Match[str]) -> int:
    """The last option ends with its line, or with the formula that holds its label."""
    start = _LEADING.match(problem, label.end()).end()  # type: ignore[union-attr]
    line_end = problem.find("\n", start)
    line = problem[start : len(problem) if line_end < 0 else line_end].rstrip()
    if not _starts_line(label):
        line = _NEXT_SENTENCE.split(line, maxsplit=1)[0]
    if line.replace("\\$", "").count("$") % 2 and line.rstrip(".").endswith("$"):
        line = line.rstrip(".")[:-1]
    return start + len(line if _starts_line(label) else line.removesuffix("."))


def _option(problem: str, label: regex.Match[str], limit: int) -> Option:
    start = _LEADING.match(problem, label.end(), limit).end()  # type: ignore[union-attr]
    end = _TRAILING.match(problem, start, limit).start()  # type: ignore[union-attr]
    return Option(label["letter"].upper(), problem[start:end], label.start(), start, end)
