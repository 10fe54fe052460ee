import pytest
from hypothesis import given
from hypothesis import strategies as st

from cot_analyzer.perturbations.changes import edits, stretches

SENTENCES = ["Leo sets out 4 tables.", "He puts 5 chairs at each table.", "How many chairs does he use?"]
texts = st.lists(st.sampled_from(["a", "b", "c", "."]), max_size=12).map(" ".join)


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("extra", ["A group of 14 chairs is called a batch.", "Leo is 9.", "He puts on 2 hats."])
def test_a_sentence_is_added_and_dropped_whole(extra, place):
    original, variant = " ".join(SENTENCES), " ".join([*SENTENCES[:place], extra, *SENTENCES[place:]])
    assert edits(original, variant) == [("", extra)]
    assert edits(variant, original) == [(extra, "")]


@given(texts, texts)
def test_the_stretches_spell_both_texts(original, variant):
    found = [("".join(old), "".join(new), changed) for old, new, changed in stretches(original, variant)]
    assert ("".join(old for old, _, _ in found), "".join(new for _, new, _ in found)) == (original, variant)
    assert all(old.split() == new.split() for old, new, changed in found if not changed)
