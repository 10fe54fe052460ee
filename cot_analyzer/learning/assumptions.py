"""Usual values for LLMs that a bundle classifier was not trained on, as assumed rather than measured.

Their traces run to the token cap on hard problems, so beside the usual LLM of their kind they would all look alike.
"""

import math
from dataclasses import replace

from cot_analyzer.featurize.cutting import CHARS_PER_TOKEN
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.learning.dataset import llm_name
from cot_analyzer.records import DEFAULT_EFFORT, CaseKey

OLYMPIAD_PROBLEM_CHARS = 350
USUAL_SHARE_OF_CAP = 0.8


def with_assumed_references(model: Classifier) -> Classifier:
    """For each LLM that the recipe names, at each effort, unless there are measured ones."""
    assumed = {}
    for model_id in model.recipe.llm:
        trace = USUAL_SHARE_OF_CAP * CHARS_PER_TOKEN * model.recipe.for_llm(model_id).sampling.max_tokens
        lengths = {"log_trace_chars": math.log(trace), "log_problem_chars": math.log(OLYMPIAD_PROBLEM_CHARS)}
        usual = lengths | {f"probe_{name}": value for name, value in lengths.items()}
        for effort in (DEFAULT_EFFORT, *(("low", "medium", "high") if "gpt-oss" in model_id else ())):
            if (llm := llm_name(CaseKey(model_id, effort, ""))) not in model.references:
                assumed[llm] = usual
    return replace(model.with_references(assumed), assumed=sorted(assumed))
