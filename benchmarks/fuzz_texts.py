"""Hostile text for the step splitter, the answer parser and the perturbations, and what must hold for any."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from random import Random

from cot_analyzer.answers.finding import candidate_answers
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.answers.numerals import numerals_in
from cot_analyzer.featurize import structure
from cot_analyzer.perturbations.outline import outline_from
from cot_analyzer.perturbations.rewrite import rejection, tidy
from cot_analyzer.perturbations.rules import RULES, by_rule
from cot_analyzer.perturbations.text import ProblemText
from cot_analyzer.records import CaseKey, Rollout
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.trace import Trace

_MARKS = [*"{}[]()<>$\\^_!?.,:;=+-*/#%&|'\"`~ \n\t\r\0\x08\xa0", *"0179xenAKİßſ²½−×≈√π°。！万答ก٣’😀", "  ", "\n\n"]
_MATHS = (
    r"\boxed{|\boxed |\fbox{|\frac|\frac{1}{2}|\sqrt|\text{|\mathrm{|\left(|\begin{array}|\end{array}|\[|\]|\(|\)|$$"
    r"|\$|\\|\pi|\cdot|\over|\overline{|\circ|\approx|{,}|^{|_{|```|[asy]|[/asy]|**|1,000|3.5|12|99999|1e9|$x$|$x + y$ "
    r"|$n = 2$ |x = |3 + 4 = 7|2 times 3 is 6|4:30 pm|$5 |<<|0.|f(|\binom|\text{ cm}"
)
_TRACE = (
    "<think>|</think>|[THINK]|```output|<tool_call>|</tool_call>|<tool_response>|analysis|assistantfinal|<answer>"
    '|</answer>|"answer": |ANSWER: |Final Answer|The answer is |answer|#### |答案是|Ответ: |Step 1: |Wait, |So |let me '
    "|check |we know |equals |gives | is | of | or | and |not |one |twenty |hundred |million| apples|because |Mr. |. "
)
_HARMONY = "<|start|>assistant <|start|>python <|channel|>analysis <|channel|>final <|message|> <|end|> <|call|>"
_PROBLEM = (
    "Anna has 3 apples. |Tom owns 12 pens. |Anna |Zed buys |the |of the |there are |How many are there? |Find |What is "
    "|solve | for |triangle |Suppose that |together |twelve |. |, |Here |Problem:|https://|<b>|answer|é"
)
TRACE_PIECES = [*_MARKS, *_MATHS.split("|"), *_TRACE.split("|"), *_HARMONY.split()]
PROBLEM_PIECES = [*_MARKS, *_MATHS.split("|"), *_PROBLEM.split("|") * 3]
TRACE_FRAMES = ("@", "\\boxed{@}", "The answer is @", "ANSWER: @\n", "<think>@</think>So 4.", "@ \\boxed{1}", "x = @")
PROBLEM_FRAMES = ("@", "Anna has 3 of the apples. @ How many are there in the box?", "Find the sum of the $@$.")
_KEY = CaseKey("m", "default", "p")


def text_from(rng: Random, pieces: list[str], frames: tuple[str, ...]) -> str:
    """Drawn from a few pieces, so that they meet each other often."""
    few = rng.sample(pieces, rng.choice((3, 8, 40)))
    return rng.choice(frames).replace("@", "".join(rng.choices(few, k=rng.choice((2, 6, 20, 150)))))


def growing_text(rng: Random, pieces: list[str], frames: tuple[str, ...]) -> Callable[[int], str]:
    """One motif repeated, or two one after the other, as openers and closers are. Some repeats are numbered."""

    def some(least: int) -> str:
        return "".join(rng.choices(pieces, k=rng.randint(least, 3)))

    frame, before, after, numbered = rng.choice(frames), some(0), some(0), rng.random() < 0.2
    motifs = [some(1) for _ in range(rng.choice((1, 1, 2)))]

    def of_size(size: int) -> str:
        runs = [[motif] * (size // len(motifs) // (len(motif) + 5 * numbered)) for motif in motifs]
        middle = "".join(f"{motif}{n:05}" if numbered else motif for run in runs for n, motif in enumerate(run))
        return frame.replace("@", before + middle + after)

    return of_size


def check_steps(text: str) -> None:
    case = Case([Rollout(_KEY, text)])
    steps = case.originals[0].steps
    assert "".join(text[step.start : step.end] for step in steps) == text, "the steps do not cover the text"
    assert all(one.start < one.end == other.start for one, other in pairwise(steps)), "a step is empty or out of order"
    structure.compute(case)


def check_answers(text: str) -> None:
    for finish_reason in (None, "length"):
        if answer := Trace(Rollout(_KEY, text, finish_reason=finish_reason)).answer:
            assert answer.value and 0 <= answer.start <= answer.end <= len(text), "the answer lies outside the text"
            is_correct(answer, "1/3")
            is_correct(answer, text)
    candidate_answers(text, 0, len(text))


def check_perturbations(text: str) -> None:
    problem, numerals = ProblemText(text, "7", outline_from(text)), Counter(numerals_in(text))
    for family in RULES:
        for variant in by_rule(problem, family, 2, 0):
            assert variant.text != text, f"{family} changed nothing"
            assert not numerals - Counter(numerals_in(variant.text)), f"{family} lost a number"
    for family in ("rephrase", "distract"):
        rejection(family, text, tidy(f"{text} Again."))
