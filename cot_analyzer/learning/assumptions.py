"""Usual values for LLMs that a bundle classifier was not trained on, as assumed rather than measured.

The training corpora hold finished traces of easy problems, whose answers nearly always agree. Against that, every
case of the challenge would look spurious: its problems are hard, and its answers are forced from unfinished traces.
"""

import math
from dataclasses import replace

from cot_analyzer.featurize.cutting import CHARS_PER_TOKEN
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.learning.dataset import llm_name
from cot_analyzer.records import DEFAULT_EFFORT, CaseKey

# Those of a case in which two probes of three agree.
_AGREEMENT = {
    "majority_share": 0.67,
    "pair_agreement": 0.45,
    "answer_entropy": 1.1,
    "variant_agreement": 0.6,
    "worst_family_agreement": 0.2,
    "answer_divergence": 0.35,
    "probe_majority_share": 0.67,
    "probe_pair_agreement": 0.45,
}
OLYMPIAD_PROBLEM_CHARS = 350
USUAL_SHARE_OF_CAP = 0.8


def with_assumed_references(model: Classifier) -> Classifier:
    """For each LLM that the recipe names, at each effort, unless there are measured ones."""
    assumed = {}
    for model_id in model.recipe.llm:
        trace = USUAL_SHARE_OF_CAP * CHARS_PER_TOKEN * model.recipe.for_llm(model_id).sampling.max_tokens
        lengths = {"log_trace_chars": math.log(trace), "log_problem_chars": math.log(OLYMPIAD_PROBLEM_CHARS)}
        usual = _AGREEMENT | lengths | {f"probe_{name}": value for name, value in lengths.items()}
        for effort in (DEFAULT_EFFORT, *(("low", "medium", "high") if "gpt-oss" in model_id else ())):
            if (llm := llm_name(CaseKey(model_id, effort, ""))) not in model.references:
                assumed[llm] = usual
    return replace(model.with_references(assumed), assumed=sorted(assumed))
