import numpy as np
import polars as pl
import pytest
from support import record

from cot_analyzer import UserError, label, split
from cot_analyzer.training.labels import decide


def marks(**right_of_twenty):
    return {family: [n < right for n in range(20)] for family, right in right_of_twenty.items()}


@pytest.mark.parametrize(
    ("given", "is_robust", "max_drop"),
    [
        (marks(original=16, typos=14, rename=20), True, 0.10),  # 0.8 - 0.7 > 0.1 in floating point
        (marks(original=14, typos=9), False, 0.25),  # 0.7 - 0.45 < 0.25 in floating point
        (marks(original=20, typos=17), None, 0.15),
        (marks(original=10, typos=20), True, -0.5),
        (marks(original=9, typos=0), None, 0.45),
        (marks(original=20), None, None),
        (marks(typos=20), None, None),
    ],
)
def test_the_rule(given, is_robust, max_drop):
    decided = decide(given)
    assert (decided.is_robust, decided.max_drop) == (is_robust, max_drop)
    assert (decided.why_unlabelled is None) == (is_robust is not None)


def test_label_says_why_cases_got_none(notes):
    rows = [
        record(problem_id="own gold", gold="7"),
        record(problem_id="own gold", perturbation="expert", keeps_answer=False, gold="nan", text="ANSWER: NaN"),
        record(problem_id="own gold", perturbation="typos", role="probe", text="ANSWER: 0"),
        record(problem_id="unreadable", gold="7"),
        record(problem_id="unreadable", perturbation="typos", text="No idea."),
        record(problem_id="unsolved", gold="8"),
        record(problem_id="no gold"),
    ]
    assert label(pl.DataFrame(rows))["is_robust"].to_list() == [True, False, None, None]
    assert "2 without a label" in notes.text and "1: not solved" in notes.text and "1: no gold" in notes.text


def test_label_without_any_gold():
    with pytest.raises(UserError, match="`gold` column"):
        label(pl.DataFrame([record()]))


def test_split_is_seeded_and_leaves_every_family_to_the_label():
    sizes = {"original": 10, "typos": 10, "rename": 1}
    rows = pl.DataFrame([record(perturbation=f, sample=n) for f, size in sizes.items() for n in range(size)])
    roles = split(rows)
    assert roles.filter(role="probe")["perturbation"].to_list() == ["original", "original", "typos"]
    assert split(rows.reverse()).rows()[::-1] == roles.rows()
    assert split(rows, seed=1).rows() != roles.rows()
    assert split(roles, seed=1).rows() == roles.rows()


def test_the_interval_of_a_drop_is_newcombes():
    """His example (a): 56 of 70 against 48 of 80."""
    decided = decide({"original": [True] * 56 + [False] * 14, "typos": [True] * 48 + [False] * 32})
    assert (decided.drop_low, decided.drop_high) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert decided.could_be_noise is False


def test_noise_is_called_noise_and_a_real_drop_is_not():
    rng = np.random.default_rng(0)

    def simulated(worst):
        rates = {"original": 0.8, "a": 0.8, "b": 0.8, "c": 0.8, "d": 0.8, "e": worst}
        return [decide({name: (rng.random(12) < rate).tolist() for name, rate in rates.items()}) for _ in range(500)]

    noise, real = simulated(0.8), simulated(0.1)
    assert np.mean([each.is_robust is False for each in noise]) > 0.2
    assert np.mean([not each.could_be_noise for each in noise]) < 0.05
    assert np.mean([not each.could_be_noise for each in real]) > 0.75
    assert np.mean([each.drop_low <= 0.7 <= each.drop_high for each in real]) > 0.93
