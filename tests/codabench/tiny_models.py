"""Decodes, forces answers and rescores on tiny random models of the challenge's architectures, and of Llama's.

It runs in the runtime's environment and in ours, and prints a JSON report per architecture.
"""

import json
import sys
import tempfile
from dataclasses import replace

import torch
import transformers as hf
from tape import Tape, run_and_record

from benchmarks.tiny_llms import ARCHITECTURES, tiny_model
from cot_analyzer.codabench.probing import Prober
from cot_analyzer.dialects import closing_text
from cot_analyzer.engines import decoding, forward, graphs
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import CaseKey, Variant
from cot_analyzer.sampling.plan import Job

tokenizer = hf.AutoTokenizer.from_pretrained(sys.argv[1], local_files_only=True)
tokenizer.chat_template += "<think>"
PROBLEMS = ["What is 2 + 2?", "Tom has 3 apples and buys 5 more. " * 5, "Find the sum of the first ten primes."]
RECIPE = Recipe().override({"sampling": {"temperature": 0, "max_tokens": 12}}, "test")
decoding.PREFILL_TOKENS, forward.READ_TOKENS, forward.GROWTH_TOKENS, graphs.STRETCH_TOKENS = 24, 7, 5, 10
graphs.run_and_capture = run_and_record


def greedy(model, ids, count):
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True, "max_new_tokens": count}
    made = model.generate(torch.tensor([ids]), attention_mask=torch.ones(1, len(ids), dtype=torch.long), **options)
    return made.sequences[0, len(ids) :].tolist(), torch.cat(made.logits).float().log_softmax(-1).topk(5).values


def probed(local, recipe, jobs, troubles):
    prober = Prober(local, recipe, lambda: 0.0, 0, troubles)
    probes = [prober._prepare(job) for job in jobs]
    probes[0].cap = 2  # It leaves the batch before the others.
    prober._decode(probes, 1.0)
    return prober, probes


def report(architecture):
    with tempfile.TemporaryDirectory() as folder:
        tiny_model(architecture, len(tokenizer)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        local = LocalModel.load(folder, local_files_only=True)
    jobs = [Job(CaseKey("m", "default", "p"), Variant(text), n, "probe") for n, text in enumerate(PROBLEMS)]
    troubles, Tape.replays = [], 0
    prober, probes = probed(local, RECIPE, jobs, troubles)
    _, replayed = probed(local, replace(RECIPE, cuda_graphs=True), jobs, troubles)
    closing = local.tokenizer.encode(closing_text("<think>") + "ANSWER:", add_special_tokens=False)
    same, errors = [], []
    for probe, again in zip(probes, replayed, strict=True):
        row = probe.row
        trace, top = greedy(local.model, row.prompt, probe.cap)
        answer, answer_top = greedy(local.model, row.prompt + trace + closing, 16)
        same.append(row.ids == again.row.ids == trace + closing + answer)
        logprobs, read_top = forward.read_tokens(local.model, row.prompt + row.ids, len(row.prompt), 5)
        pairs = [(row.top[: probe.cap] + row.top[-16:], torch.cat([top, answer_top]).tolist())]
        pairs += [(row.top, again.row.top), (row.top, read_top), (row.logprobs, logprobs)]
        errors += [float((torch.tensor(one) - torch.tensor(other)).abs().max()) for one, other in pairs]
    forced = [[f.position for f in rollout.forced_answers] for rollout, _ in prober.run(jobs, 1.0)]
    return {"same": same, "error": max(errors), "forced": forced, "troubles": troubles, "replayed": Tape.replays > 20}


print(json.dumps({"version": hf.__version__} | {name: report(name) for name in ARCHITECTURES}))
