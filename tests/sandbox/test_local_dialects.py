"""Whole rollouts with Python, through the transformers engine, in each chat format."""

from dataclasses import replace

import drilled_llm
import numpy as np
import polars as pl
import pytest
from drilled_llm import CHATML, HARMONY, PROBLEM
from small_runs import recipe
from support import SMALL_LLM, needs_sandbox
from transformers import AutoTokenizer

import cot_analyzer
from cot_analyzer import UserError
from cot_analyzer.engines.base import Exchange, Generation, Request
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.prompts import prompt_ids
from cot_analyzer.engines.tool_calls import ToolCall
from cot_analyzer.engines.transformers_engine import TransformersEngine
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.recipe import Prompt, Sampling
from cot_analyzer.sampling.loop import generate_all
from cot_analyzer.traces.trace import Trace

pytestmark = [pytest.mark.slow, needs_sandbox]
ROLES = {
    HARMONY: ["setup", "tool call", "tool result", "tool call", "tool result", "answer"],
    CHATML: ["setup", "tool call", "tool result", "setup", "answer"],
}


@pytest.fixture(scope="module", params=[HARMONY, CHATML], ids=["harmony", "chatml"])
def drilled(request, tmp_path_factory):
    return request.param, drilled_llm.save_drilled(request.param, tmp_path_factory.mktemp("llm"))


def sample(llm, folder, monkeypatch, cap=200, force_at=(), **tools):
    """The rollout, and each prompt that the model got."""
    prompts, make_row = [], LocalModel.row

    def noted(self, request):
        row = make_row(self, request)
        prompts.append(self.tokenizer.decode(row.prompt))
        return row

    monkeypatch.setattr(LocalModel, "row", noted)
    settings = recipe(
        tools={"python": True, "kernels": 1} | tools,
        sampling={"temperature": 0, "max_tokens": cap},
        probes={"force_at": list(force_at)},
    )
    cot_analyzer.rollout(pl.DataFrame({"problem": [PROBLEM]}), folder, llm=llm, engine="transformers", recipe=settings)
    (made,) = read_rollouts(folder)
    return made, prompts


def test_the_model_reads_each_result_and_the_trace_holds_only_its_own_tokens(drilled, tmp_path, monkeypatch):
    script, llm = drilled
    made, prompts = sample(llm, tmp_path, monkeypatch)
    assert prompts == ["".join(script.parts[:end]) for end in range(1, len(script.parts), 2)]
    assert (made.text, made.finish_reason) == (script.stored, "stop")
    assert "".join(made.tokens) == "".join(script.parts[1::2]) and np.isfinite(made.top_logprobs).all()

    trace = Trace(made)
    assert [step.role for step in trace.steps] == ROLES[script] and trace.answer.value == "391"
    assert [step.section for step in trace.steps][-2:] == ["thinking" if script is CHATML else "tool result", "final"]
    assert "".join(made.tokens[slice(*trace.token_span(trace.answer.start, trace.answer.end))]) == "391"
    assert trace.length == len("".join(made.tokens).removesuffix(script.stop))

    # Reading the stored trace again gives no entropy to the results either.
    bare = pl.DataFrame([{"model_id": llm, "problem": PROBLEM, "text": made.text, "finish_reason": "stop"}])
    read = cot_analyzer.rescore(bare, engine="transformers")["tokens"][0].to_list()
    assert read[-len(made.tokens) :] == list(made.tokens)


def test_an_answer_is_forced_from_before_an_unfinished_call(drilled, tmp_path, monkeypatch):
    script, llm = drilled
    first_turn = len(drilled_llm.tokenizer_for(script).encode(script.parts[1]))
    made, prompts = sample(llm, tmp_path, monkeypatch, cap=first_turn + 3, force_at=[first_turn - 4])
    assert made.finish_reason == "length" and made.n_tokens == first_turn + 3
    assert [forced.position for forced in made.forced_answers] == [first_turn - 4, first_turn + 3]
    in_call, after_result = prompts[-2:]
    if script is HARMONY:
        final = "<|channel|>final<|message|>ANSWER:"
        assert in_call == f"{script.parts[0]}<|channel|>analysis<|message|>Compute it.<|end|><|start|>assistant{final}"
        assert after_result == "".join(script.parts[:3]) + final
    else:
        assert in_call == script.parts[0] + "Compute it.</think>\nANSWER:"
        assert after_result == "".join(script.parts[:3]) + "Goo\n</think>\n\nANSWER:"


def test_a_generation_is_cut_off_at_its_deadline(drilled):
    engine = TransformersEngine(LocalModel.load(drilled[1]), 1)
    late = Request(Prompt().messages(PROBLEM), Sampling(temperature=0), 0, python=True, deadline=0)
    ((_, generation),) = generate_all(engine, [late])
    assert (generation.finish_reason, len(generation.tokens)) == ("length", 1)


def test_smollm3_gets_the_tool_and_the_results_as_its_own_template_renders_them():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    request = Request(Prompt().messages(PROBLEM), Sampling(), 0, python=True)
    first = prompt_ids(tokenizer, request, 4096)
    assert "'name': 'python'" in tokenizer.decode(first)

    turn = Generation("", "stop", prompt_ids=tuple(first), token_ids=tuple(tokenizer.encode("Calls.<|im_end|>")))
    exchange = Exchange(turn, (ToolCall("python", "1"),) * 2, ("391", "392"))
    second = prompt_ids(tokenizer, replace(request, exchanges=(exchange,)), 4096)
    results = "<|im_start|>user\n391<|im_end|>\n<|im_start|>user\n392<|im_end|>\n"
    assert tokenizer.decode(second[len(first) :]) == f"Calls.<|im_end|>\n{results}<|im_start|>assistant\n"


def test_a_template_without_tools_is_refused():
    request = Request(Prompt().messages(PROBLEM), Sampling(), 0, python=True)
    with pytest.raises(UserError, match="offers no tools"):
        prompt_ids(AutoTokenizer.from_pretrained(SMALL_LLM), request, 4096)
