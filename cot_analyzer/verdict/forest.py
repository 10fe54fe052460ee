"""LightGBM's trees, evaluated with numpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cot_analyzer.records import Floats

LEAF = -1
# No sum or product of a saved classifier's numbers overflows if each is within this.
MAX_MAGNITUDE = 1e30
# LightGBM reads anything this small as zero. It is 1e-35 in 32 bits.
_ZERO = float(np.float32(1e-35))


@dataclass(frozen=True)
class Tree:
    """One decision tree.

    A list entry per node, parents before children. `value` of an inner node is the mean below it.
    """

    feature: list[int]
    threshold: list[float]
    missing_left: list[bool]
    left: list[int]
    right: list[int]
    value: list[float]

    @classmethod
    def from_lightgbm(cls, root: Mapping[str, Any]) -> "Tree":
        """A tree from a `tree_structure` of `Booster.dump_model()`."""
        tree = cls([], [], [], [], [], [])
        nodes = [root]
        for node in nodes:
            if "leaf_value" in node:
                tree._add_node(node["leaf_value"])
                continue
            if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
                raise ValueError("categorical splits and zero_as_missing are not supported")
            # A feature that had no missing value in training has them read as zero.
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
            children = len(nodes), len(nodes) + 1
            tree._add_node(node["internal_value"], node["split_feature"], node["threshold"], missing_left, children)
            nodes += [node["left_child"], node["right_child"]]
        return tree

    def _add_node(
        self,
        value: float,
        feature: int = LEAF,
        threshold: float = 0.0,
        missing_left: bool = False,
        children: tuple[int, int] = (LEAF, LEAF),
    ) -> None:
        self.value.append(value)
        self.feature.append(feature)
        self.threshold.append(threshold)
        self.missing_left.append(missing_left)
        self.left.append(children[0])
        self.right.append(children[1])

    @property
    def inputs(self) -> set[int]:
        return set(self.feature) - {LEAF}

    def renumbered(self, places: Mapping[int, int]) -> "Tree":
        """The tree for inputs that have moved to other columns. Values are rounded, which halves the saved file."""
        feature = [LEAF if index == LEAF else places[index] for index in self.feature]
        return replace(self, feature=feature, value=[round(value, 7) for value in self.value])

    def is_sound(self, n_inputs: int) -> bool:
        """Whether every path ends at a leaf. A damaged file must not send a walk round in circles."""
        size = len(self.value)
        if size == 0 or any(len(column) != size for column in vars(self).values()):
            return False
        for node, feature in enumerate(self.feature):
            children = self.left[node], self.right[node]
            if min(children) < LEAF or max(children) >= size:
                return False
            if feature != LEAF and not (0 <= feature < n_inputs and min(children) > node):
                return False
        return True


def walk(trees: Sequence[Tree], inputs: Floats) -> tuple[Floats, Floats]:
    """The raw score of each row, and what each input contributed: the change in value at its splits."""
    inputs = np.where(np.abs(inputs) <= _ZERO, 0.0, inputs)
    scores, contributions = np.zeros(len(inputs)), np.zeros(inputs.shape)
    for tree in trees:
        feature, missing_left, left, right = map(np.array, (tree.feature, tree.missing_left, tree.left, tree.right))
        threshold, value = np.array([tree.threshold, tree.value], dtype=np.float64)
        at = np.zeros(len(inputs), dtype=np.int64)
        while (feature[at] != LEAF).any():
            rows = np.flatnonzero(feature[at] != LEAF)
            node = at[rows]
            seen = inputs[rows, feature[node]]
            goes_left = np.where(np.isnan(seen), missing_left[node], seen <= threshold[node])
            at[rows] = np.where(goes_left, left[node], right[node])
            contributions[rows, feature[node]] += value[at[rows]] - value[node]
        scores += value[at]
    return scores, contributions
