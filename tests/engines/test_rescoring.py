"""`rescore`, with a real small model where the numbers matter and a tiny one elsewhere."""

import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from pytest import approx
from scripted_server import scripted
from support import SMALL_LLM, record, write_jsonl
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import cot_analyzer
from cot_analyzer import ServerOptions, UserError
from cot_analyzer.commands.main import app
from cot_analyzer.engines import forward, transformers_engine
from cot_analyzer.engines.transcripts import Transcript
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.io.sources.rollout_rows import rollout_frame
from cot_analyzer.recipe import Recipe
from cot_analyzer.traces.trace import Trace

pytestmark = pytest.mark.slow

ADDED = ("tokens", "logprobs", "top_logprobs", "logprobs_model")
HARMONY, THOUGHT = "<|end|><|start|>assistant", "<|channel|>analysis<|message|>"
FINAL = "<|channel|>final<|message|>"


def save_tiny(folder, opening=""):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    tokenizer.chat_template += f"{{% if add_generation_prompt %}}{{{{ {opening!r} }}}}{{% endif %}}"
    torch.manual_seed(0)
    size = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=700, initializer_range=0.5, **size)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


def traces(*rows):
    return pl.DataFrame([record(problem="What is 3 + 4?") | row for row in rows])


def test_rescored_logprobs_equal_those_of_sampling(tmp_path, notes, monkeypatch):
    """The run's folder gives the prompt. Label rollouts are stored as text, and at temperature 0 repeat the probes."""
    monkeypatch.setattr(forward, "READ_TOKENS", 16)
    settings = {"prompt": {"examples": [["1 + 1?", "2"], ["2 + 2?", "4"]]}, "labels": {"samples": 1, "families": []}}
    settings |= {"sampling": {"temperature": 0, "max_tokens": 12}}
    settings |= {"probes": {"samples": 1, "families": [], "force_at_cap": False}}
    problems = pl.DataFrame({"problem": ["3 + 3?", "Explain at length what a prime is."], "gold": ["6", "2"]})
    cot_analyzer.rollout(problems, tmp_path, llm=SMALL_LLM, recipe=Recipe().override(settings, "test"))
    rollouts = read_rollouts(cot_analyzer.rescore(tmp_path))
    sampled, rescored = ({r.key: r for r in rollouts if r.role == role} for role in ("probe", "label"))
    assert {r.finish_reason for r in rescored.values()} == {"stop", "length"}
    for key, one in sampled.items():
        assert (one.logprobs_model, rescored[key].logprobs_model) == (None, SMALL_LLM)
        assert rescored[key].tokens == one.tokens
        assert rescored[key].logprobs == approx(one.logprobs, abs=1e-3)
        assert rescored[key].top_logprobs == approx(one.top_logprobs, abs=1e-3)
    assert "after 2 worked examples" in notes.text


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv"])
def test_rows_keep_their_order_and_all_else(tiny, tmp_path, capsys, notes, ending):
    rows = [
        {"text": "=3 + 4 is 7", "gold": "007", "role": "probe", "seed": 5, "forced_answers": [[2, "7", -0.1]]},
        {"text": "no problem", "problem": None},
        {"text": "7", "tokens": ["7"], "logprobs": [-0.1], "top_logprobs": [[-0.1, -2.4]]},
        {"text": "apple " * 800},
        {"text": ""},
        {"text": "So 7", "logprobs": [-0.3], "perturbation": "typos", "reasoning": "Add."},
    ]
    source = write_jsonl(tmp_path / "in.jsonl", [record(problem="What is 3 + 4?") | row for row in rows])
    out = tmp_path / f"r.{ending}"
    app(["rescore", str(source), "--out", str(out), "--llm", tiny], standalone_mode=False)
    before, after = read_rollouts(source), read_rollouts(out)
    assert [r.fingerprint for r in after] == [r.fingerprint for r in before]
    assert_frame_equal(rollout_frame(after).drop(ADDED), rollout_frame(before).drop(ADDED))
    assert_frame_equal(rollout_frame(after[1:5]), rollout_frame(before[1:5]))
    assert [(r.logprobs_model, r.top_logprobs.shape[1]) for r in (after[0], after[5])] == [(tiny, 5)] * 2
    assert "row 2 (p): it has no `problem`" in notes.text and "row 5 (p): its text is empty" in notes.text
    assert "row 4 (p): the prompt has 38 tokens and the trace 801, and the context holds 700" in notes.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", out.name]


@pytest.mark.parametrize("opening", ["", "<think>\n"])
def test_tokens_line_up_however_the_thinking_was_saved(tiny, tmp_path, opening):
    thought, reply = "First add ∑ 3 and 4, which is quite easy to do.\n", "Thus 7 it is."
    table = traces(
        {"text": f"<think>\n{thought}</think>\n\n{reply}"},
        {"text": reply, "reasoning": thought.strip()},
        {"text": f"\n\n{reply}", "reasoning": thought if opening else f"\n{thought}"},
        {"text": f"{thought}</think>\n\n{reply}"},
        {"text": f"<think>\n{thought}</think>\n\n{reply}", "reasoning": thought},
    )
    found = []
    for rollout in read_rollouts(cot_analyzer.rescore(table, llm=save_tiny(tmp_path, opening) if opening else tiny)):
        trace, spans = Trace(rollout), []
        for word in (" quite", "Thus"):
            spans.append(trace.token_span(at := trace.text.index(word), at + len(word)))
            assert "".join(rollout.tokens[slice(*spans[-1])]) == word
        found.append([rollout.logprobs[first] for first, _ in spans])
    assert np.array(found) == approx(np.array([found[0]] * 5), abs=1e-4)


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        (Transcript("7", "Add."), f"{THOUGHT}Add.{HARMONY}{FINAL}7"),
        (Transcript("analysisAdd.assistantfinal7"), f"{THOUGHT}Add.{HARMONY}{FINAL}7"),
        (Transcript(f"{THOUGHT}Add."), f"{THOUGHT}Add."),
        (Transcript("", "Add."), f"{THOUGHT}Add."),
        (Transcript("7"), f"{FINAL}7"),
    ],
)
def test_harmony_channels_are_put_back(transcript, expected):
    assert transcript.spell(HARMONY) == ("", expected, "")


def test_the_problem_and_the_recipe_condition_the_trace(tiny, tmp_path):
    table = traces({}, {"problem_id": "q", "problem": "What is 9 - 2?"})
    (tmp_path / "recipe.toml").write_text("[prompt]\nsystem = 'Be brief.'\n[sampling]\ntop_logprobs = 8")
    plain, other = read_rollouts(cot_analyzer.rescore(table, llm=tiny))
    prompted, _ = read_rollouts(cot_analyzer.rescore(table, llm=tiny, recipe=tmp_path / "recipe.toml"))
    assert len({round(r.logprobs[0], 3) for r in (plain, other, prompted)}) == 3
    assert prompted.top_logprobs.shape == (len(plain.tokens), 8)


def test_no_more_than_a_piece_of_logits_is_held(tiny):
    model, held = LlamaForCausalLM.from_pretrained(tiny), []
    model.lm_head.register_forward_hook(lambda _, inputs, logits: held.append(logits.shape[1]))
    logprobs, _ = forward.read_tokens(model, list(range(600)), 10, 5)
    assert max(held) == forward.READ_TOKENS and sum(held) == len(logprobs) == 590


def test_a_killed_job_resumes(tiny, tmp_path, monkeypatch, notes):
    table, out = traces(*({"text": f"It is {n}."} for n in range(5))), tmp_path / "r.parquet"
    table.write_parquet(tmp_path / "in.parquet")
    script = f"""
import os, signal, cot_analyzer
from cot_analyzer.engines import transformers_engine as engine
turns = iter([engine.read_tokens] * 3 + [lambda *_: os.kill(os.getpid(), signal.SIGKILL)])
engine.read_tokens = lambda *given: next(turns)(*given)
cot_analyzer.rescore("in.parquet", "r.parquet", llm={tiny!r})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert not out.exists()
    whole, calls = cot_analyzer.rescore(table, llm=tiny), []
    monkeypatch.setattr(transformers_engine, "read_tokens", lambda *a: calls.append(a) or forward.read_tokens(*a))
    assert_frame_equal(cot_analyzer.rescore(table, out, llm=tiny), whole, abs_tol=1e-5)
    assert len(calls) == 2 and "5 rollouts got logprobs (3 of them in an earlier run)" in notes.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "r.parquet"]


def test_only_what_ran_out_of_memory_is_tried_again(tiny, tmp_path, monkeypatch, notes):
    table, out, calls = traces({"text": "7"}, {"text": "8"}), tmp_path / "r.jsonl", []

    def read(*given):
        calls.append(given)
        if len(calls) == 1:
            raise torch.OutOfMemoryError("out of memory")
        return forward.read_tokens(*given)

    monkeypatch.setattr(transformers_engine, "read_tokens", read)
    assert cot_analyzer.rescore(table, out, llm=tiny)["logprobs_model"].to_list() == [None, tiny]
    assert "row 1 (p): out of memory" in notes.text
    assert cot_analyzer.rescore(table, out, llm=tiny)["logprobs_model"].to_list() == [tiny] * 2 and len(calls) == 3


def test_mistakes(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [record(problem="q")])
    with pytest.raises(UserError, match="is one of the inputs"):
        cot_analyzer.rescore(tmp_path, source)
    with pytest.raises(UserError, match="Cannot load the LLM"):
        cot_analyzer.rescore(source, tmp_path / "r.csv", llm=str(tmp_path))
    with scripted() as server, pytest.raises(UserError, match="not a vLLM server"):
        cot_analyzer.rescore(source, tmp_path / "r.csv", servers=ServerOptions((server.url,)))
    assert list(tmp_path.iterdir()) == [source]
