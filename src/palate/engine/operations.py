"""The engine's writes, but for those of `recording`. Each function returns what a transaction will run."""

from typing import Any

from palate.data.ids import as_id
from palate.data.limits import MAX_K
from palate.data.names import MISSING
from palate.engine.browsers import Browser
from palate.engine.changes import history
from palate.engine.slates import Recommend
from palate.engine.state.identities import MAX_ALIASES
from palate.engine.transaction import Operation, Transaction
from palate.errors import ConflictError, DataError, SettingError, brief
from palate.ranking.page import MAX_SHELVES
from palate.ranking.placements.settings import BUILT_IN, MAX_PLACEMENTS
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.request_checks import completed
from palate.store.records import Merge, PlacementChange


def recommend(user: Any, request: Request, seen: bool = True) -> Recommend:
    return Recommend(None if user is None else as_id("user", user), request, seen)


def page(user: str | None, shelves: list[Request], common: Request, browser: Browser | None = None) -> list[Recommend]:
    """`common` has the arguments that a shelf does not give itself. Neither is `completed` yet."""
    if not 0 < len(shelves) <= MAX_SHELVES:
        raise DataError(f"A page has 1 to {MAX_SHELVES} shelves, not {len(shelves):,}.").at("shelves")
    requests, token = [completed(shelf.over(common)._replace(is_on_page=True)) for shelf in shelves], object()
    if sum(request.k or DEFAULT_K for request in requests) > MAX_K:
        raise DataError(f"A page may hold {MAX_K:,} items in all.").at("shelves")
    return [Recommend(user, request, browser=browser, page=token) for request in requests]


def merge_visitor(visitor: str, user: str, browser: Browser | None = None) -> Operation[bool]:
    """Its answer is whether they were two until now."""

    if not {visitor, user}.isdisjoint(MISSING):
        raise DataError("A merge needs two real ids. One of these is how a program spells none.").at("user")

    def join(transaction: Transaction) -> bool:
        if browser:
            browser.merge(transaction.replayed.state, visitor, user)
        identities = transaction.replayed.state.identities
        pending = {own.visitor: own.user for _, _, own in transaction.entries if isinstance(own, Merge)}

        def owner(id: str) -> str:
            id = identities.owner(id)
            return owner(pending[id]) if id in pending else id

        if owner(visitor) == (target := owner(user)):
            return False
        if owner(visitor) != visitor:
            raise DataError(
                f"The visitor {brief(visitor)} is already part of another user. Give a new id after each sign-out."
            ).at("visitor")
        if len(identities.aliases(target)) + len(identities.aliases(visitor)) >= MAX_ALIASES:
            raise DataError(f"A user may have {MAX_ALIASES:,} merged ids, and this one would have more.").at("user")
        transaction.append(Merge(target, visitor))
        return True

    return join


def _check_version(transaction: Transaction, name: str, version: int | None) -> None:
    if version not in (None, current := transaction.replayed.state.placements.version(name)):
        problem = "was deleted" if not current else "exists already" if not version else "was changed by someone else"
        raise ConflictError(f"The placement {brief(name)} {problem}, so nothing was changed. Open it again.").at(
            "version"
        )


def _change_placement(transaction: Transaction, name: str, settings: dict[str, Any] | None) -> None:
    before = transaction.replayed.state.placements.settings.get(name)
    transaction.append(PlacementChange(name, settings))
    transaction.append(history.of_placement(name, before and before._asdict(), settings))


def put_placement(name: str, given: dict[str, Any], version: int | None = None) -> Operation[None]:
    """`given` are checked settings. Those left out are a built-in placement's first ones, or else those of `home`."""

    def change(transaction: Transaction) -> None:
        state = transaction.replayed.state
        _check_version(transaction, name, version)
        if name not in state.placements.settings and len(state.placements.settings) >= MAX_PLACEMENTS + len(BUILT_IN):
            raise SettingError(f"A store may have {MAX_PLACEMENTS} placements of its own. Delete one first.").at("name")
        placement = state.placement_from(BUILT_IN.get(name, BUILT_IN["home"]), given)
        _change_placement(transaction, name, placement._asdict())

    return change


def delete_placement(name: str, version: int | None = None) -> Operation[bool]:
    def change(transaction: Transaction) -> bool:
        _check_version(transaction, name, version)
        if exists := name in transaction.replayed.state.placements.settings:
            _change_placement(transaction, name, None)
        return exists

    return change
