"""The engine as the service uses it."""

from typing import Any

from palate.engine import lookups
from palate.engine.browsers import Browser, check_filters
from palate.engine.engine import Engine
from palate.engine.replica.relearning import WarmUp
from palate.files import PathLike
from palate.ranking.placements.settings import check_placement
from palate.ranking.request import Request


class ServerEngine(Engine):
    """It relearns in the background, and the old state serves meanwhile. It also takes requests already checked."""

    checked_onboard, checked_similar = Engine._onboard, Engine._similar

    def __init__(self, store: PathLike, warm_up: WarmUp) -> None:
        self._open(store, {}, warm_up)
        self.transactions = self._transactions

    def titled(self, words: str, k: int) -> list[dict[str, Any]]:
        with self._transactions.view() as replayed:
            return lookups.titled(replayed.state, words, k)

    def last_event(self) -> float | None:
        """When the latest event happened, in seconds since 1970."""
        with self._transactions.view() as replayed:
            return lookups.last_event(replayed.state)

    def preview(self, user: str | None, request: Request, settings: dict[str, Any]) -> list[dict[str, Any]]:
        with self._transactions.view() as replayed:
            return lookups.under_placement(replayed, user, request, check_placement(settings))

    def admit(self, browser: Browser, user: str | None, request: Request) -> None:
        """Refuse a look-up that a browser may not make."""
        with self._transactions.view() as replayed:
            browser.speak_for(replayed.state, user)
            check_filters(replayed.state, request, replayed.serving.public or ())
