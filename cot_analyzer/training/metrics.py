"""The figures by which a classifier is judged."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cot_analyzer.records import Floats
from cot_analyzer.training.dataset import Dataset

BOOTSTRAPS = 1000
# Large data get fewer, down to a fifth, so that bootstraps times cases stay near this.
MAX_DRAWN_CASES = 2_000_000


def resamples(data: Dataset, seed: int = 0) -> Floats:
    """How often each case is drawn: first all once, then in each bootstrap over problems."""
    names, problem = np.unique(data.groups, return_inverse=True)
    times = min(max(MAX_DRAWN_CASES // len(data), BOOTSTRAPS // 5), BOOTSTRAPS)
    draws = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), times)
    return np.vstack([np.ones(len(data)), draws[:, problem]])


def auroc(scores: Floats, robust: NDArray[np.bool_], strata: NDArray[Any], counts: Floats) -> Floats:
    """Per row of `counts`: over pairs of a robust and a spurious case of one stratum, how often the robust one
    scores higher. A tie counts half, and a case without a score is left out."""
    wins, pairs = np.zeros((2, len(counts)))
    for stratum in np.unique(strata):
        members = (strata == stratum) & ~np.isnan(scores)
        above, below = np.flatnonzero(members & robust), np.flatnonzero(members & ~robust)
        below = below[np.argsort(scores[below])]
        running = np.column_stack([np.zeros(len(counts)), counts[:, below].cumsum(axis=1)])
        lower, upper = (np.searchsorted(scores[below], scores[above], side) for side in ("left", "right"))
        wins += (counts[:, above] * (running[:, lower] + running[:, upper]) / 2).sum(axis=1)
        pairs += counts[:, above].sum(axis=1) * running[:, -1]
    return _ratio(wins, pairs)


def balanced(
    loss: Callable[[Floats, bool], Floats], p_robust: Floats, robust: NDArray[np.bool_], counts: Floats
) -> Floats:
    """The mean of the two classes' mean losses, which is what a test with half of each would give."""
    means = []
    for label in (True, False):
        rows = (robust == label) & ~np.isnan(p_robust)
        means.append(_ratio(counts[:, rows] @ loss(p_robust[rows], label), counts[:, rows].sum(axis=1)))
    return (means[0] + means[1]) / 2


def all_metrics(scores: Floats, p_robust: Floats, data: Dataset, counts: Floats) -> dict[str, Floats]:
    """Each figure for each row of `counts`."""
    return {
        "within_auroc": auroc(scores, data.robust, data.strata, counts),
        "pooled_auroc": auroc(scores, data.robust, np.full(len(data), ""), counts),
        "balanced_accuracy": balanced(lambda p, label: 1.0 * ((p >= 0.5) == label), p_robust, data.robust, counts),
        "brier": balanced(lambda p, label: (p - label) ** 2, p_robust, data.robust, counts),
    }


def with_interval(name: str, draws: Floats) -> dict[str, float | None]:
    """The figure and its 95% bootstrap interval."""
    others = draws[1:][~np.isnan(draws[1:])]
    if np.isnan(draws[0]) or not len(others):
        return dict.fromkeys((name, f"{name}_low", f"{name}_high"))
    low, high = np.percentile(others, [2.5, 97.5]).tolist()
    return {name: float(draws[0]), f"{name}_low": low, f"{name}_high": high}


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
