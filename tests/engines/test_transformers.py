"""The transformers engine, with a real small model."""

from contextlib import closing

import numpy as np
import pytest
import torch
from pytest import approx
from support import SMALL_LLM

from cot_analyzer import Recipe, ServerOptions, UserError
from cot_analyzer.engines.base import Continuation, Failure, Request
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.picking import pick
from cot_analyzer.engines.prompts import load_tokenizer, token_texts
from cot_analyzer.engines.transformers_engine import TransformersEngine
from cot_analyzer.recipe import Prompt, Sampling
from cot_analyzer.runs.engine_choice import start_engine
from cot_analyzer.sampling.loop import generate_all

pytestmark = pytest.mark.slow

QUESTIONS = ["What is 2 + 2?", "Tom has 3 apples and buys 5 more. How many apples does he have now?"]


@pytest.fixture(scope="module")
def engine():
    return TransformersEngine(LocalModel.load(SMALL_LLM), batch_size=4)


def request(question, seed=0, continuation=None, **sampling):
    return Request(Prompt().messages(question), Sampling(**{"max_tokens": 8} | sampling), seed, {}, continuation)


def results(engine, requests):
    return [result for _, result in sorted(generate_all(engine, requests), key=lambda done: done[0])]


def test_a_padded_batch_agrees_with_generate_and_logprobs_are_raw(engine):
    requests = [request(question, temperature=0, max_tokens=4 + 4 * n) for n, question in enumerate(QUESTIONS)]
    for asked, made in zip(requests, results(engine, requests), strict=True):
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        theirs = engine._local.model.generate(
            torch.tensor([made.prompt_ids]), max_new_tokens=asked.sampling.max_tokens, **options
        )
        assert list(made.token_ids) == theirs.sequences[0, len(made.prompt_ids) :].tolist()
        assert made.top_logprobs == approx(torch.cat(theirs.logits).log_softmax(-1).topk(5).values.numpy(), abs=1e-3)
        assert made.text == "".join(made.tokens)


def test_a_seed_gives_its_text_in_any_batch(engine):
    together = results(
        engine, [request(QUESTIONS[0], seed=1), request(QUESTIONS[1], seed=2), request(QUESTIONS[1], seed=3)]
    )
    assert results(engine, [request(QUESTIONS[1], seed=2)])[0].text == together[1].text != together[2].text


def test_seeds_give_the_tokens_of_earlier_releases(engine):
    """The rows differ in their sampling, so they are picked in groups."""
    settings = [{"temperature": 1.3}, {"top_k": 40, "top_p": 0.95}, {"min_p": 0.02}, {"temperature": 0}]
    shared = {"max_tokens": 5, "temperature": 2.0}
    made = results(engine, [request(QUESTIONS[1], n, **shared | own) for n, own in enumerate(settings)])
    assert [list(generation.token_ids) for generation in made] == [
        [37627, 28, 8581, 10610, 216],
        [24960, 10897, 216, 35, 1672],
        [26676, 216, 446, 7625, 30474],
        [24960, 553, 216, 35, 13855],
    ]


def test_stretches_give_the_same_samples_when_rows_leave(engine, monkeypatch):
    monkeypatch.setattr("cot_analyzer.engines.graphs.STRETCH_TOKENS", 3)
    requests = [request(QUESTIONS[n % 2], seed=n, max_tokens=cap) for n, cap in enumerate((2, 8, 6))]
    stretched = results(TransformersEngine(engine._local, 4, cuda_graphs=True), requests)
    for one, other in zip(stretched, results(engine, requests), strict=True):
        assert one.token_ids == other.token_ids and one.top_logprobs == approx(other.top_logprobs, abs=1e-3)


def test_a_continuation_goes_on_from_the_same_tokens(engine):
    (first,) = results(engine, [request(QUESTIONS[1], temperature=0)])
    (rest,) = results(engine, [request("", continuation=Continuation(first, 3, ""), temperature=0, max_tokens=5)])
    assert rest.token_ids == first.token_ids[3:]


def test_a_prompt_that_is_too_long_fails_alone(engine):
    long, short = results(engine, [request("apple " * 9000), request(QUESTIONS[0], max_tokens=1)])
    assert isinstance(long, Failure) and "context holds 8192" in long.reason
    assert short.finish_reason == "length"


def test_out_of_memory_halves_the_batch(engine):
    def limit(_, args, kwargs):
        if len(kwargs["input_ids"]) > 2:
            raise torch.OutOfMemoryError("out of memory")

    cramped = TransformersEngine(engine._local, batch_size=4)
    with engine._local.model.register_forward_pre_hook(limit, with_kwargs=True):
        made = results(cramped, [request(QUESTIONS[0], seed=n, max_tokens=2) for n in range(4)])
    assert [len(generation.tokens) for generation in made] == [2] * 4


@pytest.mark.parametrize("error", [RuntimeError("bad row"), torch.OutOfMemoryError("one long row")])
def test_one_bad_row_does_not_shrink_later_batches(engine, error):
    zebra, sizes = engine._local.tokenizer.encode(" zebra")[0], []

    def limit(_, args, kwargs):
        if (kwargs["input_ids"] == zebra).any():
            raise error
        sizes.append(len(kwargs["input_ids"]))

    own = TransformersEngine(engine._local, batch_size=4)
    with engine._local.model.register_forward_pre_hook(limit, with_kwargs=True):
        first = results(own, [request(question, max_tokens=1) for question in ("A", "B", "C", "A zebra")])
        sizes.clear()
        results(own, [request(question, max_tokens=1) for question in "ABCD"])
    assert [isinstance(result, Failure) for result in first] == [False, False, False, True]
    assert sizes[-1] == 4


def test_tokens_are_counted_while_requests_are_open(engine):
    own, counts = TransformersEngine(engine._local, batch_size=4), []
    for ticket in range(2):
        own.submit(ticket, request(QUESTIONS[0], temperature=0, max_tokens=3))
    while not own.collect():
        counts.append(own.tokens)
    assert [*counts, own.tokens] == [2, 4, 6]


def test_the_number_type_can_be_set_on_a_cpu():
    with closing(start_engine("transformers", SMALL_LLM, Recipe(dtype="bfloat16"), ServerOptions())) as started:
        assert started.describe()["dtype"] == "torch.bfloat16"
        assert len(results(started, [request(QUESTIONS[0], max_tokens=2)])[0].tokens) == 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.2, 0.5, 0.3]),
        ({"temperature": 0.5}, [4 / 38, 25 / 38, 9 / 38]),
        ({"top_k": 2}, [0, 0.625, 0.375]),
        ({"top_p": 0.7}, [0, 0.625, 0.375]),
        ({"min_p": 0.7}, [0, 1, 0]),
    ],
)
def test_sampling_filters(settings, expected):
    generator, logprobs = torch.Generator().manual_seed(0), torch.tensor([0.2, 0.5, 0.3]).log()
    draws = pick(logprobs.expand(3000, 3), [Sampling(**settings)] * 3000, [generator] * 3000).tolist()
    assert np.bincount(draws, minlength=3) / 3000 == approx(expected, abs=0.03)


def test_split_characters_are_spelled_once(engine):
    tokens = token_texts(engine._local.tokenizer, engine._local.tokenizer.encode("∑ x 🙂"))
    assert "".join(tokens) == "∑ x 🙂" and "" in tokens


def test_a_folder_that_is_no_model(tmp_path):
    with pytest.raises(UserError, match="Cannot load the LLM"):
        load_tokenizer(str(tmp_path))
