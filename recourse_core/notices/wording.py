"""From a row of advice to what a template may say: reasons and changes in the lender's words, and nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from recourse_core.data.schema import spelling
from recourse_core.job.wording import Notices, Reason
from recourse_core.notices.values import number_writer, shortened

AdviceRow = Mapping[str, Any]


class Change(NamedTuple):
    """One change, with every value as text. docs/notices.md explains the fields to those who write templates."""

    name: str
    direction: str
    before: str
    after: str
    low: str | None = None
    high: str | None = None
    open: str | None = None


class Option(NamedTuple):
    """One piece of advice: changes that are enough together."""

    changes: list[Change]
    effects: list[Change]
    is_promised: bool
    is_fragile: bool
    is_range_promised: bool


@dataclass(frozen=True)
class Wording:
    notices: Notices
    reasons: Mapping[str, Reason]
    """By the text that the run stored."""
    categories: frozenset[str]
    groups: frozenset[str]
    """Columns that no notice asks to change."""

    def reasons_of(self, stored: Iterable[str]) -> list[Reason]:
        """Without repeats, which arise where columns were given one wording after the run."""
        return list({self.reasons[text].text: self.reasons[text] for text in stored}.values())

    def may_send(self, changes: Iterable[Mapping[str, Any]]) -> bool:
        return not any(change["column"] in self.groups and not change["follows"] for change in changes)

    def options(self, pieces: Sequence[AdviceRow]) -> list[Option]:
        """A person's pieces of advice. One that needs a change to a group's column is left out whole."""
        return [self._option(piece) for piece in pieces if piece["changes"] and self.may_send(piece["changes"])]

    def _option(self, piece: AdviceRow) -> Option:
        shown = [
            change
            for change in piece["changes"]
            if change["column"] in self.notices.columns and change["column"] not in self.groups
        ]
        is_promised = piece["status"] == "advised" and piece["invalidation_bound"] is not None
        changes = [self._change(change) for change in shown if not change["follows"]]
        # What follows from one value of a range would not be true of the others.
        has_range = any(change.low is not None for change in changes)
        effects = [] if has_range else [self._change(change) for change in shown if change["follows"]]
        return Option(
            changes=changes,
            effects=[effect for effect in effects if effect.before != effect.after],
            is_promised=is_promised,
            is_fragile=piece["status"] == "fragile",
            is_range_promised=is_promised and bool(piece.get("promise_holds_in_range")),
        )

    def _change(self, change: Mapping[str, Any]) -> Change:
        column = change["column"]
        name = self.notices.columns[column].name
        if column in self.categories:
            levels = self._levels[column]
            return Change(name, "switch", *(levels.get(change[end], change[end]) for end in ("from", "to")))
        write = self._writers[column]
        before = Decimal(change["from"])
        after = Decimal(change["to"])
        direction = "raise" if after > before else "lower"
        if change["follows"]:
            return Change(name, direction, write(shortened(before)), write(shortened(after)))
        # Shortened, the person's own value could look like the new one, or lie beyond it.
        if (shortened(before) - after) * (before - after) > 0:
            before = shortened(before)
        low = change.get("low")
        high = change.get("high")
        if low is None or high is None or (low == high and not change.get("open")):
            return Change(name, direction, write(before), write(after))
        return Change(
            name, direction, write(before), write(after), write(Decimal(low)), write(Decimal(high)), change.get("open")
        )

    @cached_property
    def _writers(self) -> dict[str, Any]:
        return {column: number_writer(wording, self.notices) for column, wording in self.notices.columns.items()}

    @cached_property
    def _levels(self) -> dict[str, dict[str, str]]:
        """By each spelling that a run may have stored, as with `True` and `true`."""
        return {
            column: {spell(level): words for level, words in wording.levels.items() for spell in (str, spelling)}
            for column, wording in self.notices.columns.items()
        }
