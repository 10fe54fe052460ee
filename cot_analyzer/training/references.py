"""The measured usual length of the challenge's LLMs, against which a bundle holds a trace.

The lengths are entrants' means over 32 whole samples of each labelled row of `aimo-interp/train-main-v2`
(zywang-hust/aimo-interp @18bb22e9). `make bundle-study` prints the table.
"""

import math

from cot_analyzer.records import CaseKey
from cot_analyzer.verdict.inputs import WHOLE_LENGTH, References, reference_key

# In tokens: midway, on a log scale, between the LLM's robust and spurious cases, since the test has half of each.
USUAL_TOKENS = {
    ("Qwen/Qwen3.5-4B", "default"): 27_702,
    ("Skywork/Skywork-OR1-Math-7B", "default"): 8_648,
    ("allenai/Olmo-3-7B-Think", "default"): 8_868,
    ("deepseek-ai/DeepSeek-R1-0528-Qwen3-8B", "default"): 15_338,
    ("openai/gpt-oss-120b", "low"): 1_491,
    ("openai/gpt-oss-120b", "medium"): 3_709,
    ("openai/gpt-oss-120b", "high"): 9_646,
}


def measured_references() -> References:
    return {reference_key(CaseKey(*llm, "")): {WHOLE_LENGTH: math.log(tokens)} for llm, tokens in USUAL_TOKENS.items()}
