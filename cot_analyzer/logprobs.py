"""One shape for the top-k logprobs that engines and files give in many."""

from collections.abc import Sequence

import numpy as np

from cot_analyzer.records import Floats

# Servers write -inf as -9999.
MASKED_AT = -9999.0
# Rounding can push the logprob of a certain token a little above zero.
MAX_LOGPROB = 1e-3
# Two million positions with 50 candidates. One very wide row would otherwise multiply the memory of all.
MAX_CELLS = 10**8


def padding(positions: int, width: int) -> Floats:
    if positions * width > MAX_CELLS:
        raise OverflowError(f"{positions:,} positions with up to {width:,} candidates are too many")
    return np.full((positions, width), np.nan)


def pad_rows(rows: Sequence[Sequence[float | None] | None]) -> Floats:
    """Ragged rows as a matrix, padded with NaN."""
    widths = {len(row) if row else 0 for row in rows}
    matrix = padding(len(rows), max(widths, default=0))
    if len(widths) == 1 and matrix.size:
        matrix[:] = rows
        return matrix
    for position, row in enumerate(rows):
        if row:
            matrix[position, : len(row)] = np.asarray(row, dtype=np.float64)
    return matrix


def clean_sampled(logprobs: Floats) -> Floats | None:
    """The sampled tokens' logprobs with NaN for masked ones; None if nothing is left."""
    known = logprobs > MASKED_AT
    return np.where(known, logprobs, np.nan) if known.any() else None


def clean_top(matrix: Floats) -> Floats | None:
    """Rows sorted best first, with -inf for masked candidates; None if nothing is left."""
    if _is_clean(matrix):
        return matrix
    top = np.where(matrix > MASKED_AT, matrix, -np.inf)
    if not np.isfinite(top).any():
        return None
    if _leads_with_sample(top):
        top = top[:, 1:]
    return -np.sort(-top, axis=1)


def _is_clean(top: Floats) -> bool:
    """Whether the top logprobs need no cleaning.

    Sorted and complete, as rollouts are stored. Flat form is too if the sample is always the best token.
    """
    if top.shape[1] < 2 or not top.size or not (top[:, -1] > MASKED_AT).all() or np.isposinf(top[:, 0]).any():
        return False
    return bool((top[:, :-1] >= top[:, 1:]).all() and (top[:, 0] == top[:, 1]).mean() < 0.5)


def _leads_with_sample(top: Floats) -> bool:
    """Whether rows are in vLLM's flat form: the sample, then the top k, which usually holds it again.

    A tie looks like that at one position, but not at most of them. Rows that could be whole distributions
    as they stand, and never repeat anything but their best value, are taken as ties.
    """
    if top.shape[1] < 2:
        return False
    first, rest = top[:, :1], top[:, 1:]
    repeated = ((rest == first) & np.isfinite(first)).any(axis=1)
    in_form = (repeated | (first[:, 0] <= rest[:, -1])).all() and (rest[:, :-1] >= rest[:, 1:]).all()
    not_ties = (np.exp(top).sum(axis=1) > 1.01).any() or (first[:, 0] < rest[:, 0]).any()
    return bool(in_form and not_ties and repeated.mean() >= 0.5)
