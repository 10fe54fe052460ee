"""Both vLLM engines, against a real vLLM.

VLLM_ENV names a virtual environment that has one; its `env.sh`, if any, is sourced. Without that variable,
a vLLM installed beside the tests is used.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

import drilled_llm
import numpy as np
import polars as pl
import pytest
import torch
from pytest import approx
from support import ROOT, SMALL_LLM, needs_sandbox, write_jsonl
from transformers import AutoModelForCausalLM, AutoTokenizer

import cot_analyzer
from cot_analyzer import ServerOptions, UserError
from cot_analyzer.engines.base import Request
from cot_analyzer.engines.servers.engine import ServerEngine
from cot_analyzer.featurize.uncertainty import token_entropy
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.recipe import Prompt, Sampling
from cot_analyzer.sampling.loop import generate_all

ENV = os.environ.get("VLLM_ENV") or (sys.prefix if find_spec("vllm") else None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ENV, reason="needs vLLM: install it, or set VLLM_ENV")]

PROBLEM = "Tom has 3 apples and buys 5 more. How many apples does he have?"
RECIPE = """
[prompt]
system = ""
examples = []
[sampling]
temperature = 1.3
max_tokens = 10
[probes]
samples = 4
families = []
force_at = [4]
[vllm]
max_model_len = 256
dtype = "float32"
"""
TRACES = [
    {"text": "He has 3 + 5 = 8 apples.", "finish_reason": "stop"},
    {"text": "apple " * 400},
    {"reasoning": "Add them: ∑ is 8 🙂.", "text": "So zebra 8.", "finish_reason": "length"},
]
START_SECONDS = 600
# On several threads, MKL's first call of a function can take a coarse kernel (pytorch/pytorch#188792).
ONE_THREAD = "OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 VLLM_CPU_OMP_THREADS_BIND=nobind"


def in_vllm_env(*words):
    setup = Path(ENV).resolve() / "env.sh"
    source = f". {shlex.quote(str(setup))}; " if setup.exists() else ""
    command = shlex.join([str(Path(ENV).resolve() / "bin" / words[0]), *map(str, words[1:])])
    return ["bash", "-c", f"{source}{ONE_THREAD} exec {command}"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    (folder / "recipe.toml").write_text(RECIPE)
    write_jsonl(folder / "traces.jsonl", [{"model_id": SMALL_LLM, "problem": PROBLEM} | row for row in TRACES])
    write_jsonl(
        folder / "problems.jsonl",
        [
            {"id": "long", "problem": "apple " * 400},
            {"id": "ok", "problem": PROBLEM},
            {"id": "ok", "problem": f"Tom is 9. {PROBLEM}", "perturbation": "mine"},
        ],
    )
    return folder


def run_in_vllm_env(script, folder, *arguments):
    """vLLM's environment comes first on the path, and ours supplies what it lacks."""
    ours = sysconfig.get_path("purelib")
    launcher = f"import site; site.addsitedir({ours!r}); site.PREFIXES.append({sys.prefix!r})\n"
    launcher += f"import runpy; runpy.run_path({str(Path(__file__).with_name(script))!r})"
    subprocess.run(in_vllm_env("python", "-c", launcher, *arguments), cwd=folder, check=True, timeout=START_SECONDS)


@pytest.fixture(scope="module")
def in_process(inputs):
    run_in_vllm_env("vllm_session.py", inputs, SMALL_LLM, PROBLEM)
    return inputs / "in-process"


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--host 127.0.0.1 --dtype float32 --enforce-eager --no-enable-chunked-prefill --max-model-len 256"
    command = in_vllm_env("vllm", "serve", SMALL_LLM, "--port", port, *options.split())
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not answers(port):
                assert process.poll() is None and time.monotonic() < deadline, "vLLM did not start"
                time.sleep(1)
            yield ServerOptions((f"http://127.0.0.1:{port}",))
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def answers(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture(scope="module")
def served(inputs, server):
    arguments = {"llm": SMALL_LLM, "servers": server, "recipe": inputs / "recipe.toml"}
    cot_analyzer.rollout(inputs / "problems.jsonl", inputs / "served", **arguments)
    return inputs / "served"


@pytest.fixture(params=["in_process", "served"])
def run(request):
    return request.getfixturevalue(request.param)


def test_the_long_prompt_fails_alone(run):
    assert [rollout.key.problem_id for rollout in read_rollouts(run)] == ["ok"] * 5
    assert len(json.loads((run / "failures.json").read_text())["failures"]) == 4
    assert "vllm" in json.dumps(json.loads((run / "run.json").read_text())["llms"])


def test_answers_are_forced(run):
    cut = [rollout for rollout in read_rollouts(run) if rollout.finish_reason == "length"]
    assert {tuple(forced.position for forced in rollout.forced_answers) for rollout in cut} == {(4, 10)}
    assert any(forced.answer and forced.logprob < 0 for rollout in cut for forced in rollout.forced_answers)


def test_transformers_gives_the_same_entropy_for_the_same_text(run):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    model = AutoModelForCausalLM.from_pretrained(SMALL_LLM, dtype="float32")
    prompt = tokenizer.apply_chat_template(Prompt().messages(PROBLEM), add_generation_prompt=True)["input_ids"]
    rollouts, outside = [rollout for rollout in read_rollouts(run) if rollout.is_original], 0
    assert len({rollout.text for rollout in rollouts}) > 1
    for rollout in (rollout for rollout in rollouts if rollout.text.isascii()):
        ids = [token for text in rollout.tokens for token in tokenizer.encode(text)]
        with torch.inference_mode():
            logprobs = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        assert token_entropy(rollout.top_logprobs) == approx(token_entropy(logprobs.topk(5).values.numpy()), abs=1e-3)
        assert rollout.logprobs == approx(logprobs[np.arange(len(ids)), ids].numpy(), abs=1e-3)
        outside += (rollout.logprobs < rollout.top_logprobs[:, -1]).sum()
    assert outside, "the test must meet a sample from outside the top five"


def test_replays_agree_with_transformers(run, inputs):
    bare = pl.read_parquet(run / "*.parquet").filter(sample=0)
    again = cot_analyzer.rescore(
        bare.drop("replays"), engine="transformers", recipe=inputs / "recipe.toml", replay=True
    )
    (ours,), (expected,) = ([each for r in read_rollouts(table) for each in r.replays] for table in (bare, again))
    assert ours.gains == approx(expected.gains, abs=2e-3) and ours.fall > 0.01


def test_both_engines_give_the_same_rollouts(in_process, served):
    def table(folder):
        frame = pl.read_parquet(folder / "*.parquet").sort("perturbation", "sample")
        return frame.select("text", "seed", pl.col("forced_answers").list.eval(pl.element().struct["answer"])).rows()

    assert table(in_process) == table(served)


@pytest.fixture(scope="module")
def read_by_transformers(inputs):
    return read_rollouts(cot_analyzer.rescore(inputs / "traces.jsonl", engine="transformers").gather([0, 2]))


@pytest.mark.parametrize("engine", ["in_process", "server"])
def test_rescoring_agrees_with_transformers(engine, request, inputs, read_by_transformers):
    started = request.getfixturevalue(engine)
    if engine == "server":
        cot_analyzer.rescore(inputs / "traces.jsonl", inputs / "server.parquet", servers=started)
    stopped, long, thinking = read_rollouts(inputs / f"{engine}.parquet")
    assert (long.text, long.tokens, long.logprobs_model) == (TRACES[1]["text"], None, None)
    for ours, expected in zip((stopped, thinking), read_by_transformers, strict=True):
        assert (ours.tokens, ours.logprobs_model) == (expected.tokens, SMALL_LLM)
        assert ours.logprobs == approx(expected.logprobs, abs=1e-3)
        assert ours.top_logprobs == approx(expected.top_logprobs, abs=1e-3)
    assert (thinking.logprobs < thinking.top_logprobs[:, -1]).any(), "a token must lie outside the top five"


@pytest.mark.parametrize("method", ["generate", "chat"])
def test_request_outputs_become_rollouts(in_process, method):
    truth = json.loads((in_process.parent / f"{method}.json").read_text())
    for form in ("dicts", "flat"):
        rollouts = read_rollouts(in_process.parent / f"{method}-{form}.parquet")
        assert [(r.key.model_id, r.problem, r.sample) for r in rollouts] == [(SMALL_LLM, PROBLEM, n) for n in (0, 1)]
        for rollout, (text, table) in zip(rollouts, truth, strict=True):
            assert rollout.text == text == "".join(rollout.tokens)
            assert np.column_stack([rollout.logprobs, rollout.top_logprobs]) == approx(np.array(table), abs=1e-3)
    assert any(row[0] < row[-1] for _, table in truth for row in table), "a sample must lie outside the top three"


def test_a_cap_beyond_the_context_is_the_room_that_is_left(server):
    """The server would refuse the cap itself."""
    request = Request(Prompt().messages("apple " * 215), Sampling(temperature=2, max_tokens=10_000), seed=0)
    with closing(ServerEngine(SMALL_LLM, server)) as engine:
        ((_, made),) = generate_all(engine, [request])
    assert (made.finish_reason, len(made.prompt_ids) + len(made.token_ids)) == ("length", 256)


def test_its_engine_starts_in_a_process_of_its_own_from_a_script_without_a_guard():
    command = in_vllm_env("python", "-m", "benchmarks.gpu_check", "--only", "vllm")
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=START_SECONDS)
    assert "ok       vllm" in done.stdout, done.stdout + done.stderr


def test_a_model_that_the_server_lacks(server, tmp_path):
    with pytest.raises(UserError, match=f"serves {SMALL_LLM}, not other"):
        cot_analyzer.rollout(pl.DataFrame({"problem": ["q"]}), tmp_path, llm="other", servers=server)


@needs_sandbox
def test_a_model_calls_python_in_process(tmp_path):
    llm = drilled_llm.save_drilled(drilled_llm.HARMONY, tmp_path / "llm")
    run_in_vllm_env("vllm_tools_session.py", tmp_path, llm, drilled_llm.PROBLEM)
    made = read_rollouts(tmp_path / "run")
    assert [(each.text, each.forced_answers[0].position) for each in made] == [(drilled_llm.HARMONY.stored, 50)] * 2
    reason, tokens = (tmp_path / "late").read_text().split()
    assert reason == "length" and int(tokens) < 10
