"""What a report of clicks and ratings says about each item of a slate."""

from palate.errors import DataError, brief
from palate.kernels.contract import CLICKED, SKIPPED, UNSEEN
from palate.store.records import Entry, Feedback, Shown


def merge(
    shown: Entry,
    earlier: Feedback | None,
    clicked: list[str],
    ratings: dict[str, float],
    seen: int | None,
) -> Feedback | None:
    """The slate's feedback with this report added to it, or None if the report says nothing new.

    A rated item counts as clicked. Items above the last click were skipped, and those below it unseen. With no
    click at all, the first `seen` were skipped. Nothing is ever taken back, but a click replaces a skip.
    """
    slate = shown.record
    assert isinstance(slate, Shown)
    items = slate.items
    outcomes = list(earlier.outcomes) if earlier else [UNSEEN] * len(items)
    stars: list[float | None] = list(earlier.ratings) if earlier else [None] * len(items)
    for item in *clicked, *ratings:
        if item not in items:
            raise DataError(
                f"The item {brief(item)} was not in this slate. Use `record` for what happened outside a list."
            ).at("ratings" if item in ratings else "clicked")
        position = items.index(item)
        outcomes[position], stars[position] = CLICKED, ratings.get(item, stars[position])
    if CLICKED in outcomes:
        seen = len(items) - outcomes[::-1].index(CLICKED)
    outcomes[:seen] = [outcome or SKIPPED for outcome in outcomes[:seen]]
    had, rated = (earlier.outcomes, earlier.ratings) if earlier else (None, None)
    if (outcomes, stars) == (had, rated):
        return None
    about = slate.user, shown.offset, slate.token, slate.policy
    return Feedback(
        *about, items, outcomes, stars, had, rated, shown.time,
        slate.request.get("context"), slate.arm, slate.placement, slate.source, slate.features,
        shown_for=slate.request.get("time"), pair=slate.pair, teams=slate.teams,
    )  # fmt: skip
