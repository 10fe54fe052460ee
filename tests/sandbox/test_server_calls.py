"""Rollouts with Python against a scripted server, with real kernels."""

import json

import pytest
from scripted_server import completion, refusal, scripted
from small_runs import PROBLEM, numbered, run
from support import cli_process, needs_sandbox

import cot_analyzer
from cot_analyzer import UserError
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.recipe import Recipe, load_recipe
from cot_analyzer.traces.trace import Trace

pytestmark = [pytest.mark.slow, needs_sandbox]


def tools(**limits):
    return {"tools": {"python": True, "kernels": 1} | limits}


def calling(*codes, tokens=10, **message):
    calls = [
        {"id": f"id{n}", "type": "function", "function": {"name": "python", "arguments": json.dumps({"code": code})}}
        for n, code in enumerate(codes)
    ]
    choice = {"message": {"content": None, "tool_calls": calls} | message, "finish_reason": "tool_calls"}
    return {"choices": [choice], "usage": {"completion_tokens": tokens}}


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def solving(body):
    """Computes 3 + 4 if it may, and then answers what Python gave."""
    if "tools" in body and not results(body):
        return calling("3 + 4")
    return completion(f"ANSWER: {results(body)[-1].strip() if results(body) else 7}")


def test_calls_results_and_reasoning_go_back_and_forth(tmp_path):
    broken = calling("")
    broken["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"code": "unclosed'
    script = [
        calling("x = 3", "x + 4", reasoning_content="Add them."),
        calling("1 / 0", "while True: pass", "import os; os._exit(1)"),
        broken,
        completion("So it is \\boxed{7}."),
    ]
    with scripted(script) as server:
        run(tmp_path, server, settings=tools(call_seconds=1), reasoning_effort="high")
    first, second, _, last = server.requests
    (offered,) = first["tools"]
    assert offered["function"]["parameters"]["properties"].keys() == {"code"} and first["reasoning_effort"] == "high"
    assert second["messages"][1] == script[0]["choices"][0]["message"] | {"role": "assistant"}
    assert second["messages"][3] == {"role": "tool", "tool_call_id": "id1", "content": "7\n"}
    words = ["No output", "7", "ZeroDivisionError", "[TIMEOUT]", "kernel died", "must be JSON"]
    assert all(word in result for word, result in zip(words, results(last), strict=True))
    assert [body["max_tokens"] for body in server.requests] == [512, 502, 492, 482]
    assert len({body["seed"] for body in server.requests}) == 4

    (made,) = read_rollouts(tmp_path)
    trace = Trace(made)
    assert made.key.reasoning_effort == "high+python" and made.finish_reason == "stop" and trace.answer.value == "7"
    assert [step.role for step in trace.steps[:5]] == ["setup", "tool call", "tool call", "tool result", "tool result"]
    assert trace.steps[0].section == "thinking" and trace.steps[4].values == ("7",)
    assert made.tokens[trace.token_span(trace.answer.start, trace.answer.end)[0]] == " \\boxed{7}."
    attempt = cot_analyzer.attempts(tmp_path).row(0, named=True)
    assert [attempt[name] for name in ("tokens", "tool_calls", "tool_errors", "tool_timeouts")] == [4, 6, 3, 1]


@pytest.mark.parametrize(
    ("settings", "then", "calls", "warning"),
    [
        (tools(max_calls=2), calling("1"), 4, "after 2 calls"),
        (tools() | {"sampling": {"max_tokens": 25}}, calling("1"), 3, "cut off by the token cap"),
        (tools(rollout_seconds=2), calling("while True: pass"), 2, "ran for 2 seconds"),
        (tools(), refusal("the prompt is too long"), 1, "the prompt is too long"),
    ],
    ids=["calls", "tokens", "time", "context"],
)
def test_a_limit_keeps_the_rollout_and_forces_its_answer(tmp_path, notes, settings, then, calls, warning):
    def answer(body):
        return then if results(body) and "tool_choice" not in body else completion("ANSWER: 7")

    with scripted([calling("6")], answer) as server:
        run(tmp_path, server, settings=settings)
    attempt = cot_analyzer.attempts(tmp_path).row(0, named=True)
    assert [attempt[name] for name in ("finish", "tool_calls", "answer", "forced")] == ["length", calls, "7", True]
    assert warning in notes.text


def test_a_marker_in_a_calls_code_is_code(tmp_path):
    markers = ["</think>", "</tool_call>", "<|message|>", "<think>"]
    with scripted([calling(*(f"len('{marker}')" for marker in markers)), completion("ANSWER: 7")]) as server:
        run(tmp_path, server, settings=tools())
    assert results(server.requests[1]) == [f"{len(marker)}\n" for marker in markers]
    assert cot_analyzer.attempts(tmp_path).select("tool_calls", "answer").row(0) == (4, "7")


def test_the_engine_goes_on_while_a_kernel_runs(tmp_path):
    """With one request at a time, the second problem is answered while the first one's code still runs."""

    def answer(body):
        is_slow = body["messages"][0]["content"] == "q0" and not results(body)
        return calling("import time; time.sleep(2)") if is_slow else completion()

    with scripted(answer=answer) as server:
        run(tmp_path, server, problems=numbered(2), settings=tools(kernels=2), options={"concurrency": 1})
    assert [body["messages"][0]["content"] for body in server.requests] == ["q0", "q1", "q0"]


def test_runs_with_and_without_python_stand_side_by_side_and_resume(tmp_path):
    probes = {"probes": {"families": ["typos"]}}
    with scripted(answer=solving) as server:
        run(tmp_path / "with", server, settings=probes | tools())
        run(tmp_path / "without", server, settings=probes)
        asked = len(server.requests)
        run(tmp_path / "with", server, settings=probes | tools(kernels=2))
        assert len(server.requests) == asked == 6
        with pytest.raises(UserError, match=r"tools\.python was False, and is now True"):
            run(tmp_path / "without", server, settings=probes | tools())
    table = cot_analyzer.compare([tmp_path / "with", tmp_path / "without"])
    assert sorted(table.select("model_id", "reasoning_effort").rows()) == [("m", "default"), ("m", "default+python")]
    assert table.pairs.height == 1 and "m (python)" in table.markdown()


def test_without_bubblewrap_only_the_users_flag_runs_code(tmp_path):
    (tmp_path / "recipe.toml").write_text("[probes]\nsamples = 1\nfamilies = []\n[tools]\npython = true\nkernels = 1")
    with scripted(answer=solving) as server:
        command = ["check", PROBLEM, "--llm", "m", "--url", server.url, "--recipe", tmp_path / "recipe.toml"]
        refused = cli_process(*command, env={"PATH": str(tmp_path)})
        assert refused.returncode == 2 and "apt install bubblewrap" in refused.stderr and not server.requests
        done = cli_process(*command, "--no-sandbox", env={"PATH": str(tmp_path)})
    assert "without a sandbox" in done.stderr and "Answer: 7" in done.stdout and "tool_calls" in done.stdout
    for name in ("sandbox", "no_sandbox"):
        with pytest.raises(UserError, match="is not a setting"):
            Recipe().override({"tools": {name: False}}, "a stranger's recipe")


def test_the_preset_adds_python_to_its_sibling():
    preset = load_recipe("gpt-oss-h100-tools")
    assert (preset.probes.samples, preset.probes.stop_after_agreement, preset.tools.rollout_seconds) == (8, 4, 900)
    assert preset.tools.python and preset.vllm == load_recipe("gpt-oss-h100").vllm
