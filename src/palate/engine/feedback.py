"""What a report of clicks and ratings says about each item of a slate."""

from palate.errors import DataError, brief
from palate.kernels.contract import CLICKED, SKIPPED, UNSEEN
from palate.store.records import Entry, Feedback, Shown, ValueFeedback


def _outcomes(
    items: list[str], earlier: list[int] | None, clicked: list[str], ratings: dict[str, float], seen: int | None
) -> list[int]:
    """A rated item counts as clicked. Items above the last click were skipped, and those below it unseen.

    With no click at all, the first `seen` were skipped. Nothing is ever taken back, but a click replaces a skip.
    """
    outcomes = list(earlier or [UNSEEN] * len(items))
    for item in *clicked, *ratings:
        if item not in items:
            raise DataError(
                f"The item {brief(item)} was not in this slate. Use `record` for what happened outside a list."
            ).at("ratings" if item in ratings else "clicked")
        outcomes[items.index(item)] = CLICKED
    if CLICKED in outcomes:
        seen = len(items) - outcomes[::-1].index(CLICKED)
    outcomes[:seen] = [outcome or SKIPPED for outcome in outcomes[:seen]]
    return outcomes


def merge_for_values(
    offset: int, slate: Shown, earlier: ValueFeedback | None, clicked: list[str], seen: int | None
) -> ValueFeedback | None:
    """As `merge`."""
    had = earlier.outcomes if earlier else None
    if (outcomes := _outcomes(slate.items, had, clicked, {}, seen)) == had:
        return None
    return ValueFeedback(slate.user, offset, slate.request["of"], slate.items, outcomes, had, slate.placement)


def merge(
    shown: Entry,
    earlier: Feedback | None,
    clicked: list[str],
    ratings: dict[str, float],
    seen: int | None,
) -> Feedback | None:
    """The slate's feedback with this report added to it, or None if the report says nothing new."""
    slate = shown.record
    assert isinstance(slate, Shown)
    items = slate.items
    outcomes = _outcomes(items, earlier.outcomes if earlier else None, clicked, ratings, seen)
    stars: list[float | None] = list(earlier.ratings) if earlier else [None] * len(items)
    stars = [ratings.get(item, own) for item, own in zip(items, stars, strict=True)]
    had, rated = (earlier.outcomes, earlier.ratings) if earlier else (None, None)
    if (outcomes, stars) == (had, rated):
        return None
    about = slate.user, shown.offset, slate.token, slate.policy
    return Feedback(
        *about, items, outcomes, stars, had, rated, shown.time,
        slate.request.get("context"), slate.arm, slate.placement, slate.source, slate.features,
        shown_for=slate.request.get("time"), pair=slate.pair, teams=slate.teams, query=slate.request.get("query"),
    )  # fmt: skip
