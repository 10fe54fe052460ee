"""Replays: the original's own trace, read under a variant's prompt. Nothing is decoded."""

from collections.abc import Iterable, Sequence
from itertools import compress, zip_longest
from typing import Any

import numpy as np

from cot_analyzer.answers.sections import split_sections
from cot_analyzer.engines.base import Request
from cot_analyzer.engines.transcripts import Transcript
from cot_analyzer.perturbations.rules import OPTIONS
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import ORIGINAL, Floats, Replay, Rollout, Variant
from cot_analyzer.traces.tool_output import own_tokens

MAX_REPLAYS = 16
TOKENS_BEFORE = 12
DECIMALS = 5


def to_replay(variants: Iterable[Variant]) -> tuple[Variant, ...]:
    """The variants to replay under.

    Families take turns. Left out is what the original's trace cannot answer, as shuffled options.
    """
    families: dict[str, list[Variant]] = {}
    for variant in dict.fromkeys(variants):
        if variant.keeps_answer and variant.perturbation not in (ORIGINAL, OPTIONS):
            families.setdefault(variant.perturbation, []).append(variant)
    return tuple(variant for turn in zip_longest(*families.values()) for variant in turn if variant)[:MAX_REPLAYS]


def transcript_of(rollout: Rollout, max_tokens: int | None = None) -> Transcript:
    # Some servers return the reasoning apart and leave it in the text too. It is then read once.
    apart = split_sections(rollout.text, rollout.reasoning, False)[0] != rollout.text
    reasoning, stopped = rollout.reasoning if apart else None, rollout.finish_reason == "stop"
    return Transcript(rollout.text, reasoning, rollout.starts_in_thinking, stopped, max_tokens)


def replay_request(rollout: Rollout, problem: str, recipe: Recipe, template_kwargs: dict[str, Any]) -> Request:
    transcript = transcript_of(rollout, recipe.probes.replay_tokens)
    messages, sampling = recipe.prompt.messages(problem), Sampling(top_logprobs=1)
    return Request(messages, sampling, 0, template_kwargs, transcript=transcript, python=recipe.tools.python)


def compare(variant: Variant, tokens: Sequence[str], under_original: Floats, under_variant: Floats) -> Replay:
    """A replay from two readings.

    Both readings are of the same tokens. A logprob that either lacks is no gain, and tool output is left out.
    """
    own = own_tokens(tokens)
    tokens = list(compress(tokens, own))
    gains = np.nan_to_num(under_variant - under_original, posinf=0, neginf=0).round(DECIMALS)[own]
    lowest = int(gains.argmin())
    before = "".join(tokens[max(lowest - TOKENS_BEFORE, 0) : lowest])
    return Replay(variant.perturbation, variant.variant, tuple(gains.tolist()), before, tokens[lowest])
