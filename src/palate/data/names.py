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


def _names(things: str) -> set[str]:
    return {thing + end for thing in things.split() for end in ("name", "title")}


ORDERS = _ids("order invoice basket transaction")
UNIT_PRICES = {"price", "unitprice", "lineitemprice", "productprice", "itemprice"}
OPTIONAL = "value", "order", "duration"  # roles whose column, if it was only guessed, is left out rather than refused
VISITORS = {"anonymousid", "userpseudoid", "domainuserid", "cookieid", "cookie"}  # who it is, before they sign in
SESSIONS = {"sessionid", "session"}
MISSING = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N", "undefined", "None", "NaN", "nan", "(not set)"]
GORSE_KINDS = "feedbacktype"  # the column by which its exports are known
TITLES = [{"title"}, {"name"}, _names(f"{_ITEMS} prod lineitem") | {"displayname", "headline"}, {"description"}]
HIDDEN = {"hidden", "ishidden"}  # the opposite of available
NOT_SET = "(not set)"  # how Google Analytics writes no id

_ACTS = "event order invoice purchase review rating transaction unixreview"
# For each role, names from the surest to the least sure.
TIERS: dict[str, list[set[str]]] = {
    "user": [
        _ids(_USERS) | {"user", "uid", "custid"},
        {*_USERS.split(), "username", "customername"},
        VISITORS,
        SESSIONS | {"email"},
        {"customeremail"},
    ],
    "item": [
        _ids(_ITEMS) | {"item", "iid", "sku", "skuid", "stockcode", "isbn", "asin"},
        {*_ITEMS.split(), "parentasin", "lineitemsku", "variantsku"},
        {"title"} | _names(f"{_ITEMS} lineitem"),
    ],
    "rating": [
        {"rating", "ratings", "ratingvalue", *(thing + "rating" for thing in f"{_ITEMS} user star review".split())},
        {"stars", "score", "grade", "overall", "reviewscore"},
        {"vote"},
    ],
    "time": [
        {"time", "timestamp", "datetime", "date", "ts", "eventtime", "unixtime", "epoch"},
        {"createdat", "created", "ratedat", "occurredat", "purchasedat", "when"}
        | {act + end for act in _ACTS.split() for end in ("date", "time", "timestamp", "datetime")},
        {"tdat", "timestampms", "timems", "originaltimestamp", "derivedtstamp"},
        {"collectortstamp"},
    ],
    "kind": [
        {"ecommerceactiontype"},
        {"kind", "eventtype", "eventkind", "event", "action", "interaction", "interactiontype"},
        {"eventname", GORSE_KINDS, "actiontype", "behaviortype", "behaviourtype", "behavior", "behaviour"},
    ],
    "count": [
        {"count", "plays", "playcount", "quantity", "qty"},
        {"weight"},
        {"lineitemquantity", "productquantity", "hours", "hoursplayed", "playtime", "listencount"},
    ],
    "id": [{"eventid"}, {"messageid"}],
    "propensity": [{"propensity", "propensityscore"}],
    "value": [{"value", "eventvalue", "revenue", "itemrevenue", "linetotal"}, UNIT_PRICES],
    "order": [{"order"}, ORDERS],
    "label": [{"label", "click", "clicked", "isclick", "isclicked"}],
    "duration": [{"duration", "dwell", "dwelltime", "timespent", "timeonpage", "durationseconds"}],
}

_KNOWN = {name for role, tiers in TIERS.items() if role not in (*OPTIONAL, "label") for tier in tiers for name in tier}


def plain(name: str) -> str:
    """A name without case, punctuation or a trailing remark: `User ID` and `user_id:token` are `userid`."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)[(:\[].*", "", name)).casefold()


def spellings_of(name: str) -> list[str]:
    """Its plain form, and for a dotted path, those of its last two parts and of its last."""
    parts = name.split(".")
    return [plain("".join(parts[-n:])) for n in (len(parts), 2, 1)]


def count_names(cells: list[str], named: set[str]) -> int:
    """How many of a row's cells are known column names, or among those that the caller `named`."""
    return sum(plain(cell[:200]) in _KNOWN or cell.strip() in named for cell in cells)
