"""Run in vLLM's environment: all that the tests do with vLLM in process, on one start of its engine."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import vllm

import cot_analyzer
from cot_analyzer.commands.main import app
from cot_analyzer.engines.vllm.engine import VllmEngine
from cot_analyzer.recipe import Prompt

model_id, problem = sys.argv[1:]
start, engines = vllm.LLM, []


def start_once(name, **options):
    vllm.EngineArgs(name, **options)  # Later options are not used, but vLLM must know them.
    if not engines:
        engines.append(start(name, **options))
    return engines[0]


with patch.object(vllm, "LLM", start_once), patch.object(VllmEngine, "close", autospec=True) as close:
    engine = ["--llm", model_id, "--engine", "vllm", "--recipe", "recipe.toml"]
    app(["rollout", "problems.jsonl", *engine, "--out", "in-process"], standalone_mode=False)
    app(["rescore", "traces.jsonl", *engine, "--out", "in_process.parquet"], standalone_mode=False)

(llm,) = engines
chat = Prompt().messages(problem)
rendered = llm.get_tokenizer().apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
for method, prompt in (("generate", rendered), ("chat", chat)):
    for form in ("dicts", "flat"):
        settings = {"n": 2, "seed": 1, "temperature": 1.5, "max_tokens": 5, "logprobs": 3}
        outputs = getattr(llm, method)([prompt], vllm.SamplingParams(**settings, flat_logprobs=form == "flat"))
        problems = [problem] if (method, form) == ("generate", "flat") else None
        cot_analyzer.from_vllm(outputs, model_id=model_id, problems=problems).write_parquet(f"{method}-{form}.parquet")
    # In the flat form, each position is the sampled token's logprob and then the best three.
    truth = [(one.text, np.reshape(one.logprobs.logprobs, (-1, 4)).tolist()) for one in outputs[0].outputs]
    Path(f"{method}.json").write_text(json.dumps(truth))
VllmEngine.close(*close.call_args.args)
