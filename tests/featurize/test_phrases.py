import math

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from cot_analyzer.featurize.phrases import repetition


@given(st.lists(st.sampled_from("abA"), min_size=4, max_size=40))
def test_repetition_is_the_share_of_phrases_seen_before(words):
    phrases = ["".join(words[at : at + 4]).lower() for at in range(len(words) - 3)]
    seen_before = [phrase in phrases[:at] for at, phrase in enumerate(phrases)]
    assert repetition(" ".join(words), 4) == approx(sum(seen_before) / len(phrases))


def test_a_text_shorter_than_a_phrase_has_none():
    assert math.isnan(repetition("one two three", 4))


def test_a_text_whose_phrases_outnumber_64_bits():
    text = " ".join(map(str, range(2**16)))
    assert repetition(f"{text} {text}", 4) == approx((2**16 - 3) / (2**17 - 3))
