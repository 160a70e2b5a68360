"""A request for a list. `request_checks.py` makes one of a caller's arguments."""

from typing import Annotated, Any, NamedTuple, Self

from palate.data.limits import MAX_K
from palate.options import Option

VIEWED = "item"  # the name, in a context, of the item or items being viewed
DEFAULT_K = 10
MAX_FIELDS = 50
MAX_FILTER = 1_000_000  # items among `candidates`, and among `exclude`


class Request(NamedTuple):
    """`k` is None only while a placement or an earlier page has yet to decide it."""

    k: Annotated[int | None, Option("How many items; 10 by default, and in a search all the candidates.", 1, MAX_K)] = (
        None
    )
    candidates: Annotated[
        list[str] | None, Option("The only items to consider.", high=MAX_FILTER, flag="--candidate", metavar="ID")
    ] = None
    exclude: Annotated[
        list[str] | None, Option("Items to leave out.", high=MAX_FILTER, flag="--exclude", metavar="ID")
    ] = None
    where: Annotated[
        dict[str, Any] | None,
        Option("For each attribute a value, or some of eq, ne, in, not_in, lt, lte, gt and gte; and $or."),
    ] = None
    context: Annotated[
        dict[str, Any] | None, Option("Such as the device. Its `item` is the one being viewed, or a list of some.")
    ] = None
    diversity: Annotated[
        float | None, Option("From 0 to 1: trades score for items unlike each other.", 0, 1, flag="--diversity")
    ] = None
    cap: Annotated[dict[str, int] | None, Option("For each attribute, the most items that may share a value.")] = None
    explain: Annotated[bool | None, Option("Adds each item's reasons.", flag="--explain")] = None
    time: Annotated[int | None, Option("When the list is for, as ISO 8601 or epoch seconds; now by default.")] = None
    placement: Annotated[
        str | None, Option("Where the list is shown; home by default.", flag="--placement", metavar="NAME")
    ] = None
    after: Annotated[
        str | None,
        Option("The slate that was the page before, whose arguments stay.", flag="--after", metavar="SLATE"),
    ] = None
    fields: Annotated[
        list[str] | None,
        Option("Attributes to return with each item.", high=MAX_FIELDS, flag="--field", metavar="NAME"),
    ] = None
    query: Annotated[str | None, Option("Words to search the catalogue for.", flag="--query", metavar="TEXT")] = None
    of: Annotated[
        str | None,
        Option("An attribute, such as brand, whose values are listed in place of items.", flag="--of", metavar="NAME"),
    ] = None
    window: Annotated[
        str | None,
        Option("For trending: the top by different users in this long, such as 24h.", flag="--window", metavar="TIME"),
    ] = None
    is_public: bool | None = None  # only public attributes may be searched
    is_on_page: bool | None = None  # it depends on the other shelves of its page
    earlier: list[str] | None = None  # the items of a feed's earlier pages
    is_mailing: bool | None = None  # it will be read in the coming days, and not now

    @property
    def placement_name(self) -> str:
        return self.placement or "home"

    @property
    def viewed(self) -> list[str]:
        return self.context.get(VIEWED, []) if self.context else []

    @property
    def circumstances(self) -> dict[str, Any]:
        """The rest of the context."""
        return {name: value for name, value in self.context.items() if name != VIEWED} if self.context else {}

    @property
    def is_varied(self) -> bool:
        return bool(self.diversity or self.cap)

    def given(self) -> dict[str, Any]:
        """The fields that are set, as a slate logs them."""
        return {name: value for name, value in zip(self._fields, self, strict=True) if value is not None}

    def over(self, defaults: Self) -> Self:
        return defaults._replace(**self.given())
