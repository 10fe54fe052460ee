"""The table of drops as a paper prints it. Users' names stay text."""

from collections.abc import Sequence

import regex

from cot_analyzer.comparison.effects import Effect
from cot_analyzer.comparison.findings import METHOD, family_of, llm_of, points

TEXT_COLUMNS = 3
_HEADER = ("Model", "Perturbation", "Measure", "Problems", "Original (%)", "Perturbed (%)", "Drop", "95% interval")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # After a line break or a rule, LaTeX would take these for its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": "$-$",
    "–": "--",
}
# An underscore within a word, as in expert_edit, is no emphasis.
_MARKDOWN = regex.compile(r"[\\`*\[\]<>|&$~#!@]|(?<!\w)_|_(?![\p{L}\d])|(?<=_)_|:(?=//)|(?<=www)\.")


def cells(effects: Sequence[Effect]) -> tuple[list[list[str]], list[str]]:
    """The header and the rows, and the lines that go below them."""
    notes = list(dict.fromkeys(row.note for row in effects if row.note))
    rows = [list(_HEADER)]
    for row in effects:
        mark = f" ({notes.index(row.note) + 1})" if row.note else ""
        rates = ["–" if rate is None else points(rate) for rate in (row.original, row.perturbed, row.drop)]
        rates[-1] += "*" * bool(row.detectable)
        interval = "–" if row.drop_low is None else f"[{points(row.drop_low)}, {points(row.drop_high or 0)}]"
        rows.append([llm_of(row), family_of(row), row.measure, str(row.n_problems), *rates, interval + mark])
    starred = " * marks an interval without zero." if any(row.detectable for row in effects) else ""
    numbered = [f"({number}) {note[0].upper()}{note[1:]}." for number, note in enumerate(notes, 1)]
    return [[" ".join(cell.split()) for cell in row] for row in rows], [METHOD + starred, *numbered]


def markdown(effects: Sequence[Effect]) -> str:
    (header, *rows), below = cells(effects)
    rule = ["---"] * TEXT_COLUMNS + ["--:"] * (len(header) - TEXT_COLUMNS)
    escaped = [[_MARKDOWN.sub(r"\\\g<0>", cell) for cell in row[:TEXT_COLUMNS]] + row[TEXT_COLUMNS:] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *escaped)) + f"\n{' '.join(below)}\n"


def latex(effects: Sequence[Effect]) -> str:
    """A `tabular` for the package booktabs. The method and the notes are comments, for the caption."""
    (header, *rows), below = cells(effects)
    lines = [*(f"% {line}" for line in below), rf"\begin{{tabular}}{{lll{'r' * (len(header) - TEXT_COLUMNS)}}}"]
    lines += [r"\toprule", _latex_row(header)]
    previous = None
    for model, *rest in rows:
        lines += [_latex_row(["", *rest])] if model == previous else [r"\midrule", _latex_row([model, *rest])]
        previous = model
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _latex_row(row: Sequence[str]) -> str:
    unjoined = (regex.sub(r"(?<=-)(?=-)|\p{Cc}", "\0", cell) for cell in row)
    return (
        " & ".join("".join(_LATEX.get(char, char) for char in cell).replace("\0", "{}") for cell in unjoined) + r" \\"
    )
