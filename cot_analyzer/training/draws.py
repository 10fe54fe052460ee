"""Draws probes of many sizes and mixes from a case's graded rollouts, and labels each draw from the rest."""

import random
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from cot_analyzer.hashing import digest
from cot_analyzer.records import ORIGINAL, PROBE, Rollout
from cot_analyzer.training.labels import Label, decide

# The numbers of variants' rollouts that are aimed at, and the numbers of the original's to choose from.
VARIANT_SIZES = (0, 1, 2, 4, 8, 16, 32)
ORIGINAL_SIZES = (1, 1, 2, 3, 5, 10)
ALL_FAMILIES_CHANCE = 0.7


class Draw(NamedTuple):
    """One way to split a pooled case into probes and label rollouts.

    `probes` are positions among the case's rollouts. `label_grades` are the grades of the rest, by family.
    """

    probes: list[int]
    label: Label
    label_grades: dict[str, list[bool]]


def draws(rollouts: Sequence[Rollout], grades: Sequence[bool | None], seed: int) -> Iterator[Draw]:
    """Training cases from one case of a pool.

    At most one per size, whatever the order of the rollouts. A grade is None for a rollout without gold.

    No rollout is on both sides. A lone original is a probe, and the case counts only if that one is right.
    """
    order = sorted(range(len(rollouts)), key=lambda index: (rollouts[index].slot, rollouts[index].text))
    families: dict[str, list[int]] = {}
    for index in order:
        families.setdefault(rollouts[index].perturbation, []).append(index)
    originals = families.pop(ORIGINAL, [])
    if not originals or (len(originals) == 1 and not grades[originals[0]]):
        return
    rng = random.Random(digest(seed, *rollouts[0].key))
    sizes = set()
    for wanted in VARIANT_SIZES:
        candidates = [_candidates(rollouts, members, rng) for members in families.values()]
        candidates = [each for each in candidates if each]
        if wanted > 2 * sum(map(len, candidates)):
            return
        rng.shuffle(candidates)
        if candidates and rng.random() > ALL_FAMILIES_CHANCE:
            candidates = candidates[: rng.randint(1, len(candidates))]
        chosen = _in_turn(candidates)[:wanted]
        if len(chosen) in sizes:
            continue
        sizes.add(len(chosen))
        asked = {rollouts[index].slot[:2] for index in chosen}
        chosen += _shuffled(rollouts, originals, rng)[: min(rng.choice(ORIGINAL_SIZES), max(len(originals) // 2, 1))]
        label_grades = {ORIGINAL: [True]} if len(originals) == 1 else {}
        for family, members in ((ORIGINAL, originals), *families.items()):
            rest = [index for index in members if index not in chosen and grades[index] is not None]
            rest = [index for index in rest if rollouts[index].slot[:2] not in asked] or rest
            if rest:
                label_grades[family] = [bool(grades[index]) for index in rest]
        yield Draw(sorted(chosen), decide(label_grades), label_grades)


def _candidates(rollouts: Sequence[Rollout], members: list[int], rng: random.Random) -> list[int]:
    """A family's rollouts that may be probes: those of half of its variants in turn, or half of its only variant's."""
    by_variant: dict[str, list[int]] = {}
    for index in _shuffled(rollouts, members, rng):
        if rollouts[index].keeps_answer:
            by_variant.setdefault(rollouts[index].variant, []).append(index)
    variants = list(by_variant.values())
    if len(variants) == 1:
        return variants[0][: len(variants[0]) // 2]
    return _in_turn(variants[: len(variants) // 2])


def _in_turn(queues: list[list[int]]) -> list[int]:
    return [index for turn in zip_longest(*queues) for index in turn if index is not None]


def _shuffled(rollouts: Sequence[Rollout], members: list[int], rng: random.Random) -> list[int]:
    """The members in random order. Those sampled as probes come first: only they have logprobs and forced answers."""
    return sorted(rng.sample(members, len(members)), key=lambda index: rollouts[index].role != PROBE)
