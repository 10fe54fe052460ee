"""Decodes, forces answers and rescores on tiny random models of the challenge's architectures, and of Llama's.

It runs in the runtime's environment and in ours, and prints a JSON report per architecture.
"""

import json
import sys
import tempfile
from dataclasses import replace
from functools import cache

import numpy as np
import torch
import transformers as hf
from tape import Tape, run_and_record

from benchmarks.tiny_llms import ARCHITECTURES, tiny_model
from cot_analyzer.codabench.probing import Prober
from cot_analyzer.dialects import closing_text
from cot_analyzer.engines import decoding, forward, graphs
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.transformers_engine import TransformersEngine
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import CaseKey, Variant
from cot_analyzer.sampling.forcing import checkpoints_of
from cot_analyzer.sampling.loop import generate_all
from cot_analyzer.sampling.plan import Job

tokenizer = hf.AutoTokenizer.from_pretrained(sys.argv[1], local_files_only=True)
tokenizer.chat_template += "<think>"
PROBLEMS = ["What is 2 + 2?", "Tom has 3 apples and buys 5 more. " * 5, "Find the sum of the first ten primes."]
RECIPE = Recipe().override({"sampling": {"temperature": 0, "max_tokens": 16}, "probes": {"force_at": [4]}}, "test")
decoding.PREFILL_TOKENS, forward.READ_TOKENS, forward.GROWTH_TOKENS, graphs.STRETCH_TOKENS = 24, 7, 5, 10
graphs.run_and_capture = run_and_record


@cache
def greedy(model, ids, count):
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True, "max_new_tokens": count}
    made = model.generate(torch.tensor([ids]), attention_mask=torch.ones(1, len(ids), dtype=torch.long), **options)
    return made.sequences[0, len(ids) :].tolist(), torch.cat(made.logits).float().log_softmax(-1).topk(5).values


def generated(local, requests, cuda_graphs=False):
    engine = TransformersEngine(local, 4, cuda_graphs)
    return [result for _, result in sorted(generate_all(engine, requests), key=lambda done: done[0])]


def gaps(model, prompt, made, count):
    """Whether `generate` gives the same tokens, and how far its logprobs are from ours."""
    ids, top = greedy(model, tuple(prompt), count)
    return list(made.token_ids) == ids, float(
        np.abs(top.numpy()[:, : made.top_logprobs.shape[1]] - made.top_logprobs).max()
    )


def report(architecture):
    """`generate` runs on a copy with the norms of transformers, and reads each forced answer's prompt afresh."""
    with tempfile.TemporaryDirectory() as folder:
        made = tiny_model(architecture, len(tokenizer))
        for name, weight in made.named_parameters():
            if "norm" in name:
                weight.data += torch.randn_like(weight) / 10
        made.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        local = LocalModel.load(folder, local_files_only=True)
        plain = hf.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    jobs = [Job(CaseKey("m", "default", "p"), Variant(text), n, "probe") for n, text in enumerate(PROBLEMS)]
    jobs[0] = replace(jobs[0], max_tokens=2)  # It leaves the batch before the others.
    requests = [replace(job.request(RECIPE, 0), checkpoints=checkpoints_of(RECIPE)) for job in jobs]
    closing = local.tokenizer.encode(closing_text("<think>") + "ANSWER:", add_special_tokens=False)
    Tape.replays, compared = 0, []
    padded = generated(local, requests) + generated(local, requests, cuda_graphs=True)
    for trace in padded + generated(local, requests[2:]):
        prompt, ids = list(trace.prompt_ids), list(trace.token_ids)
        compared.append(gaps(plain, prompt, trace, len(ids)))
        compared += [gaps(plain, prompt + ids[:at] + closing, answer, 16) for at, answer in trace.forced.items()]
        logprobs, top = forward.read_tokens(local.model, prompt + ids, len(prompt), 5)
        compared.append((True, max(np.abs(logprobs - trace.logprobs).max(), np.abs(top - trace.top_logprobs).max())))
    troubles = []
    probed = Prober(local, RECIPE, lambda: 0.0, 0, troubles).run(jobs, 1.0)
    return {
        "same": all(same for same, _ in compared),
        "error": max(error for _, error in compared),
        "from_cache": [list(trace.forced) for trace in padded],
        "forced": [[each.position for each in rollout.forced_answers] for rollout, _ in probed],
        "troubles": troubles,
        "replayed": Tape.replays > 5,
    }


print(json.dumps({"version": hf.__version__} | {name: report(name) for name in ARCHITECTURES}))
