from itertools import islice

import polars as pl
import pytest
import regex
from scripted_server import completion, scripted

from cot_analyzer import ServerOptions, UserError, perturb
from cot_analyzer.perturbations.rewrite import rejection
from cot_analyzer.perturbations.templates import Template

TOML = r"""
[[problems]]
id = "share"
template = '{{who}} asks for $\frac{{{total}}}{{{n}}}$.'
formula = "total / n"
require = "n != each"
count = 2
values = { who = ["Ann", "Bo"], n = "2..9", each = [3, 4, 5], total = "n * each" }
"""


def test_new_values_get_a_recomputed_gold(tmp_path):
    (tmp_path / "t.toml").write_text(TOML)
    table = perturb(tmp_path / "t.toml", families=["template"], variants=4)
    assert table["problem_id"].to_list() == ["share-0"] * 5 + ["share-1"] * 5
    assert set(table["group"]) == {"share"}
    for text, gold, family, keeps in table.select("problem", "gold", "perturbation", "keeps_answer").rows():
        total, n = map(int, regex.fullmatch(r"(?:Ann|Bo) asks for \$\\frac\{(\d+)\}\{(\d)\}\$\.", text).groups())
        assert int(gold) * n == total and int(gold) != n
        assert keeps == (family == "original")


def test_arithmetic_is_exact():
    assert list(Template("t", "q", "0.1 + 0.2 + gcd(4, 6) ** -1").instances(0)) == [("q", "0.8")]


@pytest.mark.parametrize(
    "formula",
    ["__import__('os').getcwd()", "a.real", "(lambda: 1)()", "[a][0]", "'x' * 9", "b", "max(a, key=a)", "1 +",
     "9**9**9", "factorial(10**9)", "1 / 0", "-" * 400 + "b"],
)  # fmt: skip
def test_a_template_runs_no_code_and_nothing_huge(formula):
    with pytest.raises(UserError, match="Template t"):
        list(islice(Template("t", "{{a}}", formula, {"a": "1..9"}).instances(0), 1))


def test_an_undefined_slot_is_named():
    with pytest.raises(UserError, match="uses b"):
        next(Template("t", "{{b}}", "1").instances(0))


PROBLEM = "Ann has 1,200 pens and loses twelve. How many are left?"


@pytest.mark.parametrize(
    ("family", "rewrite", "reason"),
    [
        ("rephrase", "Of her 1200 pens, Ann loses 12. How many remain?", None),
        ("rephrase", "Of her 200 pens, Ann loses 12. How many remain?", "lost a quantity"),
        ("rephrase", "Ann has 1,200 pens and loses some. How many remain?", "lost a quantity"),
        ("rephrase", f"{PROBLEM} The answer is 1188.", "gives a solution"),
        ("domain", f"Bo has 5 cats. {PROBLEM}", "added a quantity"),
        ("distract", f"Bo has 5 cats. {PROBLEM}", None),
        ("typos", PROBLEM, "empty or unchanged"),
        ("rename", "Bo has 1,200 pens and loses twelve.", "lost the question"),
    ],
)
def test_which_rewrites_are_rejected(family, rewrite, reason):
    assert rejection(family, PROBLEM, rewrite) == reason


@pytest.mark.parametrize(
    ("problem", "rewrite"),
    [
        ("3 apples and 3 pears", "3 apples and pears"),
        ("Add -5 and 2", "Add 5 and 2"),
        ("It rises 20%", "It rises by 20"),
    ],
)
def test_a_repeat_a_sign_or_a_percentage_is_a_quantity(problem, rewrite):
    assert rejection("rephrase", problem, rewrite) == "lost a quantity"


def test_an_llm_writes_the_five_families_without_its_thinking():
    reply = completion(
        "<think>Keep 99 things.</think>Here is the problem:\nBo has 1200 cups and breaks 12. How many remain?"
    )
    with scripted(answer=lambda body: reply) as server:
        table = perturb(pl.DataFrame({"problem": [PROBLEM]}), llm="w", servers=ServerOptions((server.url,)), variants=1)
    assert table["perturbation"].to_list() == [
        "original",
        "rephrase",
        "rename",
        "domain",
        "distract",
        "typos",
    ]
    assert set(table["problem"][1:]) == {"Bo has 1200 cups and breaks 12. How many remain?"}
    assert len({body["messages"][0]["content"] for body in server.requests}) == 5
