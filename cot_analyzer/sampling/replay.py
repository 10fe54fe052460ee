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

    They are taken from the families in turn. Those that the trace cannot answer, such as shuffled options, are skipped.
    """
    families: dict[str, list[Variant]] = {}
    for variant in dict.fromkeys(variants):
        if variant.keeps_answer and variant.perturbation not in (ORIGINAL, OPTIONS):
            families.setdefault(variant.perturbation, []).append(variant)
    interleaved: list[Variant] = []
    for one_of_each in zip_longest(*families.values()):
        interleaved += [variant for variant in one_of_each if variant is not None]
    return tuple(interleaved[:MAX_REPLAYS])


def transcript_of(rollout: Rollout, max_tokens: int | None = None) -> Transcript:
    # Some servers return the reasoning apart and leave it in the text too. It is then read once.
    whole, _ = split_sections(rollout.text, rollout.reasoning, False)
    return Transcript(
        text=rollout.text,
        reasoning=None if whole == rollout.text else rollout.reasoning,
        starts_in_thinking=rollout.starts_in_thinking,
        stopped=rollout.finish_reason == "stop",
        max_tokens=max_tokens,
    )


def replay_request(rollout: Rollout, problem: str, recipe: Recipe, template_kwargs: dict[str, Any]) -> Request:
    return Request(
        messages=recipe.prompt.messages(problem),
        sampling=Sampling(top_logprobs=1),
        seed=0,
        template_kwargs=template_kwargs,
        transcript=transcript_of(rollout, recipe.probes.replay_tokens),
        python=recipe.tools.python,
    )


def compare(variant: Variant, tokens: Sequence[str], under_original: Floats, under_variant: Floats) -> Replay:
    """A replay, from the logprobs of the same tokens under both prompts.

    gain = under_variant - under_original, or 0 where that is not finite. Tool output is left out.
    """
    own = own_tokens(tokens)
    tokens = list(compress(tokens, own))
    gains = np.nan_to_num(under_variant - under_original, posinf=0, neginf=0).round(DECIMALS)[own]
    lowest = int(gains.argmin())
    before = "".join(tokens[max(lowest - TOKENS_BEFORE, 0) : lowest])
    return Replay(variant.perturbation, variant.variant, tuple(gains.tolist()), before=before, token=tokens[lowest])
