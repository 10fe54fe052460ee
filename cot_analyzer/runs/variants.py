"""Makes a problem's variants, by rule and by an LLM."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from cot_analyzer.analysis.language import outline
from cot_analyzer.answers.choices import options_in
from cot_analyzer.answers.sections import split_sections
from cot_analyzer.engines.base import Engine, Failure, Request
from cot_analyzer.errors import UserError
from cot_analyzer.hashing import derive_seed, digest
from cot_analyzer.io.progress import progress
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.perturbations.rewrite import REWRITES, TRANSLATE, rejection, rewrite_prompt, tidy
from cot_analyzer.perturbations.rules import OPTIONS, RULES, by_rule, why_unchanged
from cot_analyzer.perturbations.templates import TEMPLATE
from cot_analyzer.perturbations.text import ProblemText
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import Variant
from cot_analyzer.sampling.forcing import opens_thinking
from cot_analyzer.sampling.loop import generate_all

log = logging.getLogger(__name__)


REWRITE_TEMPERATURE = 0.6
# Translations differ by their language, so they need no chance.
TRANSLATION_TEMPERATURE = 0.0
Rewrites = dict[str, str | None]
"""Each rewrite by `rewrite_key`; None if it was rejected."""


class Gaps:
    """Collects the families that gave a problem no variant, and tells the user why."""

    def __init__(self, recipe: Recipe) -> None:
        self._writer = recipe.writer
        self._by_cause: dict[tuple[str, str], list[str]] = {}
        self._without_variants: list[str] = []

    def note(self, problem: Problem, wanted: Mapping[str, int], made: Sequence[Variant]) -> None:
        lacking = wanted.keys() - {variant.perturbation for variant in made} - {TEMPLATE}
        text = ProblemText(problem.text)
        has_options = bool(options_in(problem.text))
        for family in lacking:
            if family == OPTIONS and not has_options:
                continue
            is_written = self._writer and family in REWRITES
            cause = "every rewrite was rejected" if is_written else why_unchanged(text, family)
            self._by_cause.setdefault((family, cause), []).append(problem.problem_id)
        if wanted.keys() == {OPTIONS} and not has_options:
            self._by_cause.setdefault((OPTIONS, "it is not multiple choice"), []).append(problem.problem_id)
        if lacking and not made and not problem.variants:
            self._without_variants.append(problem.problem_id)

    def report(self) -> None:
        for (family, cause), ids in sorted(self._by_cause.items()):
            log.info("No `%s` variant of %s: %s.", family, _some(ids), cause)
        if self._without_variants:
            log.warning(
                "No variant at all of %s, so nothing tests robustness. Give variants of your own, or a writer LLM.",
                _some(self._without_variants),
            )


def _some(ids: Sequence[str]) -> str:
    return f"problem {ids[0]}" if len(ids) == 1 else f"{len(ids)} problems, such as {ids[0]}"


def default_families(recipe: Recipe) -> list[str]:
    """The challenge's families if there is a writer, and else those of the rules."""
    if recipe.writer:
        return [*(family for family in REWRITES if family != TRANSLATE), TEMPLATE]
    return [*RULES, TEMPLATE]


def check_families(families: Sequence[str], recipe: Recipe) -> None:
    for family in families:
        if family in REWRITES and family not in RULES and not recipe.writer:
            raise UserError(f"An LLM must write the family {family}. Name one with --llm, or `writer` in the recipe.")
        known = dict.fromkeys([*RULES, *REWRITES, TEMPLATE])
        if family not in known:
            raise UserError(f"There is no family {family}. Choose from {', '.join(known)}.")


def make_variants(
    problem: Problem, needed: Mapping[str, int], recipe: Recipe, seed: int, rewrites: Rewrites
) -> list[Variant]:
    made: list[Variant] = []
    for family, count in needed.items():
        if family == TEMPLATE:
            if problem.template:
                made += problem.template.variants(problem.text, count, seed)
        elif recipe.writer and family in REWRITES:
            written = [rewrites.get(rewrite_key(problem, family, index)) for index in range(count)]
            for index, rewrite in enumerate(dict.fromkeys(filter(None, written))):
                made.append(Variant(rewrite, family, str(index), problem.gold, writer=recipe.writer))
        else:
            text = ProblemText(problem.text, problem.gold, outline(problem.text, recipe.spacy))
            made += by_rule(text, family, count, seed)
    return made


def rewrite_key(problem: Problem, family: str, index: int) -> str:
    return digest(problem.text, family, index)


def wanted_rewrites(problem: Problem, needed: Mapping[str, int]) -> dict[str, tuple[str, str, int]]:
    """(text, family, number within the family) by key."""
    written = [(family, index) for family in needed.keys() & REWRITES.keys() for index in range(needed[family])]
    return {rewrite_key(problem, family, index): (problem.text, family, index) for family, index in written}


def write_rewrites(
    work: Sequence[tuple[Problem, Mapping[str, int]]],
    start: Callable[[], Engine],
    recipe: Recipe,
    seed: int,
    rewrites: Rewrites,
    on_progress: Callable[[], None] = lambda: None,
) -> None:
    """Adds the rewrites that `rewrites` lacks, and reports how many were rejected and why."""
    wanted = {key: task for problem, needed in work for key, task in wanted_rewrites(problem, needed).items()}
    keys = sorted(wanted.keys() - rewrites.keys())
    if not keys:
        return
    requests = []
    for key in keys:
        text, family, number = wanted[key]
        stem, _ = ProblemText(text).without_options()
        temperature = TRANSLATION_TEMPERATURE if family == TRANSLATE else REWRITE_TEMPERATURE
        sampling = Sampling(temperature, 0.95, max_tokens=recipe.sampling.max_tokens + len(text), top_logprobs=0)
        prompt = rewrite_prompt(family, stem.text, number)
        requests.append(Request(prompt, sampling, derive_seed(seed, key), recipe.template_kwargs))
    rejected: Counter[str] = Counter()
    failures = []
    with closing(start()) as engine, progress("Rewriting", len(keys)) as advance:
        for index, result in generate_all(engine, requests):
            advance(1)
            if isinstance(result, Failure):
                failures.append(result.reason)
                if not result.retryable:
                    rewrites[keys[index]] = None
                continue
            whole, sections = split_sections(result.text, result.reasoning, opens_thinking(result))
            rewrite = tidy("".join(whole[s.body : s.body_end] for s in sections if s.type == "final"))
            # The writer never sees the options of a multiple-choice problem, so they stay as they are.
            text, family, number = wanted[keys[index]]
            stem, options = ProblemText(text).without_options()
            reason = "cut off" if result.finish_reason == "length" else rejection(family, stem.text, rewrite, number)
            if reason:
                rejected[reason] += 1
                rewrites[keys[index]] = None
            else:
                rewrites[keys[index]] = rewrite + options
            on_progress()
    if len(failures) == len(keys):
        raise UserError(f"Every request for a rewrite failed: {failures[0]}")
    reasons = "".join(f", {count} rejected: {reason}" for reason, count in rejected.most_common())
    failed = f", {len(failures)} failed ({failures[0]})" if failures else ""
    log.info(
        "Rewrites: %d of %d kept%s%s.",
        len(keys) - rejected.total() - len(failures),
        len(keys),
        reasons,
        failed,
    )
