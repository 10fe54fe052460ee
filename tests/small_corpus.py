"""The small corpus that tests share. `conftest.py` has its features and labels, and a classifier trained on them."""

import random

import polars as pl
from support import record

GROUPS = ["stability", "structure", "grounding"]
OPENINGS = {"original": "What", "typos": "Waht", "distract": "It rains. What"}


def corpus(cases, seed=0):
    """Even-numbered problems are robust. On the others, variants mostly go wrong."""
    rng = random.Random(seed)
    return pl.DataFrame(
        record(
            problem_id=f"p{case}",
            problem=f"{OPENINGS[family]} is {case} + {'1' * (case * 7 % 5 + 1)}?",
            perturbation=family,
            sample=sample,
            gold="7",
            text="So it goes. " * rng.randint(1, 9) + f"ANSWER: {8 if wrong else 7}",
        )
        for case in range(cases)
        for family in ("original", "typos", "distract")
        for sample in range(6)
        for wrong in [case % 2 and family != "original" and rng.random() < 0.8]
    )
