"""Every check that needs a GPU. Without one, the same checks run on the CPU, and the report says so.

It needs only torch, transformers, numpy and regex, and downloads nothing. vLLM is tried where it is installed.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import decoding, depth
from benchmarks.ratio import ROOT, Options
from benchmarks.tiny_llms import ARCHITECTURES, byte_tokenizer, tiny_model
from cot_analyzer.engines import graphs
from cot_analyzer.engines.base import Engine, Failure, Generation, Request
from cot_analyzer.engines.forward import read_tokens
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.norms import fuse_norms
from cot_analyzer.engines.transformers_engine import TransformersEngine
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import PROBE, CaseKey, Variant
from cot_analyzer.sampling.case import CaseRun
from cot_analyzer.sampling.loop import SamplingLoop, generate_all
from cot_analyzer.sampling.plan import Job

VLLM_SECONDS = 240
SPEED_BATCH, SPEED_TOKENS = 32, 512
TOKENS = 24
# Between two ways of computing one logprob, in float32 and in bfloat16.
TOLERANCE, ROUGH_TOLERANCE = 5e-3, 0.25
_PROBLEMS = ("What is 2 + 2?", "Tom has 3 apples and buys 5 more. " * 4, "Find the sum of the first ten primes.")
_RECIPE = Recipe().override({"sampling": {"max_tokens": 8}, "probes": {"force_at": [4]}}, "gpu-check")
# As a user might write it: no guard, and CUDA in use before vLLM starts.
_VLLM_SCRIPT = """
import sys, torch
if torch.cuda.is_available():
    torch.zeros(1, device="cuda")
from benchmarks.gpu_check import vllm_against_transformers
print(vllm_against_transformers(sys.argv[1]))
"""


class CheckFailed(Exception):
    pass


def decoding_agrees(architecture: str, device: str) -> str:
    """Our loop against `generate`, against itself with CUDA graphs, and against one pass over the finished text."""
    model = _on_device(architecture, device)
    prompts = [list(problem.encode()) for problem in _PROBLEMS]
    others = {"generate": [decoding.theirs(model, [prompt], TOKENS) for prompt in prompts]}
    fuse_norms(model)
    ours = decoding.ours(model, prompts, TOKENS)
    if not graphs.obstacle(model):
        others["CUDA graphs"] = [_without_warnings(partial(decoding.ours, model, prompts, TOKENS, cuda_graphs=True))]
    errors = []
    for name, parts in others.items():
        _require([ids for part in parts for ids in part.ids] == ours.ids, f"{name} gives other tokens")
        errors.append(np.abs(np.concatenate([part.top for part in parts]) - ours.top).max())
    for prompt, ids, top in zip(prompts, ours.ids, ours.top, strict=True):
        errors.append(np.abs(read_tokens(model, prompt + ids, len(prompt), decoding.TOP)[1] - top).max())
    _require(max(errors) <= TOLERANCE, f"logprobs differ by {max(errors):.2g}")
    return f"equal to {', '.join(others)} and rescoring, within {max(errors):.1g}"


def sampling_works(device: str) -> str:
    engine = TransformersEngine(LocalModel(_on_device("qwen3", device), byte_tokenizer()), batch_size=4)
    together, alone = _generate(engine, _PROBLEMS), _generate(engine, _PROBLEMS[:1])
    _require(together[0].token_ids == alone[0].token_ids, "a seed gives another text in another batch")
    _require_forced_answers(engine)
    return "a seed gives its text in any batch, and answers are forced"


def speed(device: str, scratch: Path) -> str:
    """In bfloat16, with random weights in the shape of Qwen3-8B."""
    row = decoding.graphs_row(Options(scratch), device, decoding.QWEN3_8B, SPEED_BATCH, SPEED_TOKENS)
    _require(row.equal is not False, "the results differ from those of generate")
    return f"{row.ratio:.2f} times the speed of generate; {row.note}" if row.ratio else f"not measured, {row.note}"


def deep_steps(device: str, scratch: Path) -> str:
    """As the bundle decodes. Graphs are worth turning on if this passes, and they are faster."""
    rows = list(depth.step_rows(Options(scratch), device, decoding.QWEN3_8B))
    _require(all(row.equal for row in rows), "the logprobs differ from those of generate")
    lines = [f"{row.work}: {row.ours:.1f} ms, and {row.theirs:.1f} ms for generate; {row.note}" for row in rows]
    return "\n         ".join(lines)


def vllm_starts(scratch: Path) -> str:
    folder, script = scratch / "llm", scratch / "unguarded.py"
    tokenizer = byte_tokenizer()
    # vLLM's attention kernels take only the usual sizes of a head.
    size = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 64, "initializer_range": 0.05}
    tiny_model("qwen3", len(tokenizer), max_position_embeddings=512, **size).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    script.write_text(_VLLM_SCRIPT)
    paths = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"PYTHONPATH": paths, "VLLM_ENABLE_V1_MULTIPROCESSING": "1", "VLLM_NO_USAGE_STATS": "1"}
    done = subprocess.run(
        [sys.executable, script, folder], env=environment, capture_output=True, text=True, timeout=VLLM_SECONDS
    )
    _require(done.returncode == 0, f"its last words were:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout.splitlines()[-1]


def vllm_against_transformers(folder: str) -> str:
    from transformers import AutoModelForCausalLM

    from cot_analyzer.engines.vllm.engine import VllmEngine

    engine = VllmEngine(folder, {"dtype": "bfloat16", "gpu_memory_utilization": 0.3, "max_num_seqs": 8})
    try:
        made, version = _generate(engine, _PROBLEMS), engine.describe()["vllm"]
        _require_forced_answers(engine)
    finally:
        engine.close()
    model, errors = AutoModelForCausalLM.from_pretrained(folder, dtype="float32"), []
    for each in made:
        prompt = list(each.prompt_ids or ())
        _, top = read_tokens(model, [*prompt, *(each.token_ids or ())], len(prompt), Sampling.top_logprobs)
        errors.append(np.abs(top - np.asarray(each.top_logprobs)).max())
    _require(max(errors) <= ROUGH_TOLERANCE, f"logprobs differ from those of transformers by {max(errors):.2g}")
    return f"{version} starts from a script without a guard, and equals transformers within {max(errors):.1g}"


def _on_device(architecture: str, device: str) -> Any:
    from transformers import AutoModelForCausalLM

    with TemporaryDirectory() as folder:
        tiny_model(architecture, len(byte_tokenizer())).save_pretrained(folder)
        return AutoModelForCausalLM.from_pretrained(folder, dtype="float32").to(device).eval()


def _generate(engine: Engine, problems: Sequence[str]) -> list[Generation]:
    requests = [Request(_RECIPE.prompt.messages(problem), Sampling(max_tokens=TOKENS), 7) for problem in problems]
    made = []
    for _, result in sorted(generate_all(engine, requests), key=lambda done: done[0]):
        if isinstance(result, Failure):
            raise CheckFailed(result.reason)
        made.append(result)
    return made


def _require_forced_answers(engine: Engine) -> None:
    jobs = [Job(CaseKey("tiny", "default", "p"), Variant(_PROBLEMS[0]), sample, PROBE) for sample in range(4)]
    turns = SamplingLoop(engine, _RECIPE, 0).run([CaseRun(jobs, _RECIPE, ())])
    positions = set()
    for _, result in (outcome for outcomes in turns for outcome in outcomes):
        if isinstance(result, Failure):
            raise CheckFailed(result.reason)
        if result.finish_reason == "length":
            positions.add(tuple(forced.position for forced in result.forced_answers))
    _require(positions == {(4, 8)}, f"answers were forced at {positions}")


def _without_warnings(work: Callable[[], decoding.Decoded]) -> decoding.Decoded:
    """A capture that fails only warns, and decodes without its graph."""
    notes, logger = BufferingHandler(capacity=1000), logging.getLogger("cot_analyzer")
    logger.addHandler(notes)
    try:
        result = work()
    finally:
        logger.removeHandler(notes)
    _require(not notes.buffer, "; ".join(record.getMessage() for record in notes.buffer))
    return result


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise CheckFailed(otherwise)


def _checks(device: str, scratch: Path) -> Iterator[tuple[str, Callable[[], str] | str]]:
    """Each with its name. In place of a check, the reason why it is skipped."""
    # First, while nothing else holds the GPU's memory.
    yield "vllm", partial(vllm_starts, scratch) if find_spec("vllm") else "it is not installed"
    for architecture in ARCHITECTURES:
        yield architecture, partial(decoding_agrees, architecture, device)
    yield "sampling", partial(sampling_works, device)
    yield "speed", partial(speed, device, scratch) if device == "cuda" else "there is no GPU"
    yield "depth", partial(deep_steps, device, scratch) if device == "cuda" else "there is no GPU"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    names = ("vllm", *ARCHITECTURES, "sampling", "speed", "depth")
    parser.add_argument("--only", action="append", choices=names, help="run this check; repeat for several")
    only = parser.parse_args(arguments).only or names

    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    where = torch.cuda.get_device_name() if device == "cuda" else "no GPU"
    print(f"{where}, torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    failed, started = 0, time.monotonic()
    with TemporaryDirectory() as scratch:
        for name, check in _checks(device, Path(scratch)):
            if name not in only:
                continue
            try:
                line = f"skipped  {name}: {check}" if isinstance(check, str) else f"ok       {name}: {check()}"
            except Exception as error:  # The other checks are still worth their time on a GPU.
                failed += 1
                line = f"FAILED   {name}: {error if isinstance(error, CheckFailed) else traceback.format_exc()}"
            print(line, flush=True)
    print(f"{failed} checks failed, in {time.monotonic() - started:.0f} s.")
    if device == "cpu":
        print("There is no CUDA GPU here: all of this ran on the CPU, and shows nothing about a GPU.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
