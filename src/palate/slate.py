"""What `recommend` returns, from an engine or over HTTP."""

from typing import Any, NamedTuple

NO_SLATE = "That list has no slate, since the store could not be written. Record what happened as an event instead."
Reason = dict[str, Any]
"""Its `kind`, its `weight` in the score, a `text` to show, and the `items` or the `attribute` and `value` it names."""


class Slate(NamedTuple):
    """One list that was shown. Its `id` goes back with the feedback."""

    id: str | None  # None if the store could not be written
    items: list[str]
    scores: list[float]
    personalised: bool  # False if the list owes nothing to who this user is, or what they did
    reasons: list[list[Reason]] | None = None  # for each item, the largest first; if asked for
    arm: str | None = None  # its letter while an experiment runs, or "holdout"
    fields: list[dict[str, Any]] | None = None  # for each item, those of its attributes that were asked for
    counts: list[int | None] | None = None  # for each item, its different users within the `window`; None for a pin

    def as_json(self) -> dict[str, Any]:
        answer = {"slate": self.id, "items": self.entries(), "personalised": self.personalised}
        return answer | {"arm": self.arm} if self.arm else answer

    def as_public_json(self) -> dict[str, Any]:
        """For a browser: scores would show what a placement ranks by, and an arm would let it rig an experiment."""
        entries = [{name: value for name, value in entry.items() if name != "score"} for entry in self.entries()]
        return {"slate": self.id, "items": entries, "personalised": self.personalised}

    def entries(self) -> list[dict[str, Any]]:
        """Each `item` with its `score`, and its `fields`, `reasons` and `count` if there are any."""
        rows = [{"item": item, "score": score} for item, score in zip(self.items, self.scores, strict=True)]
        for name, column in ("fields", self.fields), ("reasons", self.reasons), ("count", self.counts):
            rows = [row | {name: own} for row, own in zip(rows, column, strict=True)] if column else rows
        return rows
