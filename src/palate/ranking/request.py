"""A request for a list, checked and in the form that is logged."""

from collections.abc import Mapping
from typing import Any

from palate.data.attributes import as_scalar
from palate.data.catalogue import MAX_CONDITIONS, check_where
from palate.data.ids import Index, as_id, as_ids
from palate.data.limits import MAX_K
from palate.errors import DataError, SettingError, brief
from palate.kernels.links import MAX_CONTEXT
from palate.settings import number, whole

Request = dict[str, Any]
"""The arguments of `check_request` that were given, and for a later page, the `earlier` pages' items.

It always has `k`, unless a placement or an earlier page is to decide that.
"""

VIEWED = "item"  # the name, in a context, of the item or items being viewed
MAX_VIEWED = 200
MAX_RECENT = 20  # the last of those, which the policy is told of
MAX_EARLIER = 2_000  # items on the earlier pages of a feed
MAX_FIELDS = 50
DEFAULT_K = 10
CONTEXT_TEXT = 200  # characters of a context's value that count
MAX_FILTER = 1_000_000  # items among `candidates`, and among `exclude`
MAX_TAILORED = 100  # items in a list whose every place costs a scan or a solve
_COSTLY = "diversity", "cap", "explain"


def check_context(context: Any) -> dict[str, Any]:
    if not isinstance(context, Mapping) or len(context) > MAX_CONTEXT:
        raise DataError(f"context must map at most {MAX_CONTEXT} names to values, like {{'device': 'phone'}}.")
    given = {as_id("context name", name): value for name, value in context.items() if value is not None}
    viewed = given.pop(VIEWED, [])
    ids = as_ids(f"context.{VIEWED}", viewed if isinstance(viewed, list | tuple) else [viewed], MAX_VIEWED)
    values = {name: as_scalar(name, value) for name, value in given.items()}
    cut = {name: value[:CONTEXT_TEXT] if isinstance(value, str) else value for name, value in values.items()}
    return cut | ({VIEWED: ids} if ids else {})


def learned_context(context: dict[str, Any]) -> dict[str, Any]:
    """The part of a context that is learned from."""
    return {name: value for name, value in context.items() if name != VIEWED}


def viewed_rows(items: Index, request: Request, most: int = MAX_RECENT) -> list[int]:
    """Of the last viewed items that the store knows."""
    return [row for row in map(items.row, request.get("context", {}).get(VIEWED, ())) if row < len(items)][-most:]


def check_cap(cap: Any) -> dict[str, int]:
    if not isinstance(cap, Mapping) or len(cap) > MAX_CONDITIONS:
        raise DataError(f"cap must map at most {MAX_CONDITIONS} attributes to counts, like {{'brand': 2}}.")
    return {as_id("attribute name", name): whole(f"The cap on {brief(name)}", n, 1, MAX_K) for name, n in cap.items()}


def check_request(
    k: Any,
    candidates: Any = None,
    exclude: Any = None,
    where: Any = None,
    context: Any = None,
    diversity: Any = None,
    cap: Any = None,
    explain: Any = False,
    time: int | None = None,
    placement: Any = None,
    after: Any = None,
    fields: Any = None,
) -> Request:
    k = k if k is None or (type(k) is int and 0 < k <= MAX_K) else whole("k", k, 1, MAX_K)
    is_plain = candidates is exclude is where is context is diversity is cap is time is None
    if is_plain and placement is after is fields is None and not explain:
        return {"k": k or DEFAULT_K}
    return new_request(
        k=k,
        candidates=None if candidates is None else as_ids("candidates", candidates, MAX_FILTER),
        exclude=None if exclude is None else as_ids("exclude", exclude, MAX_FILTER),
        where=None if where is None else check_where(where),
        context=None if context is None else check_context(context),
        diversity=None if diversity is None else number("diversity", diversity, 0, 1),
        cap=None if cap is None else check_cap(cap),
        explain=bool(explain),
        time=time,
        placement=None if placement is None else as_id("placement", placement),
        after=None if after is None else as_id("slate", after),
        fields=None if fields is None else as_ids("fields", fields, MAX_FIELDS, "attribute"),
    )


def new_request(**checked: Any) -> Request:
    """From parts that are each known to be good."""
    request = {name: own for name, own in checked.items() if own or (own is not None and name not in _COSTLY)}
    if "k" not in request and request.keys().isdisjoint(("placement", "after")):
        request["k"] = DEFAULT_K
    if request.get("k", 0) > MAX_TAILORED and not request.keys().isdisjoint(_COSTLY):
        raise SettingError(f"With diversity, cap or explain, k is at most {MAX_TAILORED}, not {request['k']}.").at("k")
    return request


def next_page(request: Request, previous: Request, shown: list[str]) -> Request:
    """It keeps whatever it does not set itself of the `previous` page's request, but for the time."""
    if len(earlier := [*previous.get("earlier", ()), *shown]) > MAX_EARLIER:
        raise DataError(f"A feed ends after {MAX_EARLIER:,} items. Ask for a first page again.").at("after")
    return new_request(**previous | {"time": None} | request | {"earlier": earlier})
