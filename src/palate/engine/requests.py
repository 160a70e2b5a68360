"""A request for a list, checked and in the form that is logged."""

from collections.abc import Mapping
from typing import Any

from palate.data.attributes import as_scalar
from palate.data.catalogue import MAX_CONDITIONS, check_where
from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_K
from palate.errors import DataError, SettingError, brief
from palate.kernels.contexts import MAX_CONTEXT
from palate.settings import number, whole

Request = dict[str, Any]
"""`k`, and those of `candidates`, `exclude`, `where`, `context`, `diversity`, `cap` and `explain` that were given."""

VIEWED = "item"  # the name, in a context, of the item or items being viewed
MAX_VIEWED = 20
CONTEXT_TEXT = 200  # characters of a context's value that count
MAX_FILTER = 1_000_000  # items among `candidates`, and among `exclude`
MAX_TAILORED = 100  # items in a list whose every place costs a scan or a solve


def check_context(context: Any) -> dict[str, Any]:
    if not isinstance(context, Mapping) or len(context) > MAX_CONTEXT:
        raise DataError(f"context must map at most {MAX_CONTEXT} names to values, like {{'device': 'phone'}}.")
    given = {as_id("context name", name): value for name, value in context.items() if value is not None}
    viewed = given.pop(VIEWED, [])
    ids = as_ids(f"context.{VIEWED}", viewed if isinstance(viewed, list | tuple) else [viewed], MAX_VIEWED)
    values = {name: as_scalar(name, value) for name, value in given.items()}
    cut = {name: value[:CONTEXT_TEXT] if isinstance(value, str) else value for name, value in values.items()}
    return cut | ({VIEWED: ids} if ids else {})


def circumstances(context: dict[str, Any]) -> dict[str, Any]:
    """The part of a context that is learned from."""
    return {name: value for name, value in context.items() if name != VIEWED}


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
) -> Request:
    request: Request = {"k": whole("k", k, 1, MAX_K)}
    if candidates is not None:
        request["candidates"] = as_ids("candidates", candidates, MAX_FILTER)
    if exclude is not None:
        request["exclude"] = as_ids("exclude", exclude, MAX_FILTER)
    if where is not None:
        request["where"] = check_where(where)
    if context is not None:
        request["context"] = check_context(context)
    if diversity is not None and number("diversity", diversity, 0, 1):
        request["diversity"] = float(diversity)
    if cap is not None and (caps := check_cap(cap)):
        request["cap"] = caps
    if explain:
        request["explain"] = True
    if request["k"] > MAX_TAILORED and not request.keys().isdisjoint(("diversity", "cap", "explain")):
        raise SettingError(f"With diversity, cap or explain, k is at most {MAX_TAILORED}, not {k}.").at("k")
    return request
