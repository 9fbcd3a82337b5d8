"""Building trees from tests that need several splits, such as membership of a bin."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from recourse_core.models.features import CannotConvert
from recourse_core.models.trees import Split, Tree

# Past about this many nodes, building takes tens of seconds in Python, and so does each refit's.
MOST_NODES = 1_500_000


class Branch(NamedTuple):
    """A tree is a branch or a leaf. The leaves are numbers, or in a test, True and False."""

    split: Split
    left: Any
    right: Any


def branch(split: Split, left: Any, right: Any) -> Any:
    """Two sides that are alike need no split."""
    return left if left == right else Branch(split, left, right)


def by_bin(feature: int, cuts: list[float], outcomes: list[Any]) -> Any:
    """A balanced tree that gives `outcomes[i]` above `cuts[i - 1]` and up to `cuts[i]`. A missing value goes right."""
    changes = [at for at in range(len(cuts)) if outcomes[at] != outcomes[at + 1]]

    def between(first: int, stop: int) -> Any:
        if first == stop:
            return outcomes[changes[first] if first < len(changes) else -1]
        middle = (first + stop) // 2
        return Branch(Split(feature, cuts[changes[middle]]), between(first, middle), between(middle + 1, stop))

    return between(0, len(changes))


def by_code(feature: int, outcomes: list[Any]) -> Any:
    """A balanced tree that gives `outcomes[code]`."""
    groups: dict[Any, list[int]] = {}
    for code, outcome in enumerate(outcomes):
        groups.setdefault(outcome, []).append(code)

    def among(alike: list[tuple[Any, list[int]]]) -> Any:
        if len(alike) == 1:
            return alike[0][0]
        half = len(alike) // 2
        codes = frozenset(code for _, own in alike[:half] for code in own)
        return Branch(Split(feature, codes=codes), among(alike[:half]), among(alike[half:]))

    return among(list(groups.items()))


def with_missing(feature: int, tree: Any, outcome: Any) -> Any:
    """`tree`, which only splits this number, but with this outcome for a missing value."""
    rerouted = _leading_missing_to(outcome, tree, feature)
    return Branch(Split(feature, np.inf), tree, outcome) if rerouted is None else rerouted


def _leading_missing_to(outcome: Any, tree: Any, feature: int) -> Any:
    """None if no bin of `tree` has that outcome."""
    if tree == outcome:
        return tree
    if not isinstance(tree, Branch) or tree.split.feature != feature:
        return None
    if (left := _leading_missing_to(outcome, tree.left, feature)) is not None:
        return Branch(tree.split._replace(missing_left=True), left, tree.right)
    right = _leading_missing_to(outcome, tree.right, feature)
    return None if right is None else Branch(tree.split._replace(missing_left=False), tree.left, right)


class _Range(NamedTuple):
    """The values of a number that can reach a node: above `low`, up to `high`, and perhaps a missing one."""

    low: float = -np.inf
    high: float = np.inf
    has_missing: bool = True

    def __bool__(self) -> bool:
        return self.low < self.high or self.has_missing


class Grower:
    """Grows the trees of one model, without the branches that no row can take.

    `code_counts` has the number of codes of each category that is never missing.
    """

    def __init__(self, code_counts: dict[int, int] | None = None) -> None:
        # For each feature, the values that can reach the node that is being grown.
        self.reaching: dict[int, Any] = {at: frozenset(range(count)) for at, count in (code_counts or {}).items()}
        self.nodes = 0

    def grown(self, node: Any, expand: Callable[[Any], Any]) -> Any:
        """The tree below `node`. `expand` gives a node's leaf value, or a test and the nodes for True and for False."""
        expanded = expand(node)
        if not isinstance(expanded, tuple):
            return expanded
        test, if_true, if_false = expanded
        return self._below(test, if_true, if_false, expand)

    def _below(self, test: Any, if_true: Any, if_false: Any, expand: Callable[[Any], Any]) -> Any:
        if not isinstance(test, Branch):
            return self.grown(if_true if test else if_false, expand)
        split = test.split
        before = self.reaching.get(split.feature, _Range())
        sides = []
        for values, side in zip(_parted(before, split), (test.left, test.right), strict=True):
            if values:
                self.reaching[split.feature] = values
                sides.append(self._below(side, if_true, if_false, expand))
        self.reaching[split.feature] = before
        if len(sides) == 1:
            return sides[0]
        self.nodes += 2
        if self.nodes > MOST_NODES:
            raise CannotConvert(f"on the table's own columns, its trees would have over {MOST_NODES:,} nodes")
        return branch(split, *sides)


def _parted(values: Any, split: Split) -> Iterable[Any]:
    """Those of `values` that go left, and those that go right."""
    if split.codes is not None:
        return (values, values) if isinstance(values, _Range) else (values & split.codes, values - split.codes)
    left = _Range(values.low, min(values.high, split.threshold), values.has_missing and split.missing_left)
    right = _Range(max(values.low, split.threshold), values.high, values.has_missing and not split.missing_left)
    return left, right


def flattened(root: Any) -> Tree:
    """A tree of branches, as arrays."""
    nodes = [root]
    splits = []
    lefts = []
    for node in nodes:  # which grows as it goes
        is_inner = isinstance(node, Branch)
        splits.append(node.split if is_inner else Split(0))
        lefts.append(len(nodes) if is_inner else -1)
        if is_inner:
            nodes += [node.left, node.right]
    return Tree(
        feature=np.array([split.feature for split in splits]),
        threshold=np.array([split.threshold for split in splits]),
        missing_left=np.array([split.missing_left for split in splits]),
        left=np.array(lefts),
        right=np.array(lefts) + 1,
        value=np.array([0.0 if isinstance(node, Branch) else node for node in nodes]),
        left_codes={at: split.codes for at, split in enumerate(splits) if split.codes is not None},
    )
