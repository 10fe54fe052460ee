import csv
from collections import Counter

import polars as pl
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared

from cot_analyzer import UserError, perturb
from cot_analyzer.language import outline
from cot_analyzer.markup import find_spans
from cot_analyzer.numerals import quantities_in
from cot_analyzer.perturbations.rules import RULES, by_rule
from cot_analyzer.perturbations.text import ProblemText
from cot_analyzer.perturbations.words import WOMEN

STORY = "Anna has twelve apples in her basket. She gives half of them to Tom, not to Ben. How many apples are left?"
FORMAL = (
    r"Let $f \colon \mathbb{Z} \to \mathbb{Z}$ be such that $h(n) = \frac{n + 1}{2} + \sin x$ for each odd $n$. "
    r"Suppose that \[ k = 3 \text{ if there is one}. \] Find the least prime $k$ that is abundant."
)
DIAGRAM = 'Point $A$ is on a circle. Then more. [asy] label("$A$", (0,1)); // Then there. What? [/asy] Find $A$.'


def variants(text, family, count=12, gold=None, seed=0):
    return [v.text for v in by_rule(ProblemText(text, gold, outline(text)), family, count, seed)]


def maths_of(text):
    return [text[span.start : span.end] for span in find_spans(text)]


def check_invariants(text, family, variant):
    numbers, commands = Counter(quantities_in(variant)), Counter(regex.findall(r"\\[a-zA-Z]+", variant))
    assert variant != text
    assert not Counter(quantities_in(text)) - numbers
    assert (numbers - Counter(quantities_in(text))).total() == (family == "distract")
    if family == "notation":
        plain = [regex.sub(r"\\[()\[\]]|[$\s]|(?<=\\)d(?=frac)", "", each) for each in (text, variant)]
        assert plain[0] == plain[1] and len(maths_of(text)) == len(maths_of(variant))
    else:
        assert commands == Counter(regex.findall(r"\\[a-zA-Z]+", text))
    if family in ("typos", "distract", "reorder"):
        assert sorted(maths_of(variant)) == sorted(maths_of(text))
    assert (
        regex.findall(r"\\mathbb\{.\}|(?s:\[asy\].*\[/asy\])", text)
        == regex.findall(r"\\mathbb\{.\}|(?s:\[asy\].*\[/asy\])", variant)
        or family == "reorder"
    )


@pytest.mark.parametrize("family", RULES)
@pytest.mark.parametrize("text", [STORY, FORMAL, DIAGRAM, "A pen costs $5 and a cap costs $10. What do both cost?"])
def test_the_maths_is_kept(text, family):
    made = variants(text, family)
    assert made == variants(text, family, count=20)[:12]
    for variant in made:
        check_invariants(text, family, variant)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (STORY, "twelve gives half not left Anna Tom"),
        (
            "Draw a nonagon, a kite and acres of frustums, and then there is what they have.",
            "nonagon kite acres frustums",
        ),
        (FORMAL, "each odd least prime abundant there is one"),
    ],
)
def test_typos_spare_the_words_that_carry_the_maths(text, kept):
    made = variants(text, "typos", 40)
    assert len(made) > 20 and made != variants(text, "typos", 40, seed=1)
    assert all(set(kept.split()) <= set(regex.findall(r"\w+", variant)) for variant in made)


def test_people_are_renamed_consistently_and_keep_their_pronouns():
    for variant in variants("Anna has 3 pens. She gives Tom 1. How many are Anna's?", "rename"):
        first, other, again = regex.fullmatch(
            r"(\w+) has 3 pens. She gives (\w+) 1. How many are (\w+)'s\?", variant
        ).groups()
        assert first == again != "Anna" and first in WOMEN and other not in (*WOMEN, "Tom")


def test_variables_are_renamed_consistently_and_functions_are_not():
    made = variants(FORMAL, "rename")
    assert made
    for variant in made:
        assert regex.search(r"\$f \\colon.*\$h\((\w)\) = \\frac\{\1 \+ 1\}\{2\} \+ \\sin x\$.*odd \$\1\$", variant)
        assert r"\text{ if there is one}" in variant
    assert all(
        regex.fullmatch(r"If 3([^x]) \+ 5 = 20, what is \1\?", v)
        for v in variants("If 3x + 5 = 20, what is x?", "rename", 3)
    )


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("Simplify $3x + 2x$.", "rename"),
        ("Find the area in terms of $r$.", "rename"),
        ("Where does $y = 2x - 4$ meet the $x$-axis? Find it.", "rename"),
        ("Let n be odd. Find $n + 1$ if $n = 3$.", "rename"),
        ("Anna has 3 and Tom has 5. Who has more?", "rename"),
        ("How many ways are there to arrange the letters of Anna?", "rename"),
        ("Use Simon's identity to find 3 + 4.", "rename"),
        (DIAGRAM, "rename"),
        (r"In triangle $ABC$, $a=3$, $b=4$ and $C=90^\circ$. Find $c$.", "rename"),
        ("How many edges does $K_5$ have, if $K_4$ has 6?", "rename"),
        ("What is $1A_{16} + 2A_{16}$?", "rename"),
        ("What is $XIV + VI$?", "rename"),
        ("For the arithmetic sequence 2, 5, 8, find $d$.", "rename"),
        ("What is $60 m$ plus $5 m$?", "rename"),
        ("If n = 4, what is the nth prime after n?", "rename"),
        ("Solve for $y$: $2x+y=5+x$.", "rename"),
        ("Jack draws a card. What is the chance that it is a Jack?", "rename"),
        ("What is 2+3? What is twice that?", "reorder"),
        ("Tom pays $x for 3 pens and $y for 2. What is the price?", "notation"),
        ("What is 3 + 4?", "reorder"),
        ("Tom has 3 pens. Using the above, how many has he?", "reorder"),
        (STORY, "notation"),
        ("A pen costs $5 and a cap costs $10. What do both cost?", "notation"),
        ("Anna hat zwölf Äpfel und isst zwei davon. Wie viele bleiben übrig?", "typos"),
        (r"Suppose that \[ x = 3 and there it ends. What is x?", "typos"),
    ],
)
def test_what_cannot_be_changed_safely_yields_nothing(text, family):
    assert variants(text, family) == []


def test_a_distractor_uses_the_problems_words_and_a_new_number():
    made = variants(STORY, "distract", 30, gold="6")
    assert all(regex.search(r"Anna|Tom|Ben|apples", v.replace(STORY[:80], "").replace(STORY[81:], "")) for v in made)
    assert not {"6", "12", "2"} & {number for v in made for number in regex.findall(r"\d+", v)}


def test_reorder_keeps_the_order_of_events():
    assert all(STORY[:80] in variant and variant.startswith("How many") for variant in variants(STORY, "reorder"))
    swapped = "Tom has 5 pens. Anna has 3 pens. How many pens are there?"
    assert swapped in variants("Anna has 3 pens. Tom has 5 pens. How many pens are there?", "reorder")


PIECES = [
    *(
        "Anna has 3 apples. ",
        "Suppose that there are ",
        "twelve ",
        "Find $x + y$.",
        "How many are there? ",
        "$n = 2$ ",
    ),
    *(
        r"\(\frac{a}{2}\) ",
        r"\[ x. Y \] ",
        r"$\mathbb{Z}$ ",
        r"\emph{such there} ",
        "1,200 ",
        "\n",
        "(Note that. It is) ",
    ),
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.sampled_from(list(RULES)))
def test_the_maths_is_kept_in_any_problem(text, family):
    for variant in variants(text, family, 2):
        check_invariants(text, family, variant)


@needs_shared
def test_the_maths_is_kept_in_real_problems():
    with (SHARED / "samples/other/aimo3_reference.csv").open(encoding="utf-8") as file:
        problems = [row["problem"] for row in csv.DictReader(file)]
    problems += sorted(set(pl.read_parquet(SHARED / "corpora/graded/rollouts.parquet")["problem"]))
    for text in problems:
        for family in RULES:
            for variant in variants(text, family, 3):
                check_invariants(text, family, variant)


def test_perturb_passes_on_a_users_own_variants():
    rows = [
        {"id": "007", "problem": STORY, "answer": "6"},
        {"id": "007", "problem": "Half of 12?", "perturbation": "typos"},
        {"id": "007", "problem": "Half of 14?", "perturbation": "harder", "answer": "7"},
    ]
    table = perturb(pl.DataFrame(rows), families=["typos", "reorder"], variants=1)
    assert table.select("problem_id", "perturbation", "gold", "keeps_answer", "writer").rows() == [
        ("007", "original", "6", True, "user"),
        ("007", "typos", "6", True, "user"),
        ("007", "harder", "7", False, "user"),
        ("007", "reorder", "6", True, "rule"),
    ]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"text": "q"}], {}, "no `problem` column"),
        ([{"id": "a", "problem": "q"}, {"id": "a", "problem": "r"}], {}, "row 2: the id a is already used"),
        ([{"id": "a", "problem": "q", "perturbation": "typos"}], {}, "has no original"),
        ([{"problem": "q"}], {"families": ["typo"]}, "no family typo"),
        ([{"problem": "q"}], {"families": ["rephrase"]}, "An LLM must write"),
    ],
)
def test_bad_problems(rows, options, message):
    with pytest.raises(UserError, match=message):
        perturb(pl.DataFrame(rows), **options)
