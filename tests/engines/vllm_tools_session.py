"""Run in vLLM's environment: a rollout with Python, and a generation whose time is up, on one start of its engine."""

import sys
from pathlib import Path
from unittest.mock import patch

import polars as pl

import cot_analyzer
from cot_analyzer.engines.base import Request
from cot_analyzer.engines.vllm.engine import VllmEngine
from cot_analyzer.recipe import Prompt, Recipe, Sampling
from cot_analyzer.sampling.loop import generate_all

llm, problem = sys.argv[1:]
settings = {
    "sampling": {"temperature": 0},
    "probes": {"samples": 2, "families": [], "force_at": [50]},
    "tools": {"python": True, "kernels": 2},
    "vllm": {"dtype": "float32"},
}
with patch.object(VllmEngine, "close", autospec=True) as close:
    recipe = Recipe().override(settings, "the test")
    cot_analyzer.rollout(pl.DataFrame({"problem": [problem]}), "run", llm=llm, engine="vllm", recipe=recipe)
(engine,) = close.call_args.args
((_, late),) = generate_all(engine, [Request(Prompt().messages(problem), Sampling(), 0, python=True, deadline=0)])
Path("late").write_text(f"{late.finish_reason} {len(late.tokens)}")
engine.close()
