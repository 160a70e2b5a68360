"""The engine as the service uses it."""

from collections.abc import Callable
from typing import Any, TypeVar

from palate.engine.browsers import Browser, check_filters
from palate.engine.engine import Engine
from palate.engine.merchandising import previewed
from palate.engine.replica.relearning import WarmUp
from palate.files import PathLike
from palate.ranking.placements.settings import check_placement
from palate.ranking.request import Request

T = TypeVar("T")


class ServerEngine(Engine):
    """It relearns in the background, and the old state serves meanwhile. It also takes requests already checked."""

    checked_onboard, checked_similar = Engine._onboard, Engine._similar

    def __init__(self, store: PathLike, warm_up: WarmUp) -> None:
        self._open(store, {}, warm_up)
        self.transactions = self._transactions

    def look(self, question: Callable[..., T], *arguments: Any) -> T:
        """Ask a function of the latest state."""
        with self._transactions.view() as replayed:
            return question(replayed.state, *arguments)

    def preview(self, user: str | None, request: Request, settings: dict[str, Any], wanted: str | None) -> Any:
        with self._transactions.view() as replayed:
            return previewed(replayed, user, request, check_placement(settings), wanted)

    def admit(self, browser: Browser, user: str | None, request: Request) -> None:
        """Refuse a look-up that a browser may not make."""
        with self._transactions.view() as replayed:
            browser.speak_for(replayed.state, user)
            check_filters(replayed.state, request, replayed.serving.public or ())
