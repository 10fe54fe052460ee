"""Servers that fail: the run waits, fails over, or stops with an error. It never ends as if all were well."""

import json
import threading
import time
from email.utils import formatdate

import polars as pl
import pytest
from scripted_server import completion, listing, refusal, scripted
from small_runs import PROBLEM, asked, numbered, run
from support import cli, write_jsonl

import cot_analyzer
from cot_analyzer import ServerOptions, UserError

HASTY = {"retries": 1, "patience": 0.3, "concurrency": 2}
ERROR_BODY = {"error": {"code": 502, "message": "upstream is down"}}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("cot_analyzer.engines.servers.health.FIRST_WAIT_SECONDS", 0.001)


def changed(**choice):
    return {"choices": [completion()["choices"][0] | choice]}


def with_logprob(value):
    candidates = [{"logprob": value}, {"logprob": -1}]
    return changed(logprobs={"content": [{"token": "7", "logprob": -1, "top_logprobs": candidates}]})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (401, "refuses the API key"),
        (404, "status 404"),
        (429, "status 429"),
        (500, "status 500"),
        ((502, b"<html>Bad Gateway</html>"), "Bad Gateway"),
        ((429, {}, {"Retry-After": "86400"}), "asks for a pause of 86,"),
        ((429, {}, {"Retry-After": formatdate(time.time() + 10**6, usegmt=True)}), "asks for a pause"),
        ((429, {}, {"Retry-After": "soon"}), "status 429"),
        (ERROR_BODY, "upstream is down"),
        (changed(error={"message": "provider failed"}), "provider failed"),
        (changed(finish_reason="insufficient_system_resource"), "insufficient_system_resource"),
        (b"<html>Sign in</html>", "unreadable reply"),
        (refusal("no credit left"), "refuses every request"),
    ],
)
def test_a_server_that_fails_for_good_stops_the_run_and_keeps_the_work(tmp_path, fault, message):
    with scripted([completion()] * 5, answer=lambda body: fault) as server, pytest.raises(UserError) as caught:
        run(tmp_path, server, problems=numbered(200), options=HASTY)
    assert message in str(caught.value) and "same command to resume" in str(caught.value)
    assert len({asked(body) for body in server.requests}) < 20, "the plan must not be run through"
    assert cot_analyzer.parse(tmp_path).height == 5
    with scripted() as server:
        assert run(tmp_path, server, problems=numbered(8)).height == 8


def test_the_command_then_exits_with_2(tmp_path):
    problems = write_jsonl(tmp_path / "p.jsonl", numbered(30))
    with scripted([completion()] * 9, answer=lambda body: 401) as server:
        done = cli("rollout", problems, "--llm", "m\x1b[2J", "--url", server.url, "--out", tmp_path / "run")
    assert done.returncode == 2 and "Set OPENAI_API_KEY" in done.stderr and "8 new rollouts" in done.stderr
    assert "Traceback" not in done.stderr and "\x1b" not in done.stderr


@pytest.mark.parametrize("fault", [404, 429, 500, 502, 503, "drop", ERROR_BODY])
def test_an_outage_longer_than_the_retries_is_waited_out(tmp_path, fault):
    with scripted([completion()] * 3 + [fault] * 12) as server:
        assert run(tmp_path, server, problems=numbered(9), options=HASTY | {"patience": 60}).height == 9
    assert not (tmp_path / "failures.json").exists()


def test_a_restart_is_waited_out(tmp_path, notes):
    def restart():
        with scripted(answer=lambda body: "hang" if first.requests[3:] else completion()) as first:
            ports.append(first)
            while not first.requests[3:]:
                time.sleep(0.01)
        first.server_close()
        while "does not work" not in notes.text and not ended.is_set():
            time.sleep(0.01)
        with scripted(port=first.server_port):
            ended.wait()

    ports, ended = [], threading.Event()
    threading.Thread(target=restart, daemon=True).start()
    while not ports:
        time.sleep(0.01)
    try:
        assert run(tmp_path, ports[0], problems=numbered(9), options={"concurrency": 1}).height == 9
    finally:
        ended.set()
    assert "works again" in notes.text


def test_a_server_that_returns_is_used_again(tmp_path):
    def steady(_):
        """Holds the last requests back until the other server has had one."""
        if len(alive.requests) > 5:
            flaky.answer = returned
            used.wait(60)
        return completion()

    def returned(body):
        if body["max_tokens"] > 16:
            used.set()
        return completion("ANSWER: 8")

    used = threading.Event()
    with scripted(answer=lambda body: 502) as flaky, scripted(answer=steady) as alive:
        made = run(tmp_path, flaky, alive, problems=numbered(40), options=HASTY)
    assert made.height == 40 and set(made["text"]) == {"ANSWER: 7", "ANSWER: 8"}


def test_a_server_with_a_bad_key_or_no_process_is_passed_over(tmp_path, notes):
    with scripted() as gone:
        pass
    with scripted(answer=lambda body: 401) as expired, scripted() as alive:
        assert run(tmp_path, gone, expired, alive, problems=numbered(20), options=HASTY).height == 20
    assert notes.text.count("does not work") == 2


def test_retry_after_holds_back_every_request(tmp_path):
    arrivals = []

    def answer(_):
        arrivals.append(time.monotonic())
        return (429, {}, {"Retry-After": "0.4"}) if len(arrivals) == 1 else completion()

    with scripted(answer=answer) as server:
        assert run(tmp_path, server, problems=numbered(3), options={"concurrency": 1}).height == 3
    assert min(arrivals[1:]) >= arrivals[0] + 0.4


@pytest.mark.parametrize(
    "reply",
    [
        changed(finish_reason={"type": "stop"}),
        changed(finish_reason=3),
        changed(message={"content": 7}),
        changed(message=None),
        changed(token_ids=["a"]),
        with_logprob(0.5),
        with_logprob(float("inf")),
        with_logprob("low"),
        completion() | {"usage": {"completion_tokens": 10**400}},
        b"null",
        b"[" * 100_000,
    ],
    ids=range(11),
)
def test_a_bad_reply_is_never_saved_and_costs_no_other(tmp_path, reply):
    with scripted(answer=lambda body: reply if asked(body) == "q2" else completion()) as server:
        run(tmp_path, server, problems=numbered(5), options=HASTY)
    (failure,) = json.loads((tmp_path / "failures.json").read_text())["failures"]
    assert "unreadable reply" in failure["reason"] and cot_analyzer.score(tmp_path).height == 4


@pytest.mark.parametrize("count", [6, 500])
def test_a_server_that_fails_many_prompts_but_not_the_trial(tmp_path, count):
    def answer(body):
        return 504 if body["max_tokens"] > 16 else completion()

    with scripted([completion()] * 4, answer=answer) as server, pytest.raises(UserError, match="The run is incomplete"):
        run(tmp_path, server, problems=numbered(count), options=HASTY)
    assert pl.read_parquet(tmp_path / "*.parquet").height == 4
    assert len(json.loads((tmp_path / "failures.json").read_text())["failures"]) < 60


def test_a_server_that_refuses_everything_is_passed_over(tmp_path):
    with scripted(answer=lambda body: refusal("no credit left")) as broke, scripted() as alive:
        assert run(tmp_path, broke, alive, problems=numbered(60)).height == 60


def test_refusals_of_the_last_few_requests_are_the_servers_too(tmp_path):
    """Here they hit a forced answer, which must not be saved as missing."""
    script, settings = [completion(), completion("So", "length")], {"probes": {"samples": 2}}
    with scripted(script, answer=lambda body: refusal("no credit left")) as server:
        with pytest.raises(UserError, match="refuses every request"):
            run(tmp_path, server, settings=settings)
        assert pl.read_parquet(tmp_path / "*.parquet")["finish_reason"].to_list() == ["stop"]


def test_check_gives_no_verdict_on_what_a_failing_server_left():
    def answer(body):
        return 502 if body["max_tokens"] > 16 else completion()

    with scripted([completion()] * 6, answer=answer) as server, pytest.raises(UserError, match="incomplete") as caught:
        cot_analyzer.check(PROBLEM, llm="m", servers=ServerOptions((server.url,), retries=1))
    assert "failures.json" not in str(caught.value)


def test_many_refused_prompts_remain_a_warning(tmp_path, notes):
    with scripted(answer=lambda body: refusal("too long") if asked(body).startswith("q") else completion()) as server:
        assert run(tmp_path, server, problems=[*numbered(20), {"problem": "fine"}]).height == 1
    assert "20 rollouts failed" in notes.text


@pytest.mark.parametrize("models", [{"data": None}, {"data": [None, 3, {"id": []}]}, b"null", b"<html>", 404, 400])
def test_a_listing_that_says_nothing(tmp_path, models):
    with scripted(models=lambda: models) as server:
        assert run(tmp_path, server).height == 1


def test_a_listing_that_is_not_ready_is_waited_for(tmp_path):
    listings = [503, 503, 503, listing("vllm")]
    with scripted(models=lambda: listings.pop(0)) as server:
        run(tmp_path, server)
    assert server.requests[0]["return_token_ids"] is True


def test_a_listing_that_never_is(tmp_path):
    with scripted(models=lambda: 503) as server, pytest.raises(UserError, match="status 503"):
        run(tmp_path, server, options=HASTY)
    assert server.requests == []
