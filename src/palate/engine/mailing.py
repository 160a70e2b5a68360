"""Many users' lists at once."""

import time
from collections import defaultdict
from collections.abc import Collection

import polars as pl

from palate.engine.slates import Recommend
from palate.engine.transactions import Transactions
from palate.errors import PalateError
from palate.ranking.request import Request
from palate.store.records import Shown

_LISTS_A_COMMIT = 100
_COLUMNS = {"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float64, "slate": pl.String}


def _shown_lately(
    transactions: Transactions, users: Collection[str], owners: dict[str, str], seconds: float
) -> dict[str, set[str]]:
    shown = defaultdict[str, set[str]](set)
    with transactions.log.reader() as log:
        for _, _, slate in log.slates_since(round((time.time() - seconds) * 1e6)):
            assert isinstance(slate, Shown)
            if slate.user and (user := owners.get(slate.user, slate.user)) in users and "of" not in slate.request:
                shown[user].update(slate.items)
    return shown


def lists_for(
    transactions: Transactions, users: list[str] | None, request: Request, not_shown_for: float | None
) -> pl.DataFrame:
    """For every user of the store by default. `not_shown_for` is in seconds."""
    with transactions.view() as replayed:
        owners = replayed.state.identities.owners()
        users = [user for _, user in replayed.state.named_users()] if users is None else users
    people = {owners.get(user, user) for user in users}
    shown = _shown_lately(transactions, people, owners, not_shown_for) if not_shown_for else {}

    def asked(user: str) -> Recommend:
        exclude = sorted(shown.get(owners.get(user, user), ())) or None
        return Recommend(user, request._replace(exclude=exclude, is_mailing=True), seen=False)

    frames = [pl.DataFrame(schema=_COLUMNS)]
    for at in range(0, len(users), _LISTS_A_COMMIT):
        group = users[at : at + _LISTS_A_COMMIT]
        slates = transactions.commit_all(list(map(asked, group)))
        if error := next((slate for slate in slates if isinstance(slate, PalateError)), None):
            raise error
        rows = [
            (user, rank, item, score, slate.id)
            for user, slate in zip(group, slates, strict=True)
            for rank, (item, score) in enumerate(zip(slate.items, slate.scores, strict=True), 1)
        ]
        frames.append(pl.DataFrame(rows, _COLUMNS, orient="row"))
    return pl.concat(frames)
