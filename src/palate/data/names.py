"""The column names that people give to users, items, ratings and times."""

import re

CONTEXT = "context:"  # starts the name of a column of context in a frame of events

TOTALS = "total", "totals", "grandtotal", "sum"  # what a spreadsheet calls its last row

_USERS = "user customer client visitor member account person shopper buyer reviewer listener reader viewer"
_ITEMS = "item product movie film book song track artist album article video content joke game app recipe"


def _ids(things: str) -> set[str]:
    return {thing + end for thing in things.split() for end in ("id", "uuid", "key", "no", "number", "code")} | {
        "id" + thing for thing in things.split()
    }


ORDERS = _ids("order invoice basket transaction")
UNIT_PRICES = {"price", "unitprice"}
OPTIONAL = "value", "order"  # roles whose column, if it was only guessed, is left out rather than refused

# For each role, names from the surest to the least sure. The first tier that matches any column decides.
TIERS: dict[str, list[set[str]]] = {
    "user": [
        _ids(_USERS) | {"user", "uid", "custid"},
        {*_USERS.split(), "username", "customername"},
        {"sessionid", "session", "email"},
    ],
    "item": [
        _ids(_ITEMS) | {"item", "iid", "sku", "skuid", "stockcode", "isbn", "asin"},
        set(_ITEMS.split()),
        {"title", *(thing + end for thing in _ITEMS.split() for end in ("name", "title"))},
    ],
    "rating": [
        {
            "rating",
            "ratings",
            "ratingvalue",
            *(thing + "rating" for thing in f"{_ITEMS} user star review".split()),
        },
        {"stars", "score", "grade", "vote", "overall", "reviewscore"},
    ],
    "time": [
        {"time", "timestamp", "datetime", "date", "ts", "eventtime", "unixtime", "epoch"},
        {"createdat", "created", "ratedat", "occurredat", "purchasedat", "when"}
        | {
            act + end
            for act in (
                "event",
                "order",
                "invoice",
                "purchase",
                "review",
                "rating",
                "transaction",
                "unixreview",
            )
            for end in ("date", "time", "timestamp", "datetime")
        },
    ],
    "kind": [{"kind", "eventtype", "eventkind", "event", "action", "interaction", "interactiontype"}],
    "count": [{"count", "plays", "playcount", "quantity", "qty"}, {"weight"}],
    "id": [{"eventid"}],
    "propensity": [{"propensity", "propensityscore"}],
    "value": [{"value", "revenue", "linetotal"}, UNIT_PRICES],
    "order": [{"order"}, ORDERS],
}

_KNOWN = {name for role, tiers in TIERS.items() if role not in OPTIONAL for tier in tiers for name in tier}


def plain(name: str) -> str:
    """A name without case, punctuation or a trailing remark: `User ID` and `user_id:token` are `userid`."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)[(:\[].*", "", name)).casefold()


def count_names(cells: list[str], named: set[str]) -> int:
    """How many of a row's cells are known column names, or among those that the caller `named`."""
    return sum(plain(cell[:200]) in _KNOWN or cell.strip() in named for cell in cells)
