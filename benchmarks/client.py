"""`rollout` as a server's client: how fast it takes replies in, how soon it starts, and what resuming holds."""

import json
import os
import random
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import orjson
import polars as pl

from benchmarks.canned_server import canned_server
from benchmarks.inputs import made_up_reasoning
from benchmarks.ratio import Options, Ratio
from benchmarks.storage import chat_reply
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.servers.kinds import MAX_LOGPROBS
from cot_analyzer.recipe import Recipe
from cot_analyzer.storage.rollouts import read_rollouts
from cot_analyzer.workflows.running import sample_into

REPLIES, TOKENS = 128, 4000
PROBLEMS = 20_000
SAVED, SAVED_CHARS = 4000, 100_000
_ONE_SAMPLE = "[probes]\nsamples = 1\nfamilies = []\nforce_at = []\n"
_DECODERS: dict[str, Callable[[bytes], object]] = {"msgspec": msgspec.json.decode, "orjson": orjson.loads}


def rows(options: Options) -> Iterator[Ratio]:
    for top in (5, 20):
        yield absorbing_row(options, top)
    yield planning_row(options)
    yield resuming_row(options)


def absorbing_row(options: Options, top: int, replies: int = REPLIES, tokens: int = TOKENS) -> Ratio:
    """CPU time of all our threads, from the requests to the saved Parquet files."""
    reply, expected = reply_with_logprobs(options.seed, tokens, min(top + 1, MAX_LOGPROBS))
    settings = {"sampling": {"top_logprobs": top}, "probes": {"samples": 1, "families": []}}
    recipe, out = Recipe().override(settings, "the benchmark"), options.scratch / f"top-{top}"
    with canned_server(reply) as server:
        servers = ServerOptions((server.url,))
        ours = _cpu_seconds(
            lambda: sample_into(_problems(replies), out, "m", None, servers, recipe, None, 0, "default", None)
        )
    # timeit turns the garbage collector off, which is the fastest way to decode.
    theirs = {
        name: min(timeit.repeat(partial(decode, reply), number=1, repeat=9)) for name, decode in _DECODERS.items()
    }
    fastest = min(theirs, key=theirs.__getitem__)
    saved = read_rollouts(out)
    equal = len(saved) == replies and all(np.array_equal(np.asarray(r.top_logprobs), expected[:, :top]) for r in saved)
    note = f"{replies} replies of {tokens:,} tokens, top {top}: {replies * tokens / ours:,.0f} tokens a CPU second."
    work, peer = f"taking in a server's replies, top {top}", f"{fastest} decoding their JSON"
    return Ratio(work, peer, ours, theirs[fastest] * replies, 3, equal, note, at_most=True)


def planning_row(options: Options, problems: int = PROBLEMS) -> Ratio:
    """From the start of the command, with gold and the preset `cpu`, which makes about forty variants a problem."""
    seconds = []
    for count in (problems, 1):
        with canned_server(_reply("ANSWER: 7")) as server:
            command = _command(options, f"planning-{count}", _problems(count).with_columns(gold=pl.lit("7")), "cpu")
            started = time.time()
            with subprocess.Popen([*command, "--url", server.url], stderr=subprocess.DEVNULL) as process:
                asked = server.requests.poll(600)
                process.kill()
            seconds.append((server.requests.recv() if asked else time.time()) - started)
    many, one = seconds
    return Ratio(f"time to the first request, {problems:,} problems", "one problem", many, one, 2, at_most=True)


def resuming_row(options: Options, saved: int = SAVED) -> Ratio:
    """The peak memory of a command that finds all but one of its rollouts saved."""
    recipe = options.scratch / "one-sample.toml"
    recipe.write_text(_ONE_SAMPLE)
    peaks = []
    for chars in (SAVED_CHARS, 1):
        with canned_server(_reply(made_up_reasoning(random.Random(options.seed), chars))) as server:
            for count in (saved, saved + 1):
                command = _command(options, f"resuming-{chars}", _problems(count), str(recipe))
                peak = _peak_megabytes([*command, "--url", server.url])
        peaks.append(peak)
    long, short = peaks
    work = f"memory to resume {saved * SAVED_CHARS / 1e6:,.0f} MB of traces"
    return Ratio(work, "as many traces of one line", long, short, 1.2, unit="MB", at_most=True)


def reply_with_logprobs(seed: int, tokens: int, width: int) -> tuple[bytes, np.ndarray]:
    """As vLLM sends it, and the logprobs of its candidates."""
    words = [f" {word}" for word in made_up_reasoning(random.Random(seed), 8 * tokens).split()]
    chances = np.random.default_rng(seed).dirichlet(np.full(width + 1, 0.3), tokens) + 1e-12
    top = -np.sort(-np.log(chances / chances.sum(1, keepdims=True)).astype(np.float32), axis=1)[:, :width]
    positions = []
    for at, row in enumerate(top.tolist()):
        candidates = [(words[(at + rank) % len(words)], logprob) for rank, logprob in enumerate(row)]
        positions.append([candidates[0], *candidates])
    reply = chat_reply(positions, width)["response"]
    reply["choices"][0]["finish_reason"] = "stop"
    return json.dumps(reply, separators=(",", ":")).encode(), top


def _reply(text: str) -> bytes:
    return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()


def _problems(count: int) -> pl.DataFrame:
    text = "Tom has {} apples in his basket. He buys 4 more at the market. How many apples does he have now?"
    return pl.DataFrame({"problem": [text.format(number + 2) for number in range(count)]})


def _command(options: Options, name: str, problems: pl.DataFrame, recipe: str) -> list[str | Path]:
    table, out = options.scratch / f"{name}.csv", options.scratch / name
    problems.write_csv(table)
    return [sys.executable, "-m", "cot_analyzer", "rollout", table, "--llm", "m", "--recipe", recipe, "--out", out]


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _peak_megabytes(command: list[str | Path]) -> float:
    """Through a small process of its own, since a child's peak starts from that of its parent."""
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-c", meter, *command], capture_output=True, text=True, check=True)
    return int(done.stdout) / (1e6 if os.uname().sysname == "Darwin" else 1e3)
