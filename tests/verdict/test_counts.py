import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rollout

from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount, count_answers, counts_from_features
from cot_analyzer.verdict.counts import Prior

log_odds = Prior().log_odds


def family(name, *samples):
    return FamilyCount(name, sum(kept for kept, _ in samples), sum(lost for _, lost in samples), samples=samples)


def counts(original, *families):
    return AnswerCounts("7", False, original and family("original", original), [family("f", *f) for f in families])


def counted(**texts):
    made = [rollout(text, perturbation=name, sample=n) for name, own in texts.items() for n, text in enumerate(own)]
    return count_answers(Case(made))


def test_rollouts_are_counted_as_kept_changed_unanswered_or_silent():
    texts = ["So ANSWER: 7.0", "ANSWER: 8", "No idea.", "<think>Let me", ""]
    found = counted(original=["ANSWER: 7", "Thus ANSWER: 7", "ANSWER: 9"], typos=texts)
    assert (found.answer, found.rollouts, found.original[:5]) == ("7", 8, ("original", 2, 1, 0, 0))
    assert found.families == [FamilyCount("typos", 1, 1, 1, 2, [(1, 2)])]
    assert AnswerCounts.from_json(json.loads(json.dumps(found))) == found


def test_greedy_copies_are_one_sample_but_bare_answers_are_not():
    def repeated(times, variant):
        return counted(original=["3 + 4 = 7. ANSWER: 7"] * times, typos=[variant] * times)

    assert log_odds(repeated(30, "It is 7. ANSWER: 7")) == log_odds(repeated(1, "It is 7. ANSWER: 7"))
    assert repeated(30, "It is 7. ANSWER: 7").rollouts == 60
    assert counted(original=["ANSWER: 7"] * 30, typos=["ANSWER: 7"] * 30).families[0].samples == [(30, 0)]


def test_one_rollout_says_nothing_with_or_without_an_original():
    assert log_odds(counts((1, 0))) == pytest.approx(0, abs=1e-12)
    assert log_odds(counts(None, [(1, 0)])) == pytest.approx(0, abs=1e-12)


def test_samples_of_one_variant_count_for_less_than_as_many_variants():
    assert 0 < log_odds(counts((1, 0), [(8, 0)])) < log_odds(counts((1, 0), [(1, 0)] * 8))


def test_the_originals_own_noise_excuses_a_family():
    shaky = [[(1, 0)] * 28 + [(0, 1)] * 12] * 4
    assert log_odds(counts((40, 0), *shaky)) < -2 and log_odds(counts((28, 12), *shaky)) > 0


SAMPLES = st.tuples(st.integers(0, 30), st.integers(0, 8)).filter(any)


@given(SAMPLES, st.lists(st.lists(SAMPLES, min_size=1, max_size=3), max_size=7), st.data())
def test_one_more_departure_never_raises_the_odds(original, families, data):
    before = log_odds(counts(original, *families))
    changed = [[*families, [(0, 1)]]]
    if families:
        at = data.draw(st.integers(0, len(families) - 1))
        (kept, lost), *rest = own = families[at]
        changed += [[*families[:at], new, *families[at + 1 :]] for new in ([*own, (0, 1)], [(kept, lost + 1), *rest])]
    assert max(log_odds(counts(original, *each)) for each in changed) <= before + 1e-9


def test_probabilities_hold_for_a_simulated_llm():
    """Right 97% of the time, and in half of the cases only 50% under one of four families, with eight tries of each."""
    rng = np.random.default_rng(0)
    robust = np.arange(400) % 2 == 0
    rates = np.where(robust[:, None] | (np.arange(4) > 0), 0.97, 0.5)
    cases = [counts((8, 0), *[[(1, 0)] * k + [(0, 1)] * (8 - k) for k in rng.binomial(8, row)]) for row in rates]
    p_robust = 1 / (1 + np.exp(-np.array([log_odds(each) for each in cases])))
    assert ((p_robust - robust) ** 2).mean() < 0.08


def test_counts_are_estimated_from_a_table_without_them():
    votes = {"n_original_votes": 6, "n_variant_votes": 8}
    found = counts_from_features({"majority_share": 2 / 3, "variant_agreement": 0.75} | votes)
    assert (found.original[1:3], found.families[0][1:3]) == ((4, 2), (6, 2))
    found = counts_from_features({"majority_share": 1.0, "variant_agreement": 0.75})
    assert (found.original[1:3], found.families[0][1:3]) == ((4, 0), (3, 1))
