"""The features that read a trace's numbers and operations."""

import math

import pytest
from pytest import approx
from support import rollout

from cot_analyzer.featurize import drift, workload
from cot_analyzer.traces.case import Case


def test_workload():
    text = "The smallest factor: 3 * 400 = 1200, and 1200 - 4 = 1196. Half is 0.5.\nANSWER: 1196"
    assert workload.compute(Case([rollout(text)])) == approx(
        {
            "log_operations": math.log(1 + 2),
            "log_problem_operations": math.log(1 + 1),
            "log_problem_numbers": math.log(1 + 2),
            "log_new_digits": math.log(1 + len("4" + "12" + "1196")),
            "log_search_words": math.log(1 + 2),
            "answer_number_share": 2 / 8,
        }
    )


@pytest.mark.parametrize(
    ("text", "operations"),
    [(r"\frac{x^2 - y}{2} \cdot 3", 4), ("2*3 and 4 * 5", 2), ("**A two-digit step**\n- 5 pens\n* 6 cups", 0)],
)
def test_markdown_and_hyphens_are_no_operations(text, operations):
    assert workload.compute(Case([rollout(text)]))["log_operations"] == approx(math.log1p(operations))


def test_values_in_another_order_are_drift_though_they_overlap():
    def path(*values, **slot):
        return rollout("".join(f"So x = {value}.\n" for value in values), **slot)

    case = Case([path(10, 20, 30), path(10, 20, 30, 40, sample=1), path(30, 20, 10, perturbation="typos")])
    values = drift.compute(case, None)
    assert values["value_overlap"] == approx((1 + 3 / 4) / 2)
    assert (values["sample_value_order"], values["value_order"]) == approx((6 / 7, (2 / 6 + 2 / 7) / 2))
    assert values["value_order_shift"] == approx(values["value_order"] - 6 / 7)
    assert (values["log_stray_numbers"], values["stray_numbers_shift"]) == approx((math.log(2) / 2, -math.log(2) / 2))
