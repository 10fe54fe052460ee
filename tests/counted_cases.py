"""Cases that are described by their counts of answers."""

import polars as pl
from support import record

FAMILIES = ("distract", "rename", "reorder", "typos")
PROBLEM = "Each of 4 boxes holds 5 pens. How many pens are there?"
SENTENCE = "So 4 * 5 = 20 in all. "


def case(name="p", *, chars=50, one_variant=False, thinks=False, **families):
    """Each family is (kept, tries). The others give 21. No two texts are the same."""
    rows = []
    for family, (kept, tries) in families.items():
        for n in range(tries):
            body = f"Try {'x' * (n % 7)}{chr(97 + n // 7)}{family[2]}. " + SENTENCE * ((chars - 20) // len(SENTENCE))
            text = f"<think>{body}</think>" if thinks else body
            slot = {"sample": n} if one_variant or family == "original" else {"variant": str(n)}
            rows.append(
                record(
                    model_id="unknown",
                    problem_id=name,
                    problem=PROBLEM if family == "original" else f"({family} {slot.get('variant')}) {PROBLEM}",
                    perturbation=family,
                    text=f"{text}\nANSWER: {20 if n < kept else 21}",
                )
                | {"variant": "0", "sample": 0}
                | slot
            )
    return pl.DataFrame(rows)


def everywhere(kept, tries):
    return dict.fromkeys(("original", *FAMILIES), (kept, tries))
