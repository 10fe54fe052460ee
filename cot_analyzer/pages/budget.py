"""Allocates a page's bytes to its cases, and a case's to its traces."""

from collections.abc import Sequence

# Generous guesses at compressed sizes. A case that turns out larger is shortened until it fits.
BYTES_PER_CHAR = 1.2
BYTES_PER_ROLLOUT = 400
BYTES_PER_CASE = 3_000
# Real traces seldom pack tighter than this, so a longer first try would be wasted.
MAX_CHARS_PER_BYTE = 3.0
# Taken off the top: the font, the styles and the scripts, and a case's row in the overview.
PAGE_BYTES = 235_000
ROW_BYTES = 1_500
# However large the budget, a case must open quickly.
MAX_CASE_BYTES = 4_000_000
MAX_TRACE_CHARS = 300_000


def estimated_bytes(lengths: Sequence[int]) -> int:
    """About the bytes that a case takes whose traces have these numbers of characters."""
    chars = sum(min(length, MAX_TRACE_CHARS) for length in lengths)
    return BYTES_PER_CASE + BYTES_PER_ROLLOUT * len(lengths) + int(BYTES_PER_CHAR * chars)


def allowances(needs: Sequence[int], page_bytes: int) -> list[int]:
    """Bytes per case. Only the largest cases give way, and what is left over is spread evenly."""
    total = max(page_bytes - PAGE_BYTES - ROW_BYTES * len(needs), 0)
    shares = fair_shares([min(each, MAX_CASE_BYTES) for each in needs], total)
    spare = (total - sum(shares)) // len(needs)
    return [min(share + spare, MAX_CASE_BYTES) for share in shares]


def fair_shares(needs: Sequence[int], total: int) -> list[int]:
    """Max-min fair allocation: min(need, cap) for each, with the highest cap that `total` allows."""
    for served, each in enumerate(sorted(needs)):
        cap = total // (len(needs) - served)
        if each > cap:
            return [min(own, cap) for own in needs]
        total -= each
    return list(needs)
