"""From a caller's arguments to a request that is known to be good."""

from collections.abc import Mapping
from typing import Any

from palate.data.attributes import as_scalar
from palate.data.dates import check_period
from palate.data.ids import as_id, as_ids
from palate.data.limits import CONTEXT_TEXT, MAX_K
from palate.data.options import Checks
from palate.data.text import is_unspaced, plain_words
from palate.data.times import check_time
from palate.data.where import MAX_CONDITIONS, check_where
from palate.errors import DataError, SettingError, brief
from palate.kernels.links import MAX_CONTEXT
from palate.ranking.request import DEFAULT_K, VIEWED, Request
from palate.settings import whole

MAX_VIEWED = 200
MAX_QUERY, MAX_QUERY_WORDS = 300, 32  # characters; and different words, in scripts that space them
MAX_EARLIER = 2_000  # items on the earlier pages of a feed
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


def check_cap(cap: Any) -> dict[str, int]:
    if not isinstance(cap, Mapping) or len(cap) > MAX_CONDITIONS:
        raise DataError(f"cap must map at most {MAX_CONDITIONS} attributes to counts, like {{'brand': 2}}.")
    return {as_id("attribute name", name): whole(f"The cap on {brief(name)}", n, 1, MAX_K) for name, n in cap.items()}


def check_query(query: Any) -> str:
    if not isinstance(query, str) or len(query) > MAX_QUERY:
        raise DataError(f"The query must be text of at most {MAX_QUERY} characters, unlike {brief(query)}.")
    text = str(as_scalar("The query", query))
    if sum(not is_unspaced(word) for word in set(plain_words(text))) > MAX_QUERY_WORDS:
        raise DataError(f"The query has over {MAX_QUERY_WORDS} words, which is the limit.")
    return text


def check_window(window: Any) -> str:
    return f"{check_period('window', window):.0f}s"


REQUEST_CHECKS = Checks(
    Request,
    "argument of a request",
    where=check_where,
    context=check_context,
    cap=check_cap,
    time=check_time,
    explain=bool,
    query=check_query,
    window=check_window,
)


def check_request(k: Any = None, **given: Any) -> Request:
    if not given and type(k) is int and 0 < k <= MAX_K:  # most requests, and it is quick
        return Request(k)
    return completed(Request(**REQUEST_CHECKS(given | {"k": k})))


def completed(request: Request) -> Request:
    """Of a request whose fields are each known to be good: with its default length, and without empty settings."""
    k = request.k or (None if request.placement or request.after else DEFAULT_K)
    if (request.is_varied or request.explain) and (k or 0) > MAX_TAILORED:
        raise SettingError(f"With diversity, cap or explain, k is at most {MAX_TAILORED}, not {k}.").at("k")
    if request.of and (request.is_varied or request.explain or request.fields):
        raise SettingError("A list of values takes no diversity, cap, explain or fields.").at("of")
    if not (request.placement or request.after) and (request.window or request.query is not None):
        request = request._replace(placement="trending" if request.window else "search")
    return request._replace(
        k=k, diversity=request.diversity or None, cap=request.cap or None, explain=request.explain or None
    )


def next_page(request: Request, previous: Request, shown: list[str]) -> Request:
    """It keeps whatever it does not set itself of the `previous` page's request, but for the time."""
    if len(earlier := [*(previous.earlier or ()), *shown]) > MAX_EARLIER:
        raise DataError(f"A feed ends after {MAX_EARLIER:,} items. Ask for a first page again.").at("after")
    return completed(request.over(previous._replace(time=None, earlier=earlier, is_on_page=None)))
