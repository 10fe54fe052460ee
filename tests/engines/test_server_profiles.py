"""What the server of each profile is sent, and what the user is told that it cannot do."""

import json
import math
import threading
from contextlib import closing

import pytest
from scripted_server import completion, listing, refusal, scripted
from small_runs import asked, run

import cot_analyzer
from cot_analyzer import ServerOptions, UserError
from cot_analyzer.engines.base import Request
from cot_analyzer.engines.servers.engine import ServerEngine
from cot_analyzer.engines.servers.profiles import recognise
from cot_analyzer.engines.transcripts import Transcript
from cot_analyzer.recipe import Prompt, Sampling
from cot_analyzer.sampling.loop import generate_all

PICKY = {"sampling": {"temperature": 0.6, "top_k": 20}, "template_kwargs": {"enable_thinking": True}}
ABSENT = object()


def recorded(folder):
    return json.loads((folder / "run.json").read_text())["llms"]["m"][-1]


def vllm(**fields):
    return lambda: listing("vllm", **fields)


@pytest.mark.parametrize(
    ("models", "settings", "sent", "not_applied"),
    [
        (listing("vllm"), {}, {"top_k": 0, "presence_penalty": 0, "frequency_penalty": 0}, None),
        (listing("llamacpp"), {}, {"top_k": 0, "min_p": 0}, None),
        (listing("llamacpp"), PICKY, {"top_k": 20, "min_p": 0}, None),
        (listing("sglang"), {}, {"top_k": -1}, None),
        (listing("library"), {}, {"top_k": ABSENT}, None),
        (listing("library"), PICKY, {"top_k": ABSENT, "temperature": 0.6}, "chat_template_kwargs, top_k"),
        (listing("system"), {}, {"max_tokens": ABSENT, "max_completion_tokens": 512}, None),
        (listing("deepseek"), PICKY, {"max_tokens": 512}, "chat_template_kwargs, top_k"),
        ([{"id": "m"}], {}, {"logprobs": 6, "top_logprobs": ABSENT}, None),
        (listing(), {}, {"top_k": ABSENT, "presence_penalty": ABSENT, "logprobs": True}, None),
    ],
)
def test_a_server_that_is_recognised(tmp_path, notes, models, settings, sent, not_applied):
    with scripted(models=lambda: models) as server:
        run(tmp_path, server, settings=settings)
    (body,) = server.requests
    assert {name: body.get(name, ABSENT) for name in sent} == sent
    assert recorded(tmp_path).get("not_applied") == not_applied
    assert (f"does not take {not_applied}," in notes.text) if not_applied else ("does not take" not in notes.text)


@pytest.mark.parametrize(
    ("address", "name"),
    [("api.openai.com", "OpenAI"), ("api.together.xyz", "Together"), ("box:11434", "Ollama"), ("box:8000", "other")],
)
def test_profiles_by_address(address, name):
    assert recognise(address, []).name == name


def openai_reasoner(body):
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens' is not supported here. Use 'max_completion_tokens'.")
    if "logprobs" in body or "top_logprobs" in body:
        return refusal("You are not allowed to request logprobs from this model", 403)
    for name in ("top_k", "chat_template_kwargs"):
        if name in body:
            return refusal(f"Unknown parameter: '{name}'.")
    return refusal("Unsupported value: 'temperature' does not support 0.6") if "temperature" in body else None


@pytest.mark.parametrize(
    ("refuse", "not_applied"),
    [
        (openai_reasoner, "chat_template_kwargs, logprobs, temperature, top_k"),
        (lambda body: "logprobs" in body and refusal("reasoner does not support the parameter `logprobs`"), "logprobs"),
        (lambda body: body["logprobs"] is True and refusal("logprobs: must be an integer", 422), None),
        (lambda body: body["top_logprobs"] > 5 and refusal("top_logprobs must be at most 5"), None),
    ],
)
def test_a_server_is_learned_from_its_refusals_once(tmp_path, refuse, not_applied):
    settings = PICKY | {"probes": {"samples": 3}}
    with scripted(answer=lambda body: refuse(body) or completion(logprobs="logprobs" in body)) as server:
        assert run(tmp_path, server, settings=settings, options={"concurrency": 1}).height == 3
    assert [bool(refuse(body)) for body in server.requests[-4:]] == [True, False, False, False]
    assert recorded(tmp_path).get("not_applied") == not_applied


def test_a_refusal_that_merely_names_a_setting_teaches_nothing(tmp_path):
    def answer(body):
        return refusal("Unknown word, at temperature 0.6") if asked(body) == "bad" else completion()

    with scripted(answer=answer) as server:
        problems = [{"problem": "bad"}, {"problem": "good"}]
        run(tmp_path, server, settings=PICKY, problems=problems, options={"concurrency": 1})
    assert server.requests[-1]["temperature"] == 0.6 and "not_applied" not in recorded(tmp_path)


def test_an_effort_is_never_dropped(tmp_path):
    with (
        scripted(answer=lambda body: refusal("Unsupported parameter: reasoning_effort")) as server,
        pytest.raises(UserError, match="Unsupported parameter: reasoning_effort"),
    ):
        run(tmp_path, server, reasoning_effort="high")


@pytest.mark.parametrize("top", [[{"7": -0.1, "8": -2.5}], None, {"7": -0.1}])
def test_togethers_logprobs(tmp_path, top):
    logprobs = {"tokens": ["7"], "token_logprobs": [-0.1], "top_logprobs": top}
    with scripted(
        [{"choices": [{"message": {"content": "7"}, "finish_reason": "eos", "logprobs": logprobs}]}]
    ) as server:
        made = run(tmp_path, server).row(0, named=True)
    assert (made["finish_reason"], made["logprobs"]) == ("stop", pytest.approx([-0.1]))
    assert made["top_logprobs"] == ([pytest.approx([-0.1, -2.5])] if isinstance(top, list) else None)


def test_nan_masked_candidates_and_half_a_character(tmp_path):
    candidates = [{"logprob": value} for value in (-0.5, -9999.0, math.nan)]
    content = [{"token": "\ud83d", "logprob": math.nan, "top_logprobs": candidates}]
    content += [{"token": "token_id:9", "bytes": [55], "logprob": -0.5, "top_logprobs": candidates[:1]}]
    with scripted([{"choices": [{"message": {"content": "\ud83d7"}, "logprobs": {"content": content}}]}]) as server:
        made = run(tmp_path, server).select("text", "tokens", "logprobs", "top_logprobs").row(0)
    assert made == ("?7", ["?", "7"], [None, -0.5], [[-0.5], [-0.5]])


def test_logprobs_after_temperature_are_recorded_and_reported(tmp_path, notes):
    with scripted(models=lambda: listing("sglang")) as server:
        run(tmp_path, server, settings=PICKY)
    cot_analyzer.score(tmp_path)
    assert recorded(tmp_path)["logprobs_mode"] == "processed_logprobs"
    assert notes.text.count("The logprobs of m are not raw") == 2


@pytest.mark.parametrize(
    ("trace", "second_turn", "requests"),
    [
        (completion("<think> So 3 and", "length"), None, 1),
        ({"choices": [{"message": {"content": None, "reasoning": "So"}, "finish_reason": "length"}]}, None, 1),
        (completion("So 3 and", "length"), completion("First take the 3 apples, and", "length"), 2),
        (completion("So 3 and", "length"), completion("Tom has 3 apples."), 2),
        (completion("So 3 and", "length"), completion("<think>3 or 4</think> 5"), 2),
    ],
)
def test_an_answer_that_cannot_be_forced_is_missing(tmp_path, notes, trace, second_turn, requests):
    with scripted([trace, second_turn]) as server:
        assert run(tmp_path, server)["forced_answers"].to_list() == [None]
    assert len(server.requests) == requests and "1 answer could not be forced" in notes.text


def with_ids(reply):
    reply["choices"][0]["token_ids"] = [8, 9]
    return reply | {"prompt_token_ids": [1, 2, 3]}


def test_vllm_is_asked_for_the_room_in_its_context_and_continues_by_ids(tmp_path):
    forcing = []
    routes = {
        "/tokenize": lambda body: {"tokens": [5] * (90 if "messages" in body else 2)},
        "/detokenize": lambda body: {"prompt": "assistant\n<think>\n"},
        "/v1/completions": lambda body: forcing.append(body) or {"choices": [{"text": " 7.", "finish_reason": "stop"}]},
    }
    with scripted([with_ids(completion("So 3", "length"))], models=vllm(max_model_len=100), routes=routes) as server:
        made = run(tmp_path, server).row(0, named=True)
    assert server.requests[0]["max_tokens"] == 10 and forcing[0]["prompt"] == [1, 2, 3, 8, 9, 5, 5]
    assert made["starts_in_thinking"] and made["forced_answers"][0]["answer"] == "7"


def test_vllm_behind_a_gateway_that_hides_its_own_routes(tmp_path, notes):
    routes = dict.fromkeys(("/tokenize", "/detokenize"), lambda body: 404)
    trace = with_ids(completion("<think> 3", "length"))
    with scripted([trace], models=vllm(max_model_len=400), routes=routes) as server:
        assert run(tmp_path, server)["forced_answers"].to_list() == [None]
    assert 200 < server.requests[0]["max_tokens"] < 400 and "could not be forced" in notes.text


def test_vllm_behind_a_gateway_that_hides_completions(tmp_path, notes):
    routes = {"/tokenize": lambda body: {"tokens": [5]}, "/detokenize": lambda body: {"prompt": ""}}
    routes["/v1/completions"] = lambda body: 404
    with scripted([with_ids(completion("So 3", "length"))], models=vllm(), routes=routes) as server:
        assert run(tmp_path, server)["forced_answers"].to_list() == [None]
    assert "it has no /completions" in notes.text


def test_half_a_character_in_a_tool_call(tmp_path):
    with scripted([{"choices": [{"message": {"tool_calls": [{"function": "\ud83d"}]}}]}]) as server:
        assert run(tmp_path, server)["text"][0] == '\n<tool_call>"?"</tool_call>'


def test_rescoring_gpt_oss_gives_the_effort_and_its_own_stop_token():
    encoded = []
    routes = {
        "/tokenize": lambda body: encoded.append(body) or {"tokens": [1]},
        "/detokenize": lambda body: {"prompt": "<|start|>assistant<|message|>MARK7<|end|><|start|>assistant"},
        "/v1/completions": lambda body: refusal("enough"),
    }
    transcript = Transcript("7", stopped=True)
    request = Request(Prompt().messages("q"), Sampling(), 0, {"reasoning_effort": "low"}, transcript=transcript)
    with (
        scripted(models=vllm(), routes=routes) as server,
        closing(ServerEngine("m", ServerOptions((server.url,)))) as engine,
    ):
        list(generate_all(engine, [request]))
    assert (encoded[0]["reasoning_effort"], encoded[-1]["prompt"]) == ("low", "<|return|>")


def test_tokens_of_open_requests_come_from_vllms_metrics(monkeypatch):
    monkeypatch.setattr("cot_analyzer.engines.servers.metrics.POLL_SECONDS", 0.01)
    counts, read = [1000, 1040, 1e3 + 70], threading.Event()

    def metrics():
        if not counts:
            read.set()
        return f'# HELP x\nvllm:generation_tokens_total{{engine="0"}} {counts.pop(0) if counts else 1070}\n'.encode()

    with (
        scripted(["hang"], models=vllm()) as server,
        closing(ServerEngine("m", ServerOptions((server.url,)))) as engine,
    ):
        server.metrics = metrics
        engine.submit(0, Request(Prompt().messages("q"), Sampling(), 0))
        assert read.wait(60) and engine.tokens == 70
