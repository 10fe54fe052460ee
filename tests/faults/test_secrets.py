"""No key reaches a stored file, a log or an error, wherever it was given and whoever repeats it."""

import json
import logging
import sys
import traceback
import zipfile
from base64 import b64encode
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import quote

import polars as pl
import pytest
from scripted_server import Handler, completion, scripted
from support import SMALL_LLM, cli_process, write_jsonl

import cot_analyzer
from cot_analyzer import ServerOptions, UserError
from cot_analyzer.engines.vllm.engine import VllmEngine
from cot_analyzer.io.classifiers import load_classifier, save_classifier
from cot_analyzer.recipe import Recipe, load_recipe
from cot_analyzer.verdict.classifier import SHIPPED_FOR_BUNDLE

# CORE survives any escaping of the key, which has characters that URLs, JSON and Python each spell their own way.
CORE = "Zq8xV3nT7k"
KEY = f"sk-{CORE}/a+b\"c'd"
BASIC = b64encode(f"ann:{KEY}".encode()).decode()
ONE_SAMPLE = {"probes": {"samples": 1, "families": []}}
PROBLEMS = pl.DataFrame({"problem": ["good", "bad"]})
IN_RECIPE = {"vllm": {"hf_token": KEY, "model_loader_extra_config": {"s3_secret_access_key": KEY}}}
EVERYWHERE = IN_RECIPE | {"llm": {"m": IN_RECIPE | {"llm": {"m": IN_RECIPE}}}}


def assert_clean(*texts, folder=None):
    for path in folder.rglob("*") if folder else ():
        if path.suffix == ".parquet":
            texts += (pl.read_parquet(path).write_ndjson(), pl.read_parquet(path)["tokens"].list.join("").str.join()[0])
        elif path.suffix == ".zip":
            texts += tuple(str(zipfile.ZipFile(path).read(name)) for name in zipfile.ZipFile(path).namelist())
        elif path.is_file():
            texts += (path.read_text(),)
    assert [text for text in texts if CORE in text or BASIC in text] == []


def told(caught):
    return "".join(traceback.format_exception(caught.value))


def run(folder, url, settings=None):
    recipe = Recipe().override(ONE_SAMPLE | (settings or {}), "test")
    return cot_analyzer.rollout(PROBLEMS, folder, llm="m", servers=ServerOptions((url,), retries=1), recipe=recipe)


@pytest.fixture
def logs(caplog):
    """Of every library, at every level."""
    caplog.set_level(logging.DEBUG)
    return caplog


@pytest.fixture(params=["environment", "password", "query"])
def keyed(request, monkeypatch):
    """Gives an address its key. The server then sees it, and repeats it in every error and in a header."""
    seen, reply, end_headers = [], Handler.reply, Handler.end_headers

    def echo(self, status, content):
        seen.append(f"{self.headers['Authorization']} {self.path}")
        reply(self, status, {"error": {"message": f"{KEY} {seen[-1]}"}} if status != 200 else content)

    monkeypatch.setattr(Handler, "reply", echo)
    monkeypatch.setattr(Handler, "end_headers", lambda self: (self.send_header("X-Seen", seen[-1]), end_headers(self)))
    if request.param == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
        yield lambda url: url
    elif request.param == "password":
        yield lambda url: url.replace("//", f"//ann:{quote(KEY, safe='')}@")
    else:
        yield lambda url: f"{url}?code={quote(KEY, safe='')}"
    assert seen and all(CORE in line or BASIC in line for line in seen), "the server must get the key"


@pytest.mark.parametrize("fault", [401, 500, "drop", completion(f"Bad key {KEY}"), {"choices": [{"text": {KEY: 1}}]}])
def test_a_server_that_repeats_the_key(tmp_path, logs, keyed, fault):
    fine = completion() | {"system_fingerprint": f"for {KEY}"}
    with scripted(answer=lambda body: fault if body["messages"][-1]["content"] == "bad" else fine) as server:
        assert run(tmp_path, keyed(server.url))["problem"].to_list() == ["good"]
    assert "1 rollout failed" in logs.text and "HTTP Request" in logs.text
    assert_clean(logs.text, folder=tmp_path)


@pytest.mark.parametrize("listing", [(401, {}), (200, {"data": [{"id": KEY, "owned_by": "vllm"}]})])
def test_a_server_that_refuses_at_the_start(tmp_path, logs, keyed, monkeypatch, listing):
    monkeypatch.setattr(Handler, "do_GET", lambda self: self.reply(*listing))
    with scripted() as server, pytest.raises(UserError, match=r"refuses the API key|serves \*\*\*") as caught:
        run(tmp_path, keyed(server.url))
    assert_clean(told(caught), logs.text, folder=tmp_path)


@pytest.mark.parametrize("keyed", ["password"], indirect=True)
def test_the_command_prints_no_key(tmp_path, keyed):
    problems = write_jsonl(tmp_path / "problems.jsonl", [{"problem": "bad"}])
    with scripted(answer=lambda body: 400) as server:
        done = cli_process("rollout", problems, "--llm", "m", "--url", keyed(server.url), "--out", tmp_path / "run")
    assert done.returncode == 2 and "***" in done.stderr
    assert_clean(done.stdout, done.stderr, folder=tmp_path)


@pytest.mark.parametrize("url", ["ann:{}@127.0.0.1", "http://ann:{}/x@127.0.0.1/v1", "http://ann:{}@[::1/v1"])
def test_a_bad_address_is_not_quoted(tmp_path, url):
    with pytest.raises(UserError, match="--url") as caught:
        run(tmp_path, url.format(CORE))
    assert_clean(told(caught), folder=tmp_path)


def test_a_key_that_cannot_be_sent_is_not_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{CORE}\né")
    with scripted() as server, pytest.raises(UserError, match="OPENAI_API_KEY") as caught:
        run(tmp_path, server.url)
    assert_clean(told(caught), folder=tmp_path)


def test_a_run_stores_no_token_and_resumes_without_it(tmp_path, logs):
    with scripted() as server:
        run(tmp_path, server.url, EVERYWHERE)
        assert_clean(logs.text, folder=tmp_path)
        assert run(tmp_path, server.url).height == len(server.requests) == 2


def test_a_token_that_an_earlier_release_stored_is_removed(tmp_path, logs):
    settings = {"llm": {"m": {"batch_size": 4, "vllm": {"hf_token": KEY}}}}
    with scripted() as server:
        run(tmp_path, server.url, settings)
        record = json.loads((tmp_path / "run.json").read_text())
        record["settings"]["recipe"] |= settings
        (tmp_path / "run.json").write_text(json.dumps(record))
        assert run(tmp_path, server.url, settings).height == len(server.requests) == 2
    assert_clean(logs.text, folder=tmp_path)


def test_a_classifier_and_its_bundle_hold_no_token(tmp_path):
    model = load_classifier(SHIPPED_FOR_BUNDLE)
    save_classifier(replace(model, recipe=model.recipe.override(EVERYWHERE, "test")), tmp_path / "out")
    content = json.loads(model.to_json())
    content["recipe"] |= EVERYWHERE
    (tmp_path / "model.json").write_text(json.dumps(content))
    cot_analyzer.bundle(tmp_path / "out" / "b.zip", model=tmp_path)
    assert_clean(folder=tmp_path / "out")


@pytest.mark.parametrize(
    "toml", ["[[vllm]]\nhf_token = '{}'", "vllm = '{}'", "[vllm]\nhf_token = {}", "hf_token = '{}'"]
)
def test_a_faulty_recipe_is_not_quoted(tmp_path, toml):
    (tmp_path / "recipe.toml").write_text(toml.format(CORE))
    with pytest.raises(UserError) as caught:
        load_recipe(tmp_path / "recipe.toml")
    assert_clean(told(caught))


def test_vllm_failing_to_start_repeats_no_token(monkeypatch):
    def start(name, **options):
        raise ValueError(f"invalid arguments: {options}")

    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=start))
    monkeypatch.setitem(sys.modules, "vllm.platforms", SimpleNamespace(current_platform=SimpleNamespace(is_cpu=bool)))
    monkeypatch.setattr("cot_analyzer.engines.vllm.engine.load_tokenizer", lambda *_, **__: None)
    with pytest.raises(UserError, match="invalid arguments") as caught:
        VllmEngine(SMALL_LLM, IN_RECIPE["vllm"])
    assert_clean(told(caught))
