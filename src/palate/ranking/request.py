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
"""`k`, and those of the other arguments of `check_request` that were given."""

VIEWED = "item"  # the name, in a context, of the item or items being viewed
MAX_VIEWED = 20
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


def viewed_rows(items: Index, request: Request) -> list[int]:
    """Of the viewed items that the store knows."""
    return [row for row in map(items.row, request.get("context", {}).get(VIEWED, ())) if row < len(items)]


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
) -> Request:
    k = k if type(k) is int and 0 < k <= MAX_K else whole("k", k, 1, MAX_K)
    if candidates is exclude is where is context is diversity is cap is time is None and not explain:
        return {"k": k}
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
    )


def new_request(**checked: Any) -> Request:
    """From parts that are each known to be good."""
    request = {name: own for name, own in checked.items() if own or (own is not None and name not in _COSTLY)}
    if request["k"] > MAX_TAILORED and not request.keys().isdisjoint(_COSTLY):
        raise SettingError(f"With diversity, cap or explain, k is at most {MAX_TAILORED}, not {request['k']}.").at("k")
    return request
