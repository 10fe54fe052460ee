"""Problems on which a rule that took quadratic time would not finish."""

from cot_analyzer.perturbations.rewrite import rejection
from cot_analyzer.perturbations.rules import by_rule
from cot_analyzer.perturbations.text import ProblemText


def first_variant(text, family):
    return by_rule(ProblemText(text, gold="7"), family, 1, 0)[0].text


def test_a_letter_is_renamed_in_every_one_of_many_formulas():
    text = "Find the sum of " + "$x$ " * 10_000
    variant = first_variant(text, "rename")
    assert variant == text.replace("x", variant[-3]) != text


def test_solve_without_for_leaves_renaming_possible():
    variant = first_variant("Find $x + x + y + y$ and " + "solve " * 20_000, "rename")
    assert {"x", "y"}.isdisjoint(variant)


def test_a_chain_of_subscripts_is_renamed():
    text = "Find the \\[ " + "x_" * 9_000 + "1 \\]"
    variant = first_variant(text, "rename")
    assert variant == text.replace("x", variant[12]) != text


def test_a_string_of_letters_gets_no_typo():
    letters = "ab" * 50_000
    assert letters in first_variant(f"There is a basket with the {letters} in it.", "typos").split()


def test_a_solution_is_noticed_after_many_empty_lines():
    assert rejection("rephrase", "Add them.", "\n" * 100_000 + "Sum." + "\n" * 100_000 + "**Answer:** x") == (
        "gives a solution"
    )
