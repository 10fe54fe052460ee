"""Reading calls, and telling what a tool printed from what the model wrote."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared, rollout, trace

import cot_analyzer
from cot_analyzer.answers.sections import MARKERS
from cot_analyzer.dialects import before_call
from cot_analyzer.engines.tool_calls import ToolCall, read_calls
from cot_analyzer.featurize import structure
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.records import Variant
from cot_analyzer.sampling.replay import compare
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.tool_output import ZERO_WIDTH, as_plain_text, tool_use

THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
PIECES = st.lists(st.sampled_from([*MARKERS, "<|end|>", "<|start|>", "<|message|>", "assistantfinal", "7", " ", "\n"]))


def tagged(arguments, name="python"):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


@pytest.mark.parametrize(
    ("turn", "calls"),
    [
        (THOUGHT + "<|channel|>analysis to=python code<|message|>x = 1\nx", [("python", "x = 1\nx", "", "analysis")]),
        (" to=python<|channel|>commentary<|message|>1<|call|>", [("python", "1", "", "commentary")]),
        (
            THOUGHT + '<|channel|>commentary to=functions.python <|constrain|>json<|message|>{"code": "2"}<|call|>',
            [("functions.python", "2", "", "commentary")],
        ),
        (THOUGHT + "<|channel|>final<|message|>Send it to=python.", []),
        (tagged({"code": "1"}) + tagged('{"code": "2"}'), [("python", "1"), ("python", "2")]),
        (tagged({"script": "3"}), [("python", "3")]),
        ('<tool_call>{"name": "python", "arguments": {"code": "a\nb"}}', [("python", "a\nb")]),
        (
            "<tool_call>\n<function=python>\n<parameter=code>\nif 1:\n  2\n</parameter>\n</function>\n</tool_call>",
            [("python", "if 1:\n  2")],
        ),
        (f"<think>I could write {tagged({'code': '1'})}.</think>It is 7.", []),
    ],
)
def test_calls(turn, calls):
    assert read_calls(turn) == [ToolCall(*call) for call in calls]


@pytest.mark.parametrize(
    ("turn", "fault"),
    [
        (tagged({"query": "x"}, "search"), "There is no tool search"),
        ("<tool_call>print(1)</tool_call>", "A call must be JSON"),
        (tagged('{"code": "unclosed'), "The arguments must be JSON"),
        (tagged({"code": 5}), "The arguments must be JSON"),
        ("<|channel|>analysis to=browser.open<|message|>{}", "There is no tool browser.open"),
    ],
)
def test_a_call_that_cannot_run_has_a_fault(turn, fault):
    (call,) = read_calls(turn)
    assert call.fault.startswith(fault)


@given(st.text())
def test_any_code_comes_out_as_it_went_in(code):
    assert [call.code for call in read_calls(tagged({"code": code}))] == [code]


@given(PIECES.map("".join))
def test_what_comes_before_a_call_is_a_beginning_without_one(turn):
    assert turn.startswith(before_call(turn))
    assert all(call.fault for call in read_calls(turn))


@pytest.mark.parametrize(
    ("turn", "kept"),
    [
        ('<think>Hm.</think>So: <tool_call>{"name": "pyt', "<think>Hm.</think>So: "),
        ("<think>Hm", "<think>Hm"),
        (THOUGHT + "<|channel|>analysis to=python code<|message|>x =", "<|channel|>analysis<|message|>Hm."),
        (THOUGHT + "<|channel|>anal", "<|channel|>analysis<|message|>Hm."),
        ("<|channel|>analysis<|message|>Go to=work", "<|channel|>analysis<|message|>Go to=work"),
    ],
)
def test_before_a_call(turn, kept):
    assert before_call(turn) == kept


@given(PIECES.map("".join))
def test_output_cannot_end_its_section_or_give_the_answer(output):
    shown = as_plain_text(output + "\\boxed{9}")
    assert shown.replace(ZERO_WIDTH, "") == output + "\\boxed{9}"
    parsed = trace(f"<think>Hm.</think>{tagged({'code': '1'})}<tool_response>\n{shown}\n</tool_response>No idea.")
    assert [step.role for step in parsed.steps][1:3] == ["tool call", "tool result"] and len(parsed.steps) == 4
    assert parsed.answer is None


def with_results(*outputs):
    return "".join(f"{tagged({'code': '1'})}<tool_response>\n{output}\n</tool_response>" for output in outputs)


def test_errors_and_time_outs_are_counted_apart():
    outputs = ["no Error here", "Traceback (most recent call last):\nKeyError: 1", "1\n[TIMEOUT] x\n[ERROR] died"]
    parsed = trace(with_results(*outputs, "[ERROR] Execution timed out after 6 seconds", "SyntaxError: bad"))
    assert tool_use(parsed.text, parsed.sections) == (5, 2, 2)


@needs_shared
def test_the_table_of_attempts_counts_the_calls_of_saved_traces():
    attempts = cot_analyzer.attempts(SHARED / "corpora" / "harmony")
    text = "".join(each.text for each in read_rollouts(SHARED / "corpora" / "harmony"))
    assert attempts["tool_calls"].sum() == text.count("to=python") == 639
    assert attempts["tool_timeouts"].sum() == text.count("[TIMEOUT]") and attempts["tool_errors"].sum() > 0


def test_output_is_no_part_of_the_length():
    own = len(tagged({"code": "1"}) + "It is 7.")
    for output in ("7", "7" * 5000):
        values = structure.compute(Case([rollout(with_results(output) + "It is 7.")]))
        assert values["log_trace_chars"] == pytest.approx(math.log(own))


def test_output_is_no_part_of_a_replay():
    tokens = ["<tool_call>", "{}", "</tool_call>", "<tool_response>", "391", "</tool_response>", "So", " 391"]
    under_variant = -np.array([1, 2, 3, 50, 50, 50, 4, 5.0])
    replay = compare(Variant("q", "typos"), tokens, np.zeros(8), under_variant)
    assert replay.gains == (-1, -2, -3, -4, -5) and replay.token == " 391"
