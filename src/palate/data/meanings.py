"""What each kind of event means: its weight, its sign, and whether it uses the item up."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from palate.data.ids import as_id
from palate.errors import SettingError, brief, unknown
from palate.settings import number

MAX_KINDS = 1000  # that a store defines, and that it gives weights to
MAX_WEIGHT = 1e6
SHORTEST_VIEW = 3.0  # seconds, from which a view shows interest


class Meaning(NamedTuple):
    name: str  # one of `MEANINGS`
    weight: float = 1.0
    sign: int = 1
    uses_up: bool = True
    undoes: str | None = None  # a meaning. Without one, a negative sign is a dislike

    @property
    def is_trade(self) -> bool:
        return "purchase" in (self.name, self.undoes)


MEANINGS = {
    own.name: own
    for own in (
        Meaning("view", 0.5, uses_up=False),
        Meaning("cart", uses_up=False),
        Meaning("wish", uses_up=False),
        Meaning("click"),
        Meaning("like"),
        Meaning("rating"),
        Meaning("purchase"),
        Meaning("dislike", sign=-1),
        Meaning("removal", sign=-1, uses_up=False, undoes="cart"),
        Meaning("unlike", sign=-1, undoes="like"),
        Meaning("refund", sign=-1, undoes="purchase"),
        Meaning("skip", sign=-1, uses_up=False),
        Meaning("ignore", 0.0, uses_up=False),
    )
}
UNKNOWN = Meaning("unknown", 0.0, uses_up=False)
# Beside everyday names, these are the shop events of GA4, Segment, Shopify, Snowplow, Algolia, Google Retail and Meta.
_SPELLINGS = {
    "view": "views viewed pv seen visit visited browse detail details viewdetail detailview viewcart cartviewed "
    "shoppingcartview customize",
    "cart": "add added addcart cartadd addedcart atc basket addbasket addedbasket addbag addedbag checkout "
    "begincheckout addshippinginfo addpaymentinfo checkoutstarted checkoutstart initiatecheckout wishlistaddedcart "
    "paymentinfoentered paymentinfosubmitted",
    "wish": "wishlist addwishlist addedwishlist wishlistadd wishlisted save saved bookmark bookmarked watchlist "
    "addwatchlist addtolist",
    "click": "clicks clicked select tap read play played watch watched listen listened listclick mediaplay "
    "mediacomplete",
    "like": "likes liked love loved fav favorite favourite favorited favourited star starred thumbsup thumbup upvote",
    "rating": "rate rated review reviewed",
    "purchase": "purchases purchased buy bought transaction order ordered ordercompleted completedorder orderplaced "
    "placeorder placedorder checkoutcompleted sale sold conversion converted purchasecomplete inapppurchase "
    "ecommercepurchase appstoresubscriptionconvert appstoresubscriptionrenew",
    "dislike": "dislikes disliked notinterested uninterested hide hidden dismiss dismissed thumbsdown thumbdown "
    "downvote hate hated block",
    "removal": "remove removed removecart removedcart cartremove cartremoval removebasket removebag removewishlist "
    "removedwishlist wishlistremove unsave removelist",
    "unlike": "unliked unfavorite unfavourite unstar",
    "refund": "refunds refunded return returns returned orderrefunded orderreturned cancel cancelled canceled "
    "cancellation ordercancelled ordercanceled chargeback appstorerefund purchaserefund",
    "skip": "skips skipped",
    "ignore": "impression impressions viewlist listview listviewed listfiltered collectionviewed categoryview homeview "
    "search searched searchsubmitted viewsearchresults viewedfilters clickedfilters convertedfilters "
    "viewpromotion selectpromotion promotionviewed promotionclicked promoview promoclick promotionoffered "
    "promotionnotoffered couponentered couponapplied coupondenied couponremoved orderupdated cartshared trnserror "
    "checkoutstep checkoutstepviewed checkoutstepcompleted checkoutcontactinfosubmitted checkoutaddressinfosubmitted "
    "checkoutshippinginfosubmitted",
}
_FILLERS = re.compile(r"products?|items?|page|content|event|from|to(?=cart|ba|w)|objectids|aftersearch")
_COMMON = {spelling: name for name, own in _SPELLINGS.items() for spelling in (name, *own.split())}


def check_kind(kind: Any) -> str:
    return as_id("kind", as_id("kind", kind).lower())  # some letters take two in lower case


def _letters(kind: str) -> str:
    return re.sub(r"[\W_]", "", kind).casefold() or kind


def _common_name(kind: str) -> str | None:
    """`Product Added`, `add_to_cart` and `addtocart` are all "cart"."""
    return _COMMON.get(_FILLERS.sub("", _letters(kind)))


def _check_definition(given: Any) -> dict[str, Any]:
    own = dict(given) if isinstance(given, Mapping) else {"like": given}
    for part in own.keys() - (parts := ("like", "weight", "sign", "uses_up")):
        raise unknown("part of a meaning", part, parts)
    if "like" in own:
        if not (name := _common_name(str(own["like"]))):
            raise unknown("meaning", own["like"], MEANINGS)
        own["like"] = name
    if "weight" in own:
        own["weight"] = number("a weight", own["weight"], 0, MAX_WEIGHT)
    if own.get("sign", 1) not in (1, -1) or not isinstance(own.get("uses_up", True), bool):
        raise SettingError(f"A meaning's sign is 1 or -1, and its uses_up true or false, unlike in {brief(given)}.")
    return own


def check_meanings(meanings: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(meanings, Mapping) or len(meanings) > MAX_KINDS:
        raise SettingError(f"meanings must map at most {MAX_KINDS:,} kinds to meanings, like {{'share': 'like'}}.")
    return {check_kind(kind): _check_definition(own) for kind, own in meanings.items()}


def check_weights(weights: Any) -> dict[str, float]:
    if not isinstance(weights, Mapping) or len(weights) > MAX_KINDS:
        raise SettingError(f"weights must map at most {MAX_KINDS:,} kinds to numbers, such as {{'purchase': 3}}.")
    return {check_kind(kind): number("a weight", weight, 0, MAX_WEIGHT) for kind, weight in weights.items()}


class Meanings:
    """Under a store's settings. A kind that has no meaning, no weight and no common use is `UNKNOWN`."""

    def __init__(self, defined: Mapping[str, Any] | None = None, weights: Mapping[str, float] | None = None) -> None:
        self._defined = {_letters(kind): own for kind, own in (defined or {}).items()}
        self._weights = {_letters(kind): weight for kind, weight in (weights or {}).items()}
        self._found: dict[str, Meaning] = {}

    def knows(self, kind: str) -> bool:
        letters = _letters(kind)
        return letters in self._defined or letters in self._weights or _common_name(kind) is not None

    def weighed_as(self, kind: str) -> list[str]:
        """The names under which a weight applies to a kind, the closest first."""
        own, name = _letters(kind), self._defined.get(_letters(kind), {}).get("like") or _common_name(kind)
        if name is None or "weight" in self._defined.get(own, ()):
            return [own]
        name = MEANINGS[name].undoes or name  # so that it takes back what that gave
        return [own, name, *(other for other in self._weights if _common_name(other) == name)]

    def unused_weights(self, kinds: list[str]) -> list[str]:
        used = {name for kind in kinds for name in self.weighed_as(kind)}
        return [name for name in self._weights if name not in used]

    def of(self, kind: str) -> Meaning:
        if kind not in self._found:
            if len(self._found) > MAX_KINDS:
                self._found.clear()
            if not self.knows(kind):
                return self._found.setdefault(kind, UNKNOWN)
            own = dict(self._defined.get(_letters(kind), {}))
            meaning = MEANINGS[own.pop("like", None) or _common_name(kind) or "click"]
            if own.get("sign", meaning.sign) != meaning.sign:
                meaning = MEANINGS["click" if meaning.sign < 0 else "dislike"]
            meaning = meaning._replace(**own)
            weights = (self._weights[name] for name in self.weighed_as(kind) if name in self._weights)
            self._found[kind] = meaning._replace(weight=next(weights, meaning.weight))
        return self._found[kind]

    def describe(self, counts: Mapping[str, int]) -> list[dict[str, Any]]:
        """Each `kind` with its `count` and `meaning`, the most frequent first."""
        return [
            {"kind": kind, "count": count, "meaning": own.name, "known": self.knows(kind)}
            | {"weight": own.weight, "sign": own.sign, "uses_up": own.uses_up and own.sign > 0}
            for kind, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
            for own in [self.of(kind)]
        ]

    def show_interest(self, kinds: pl.Series) -> pl.Expr:
        """Of a frame of events, given its column of `kinds`."""
        positive = [kind for kind in kinds.unique() if self.of(kind).sign * self.of(kind).weight > 0]
        return pl.col("kind").is_in(positive) & (pl.col("count").fill_null(1) > 0) & ~self.are_glances(kinds)

    def are_glances(self, kinds: pl.Series) -> pl.Expr:
        """Whether each is a view that was too short to show interest."""
        views = [kind for kind in kinds.unique() if self.of(kind).name == "view"]
        return pl.col("kind").is_in(views) & (pl.col("duration") < SHORTEST_VIEW).fill_null(False)


def trade(meaning: Meaning, count: float | None, value: float | None) -> tuple[int, float]:
    """1 for a purchase, −1 for a refund or a purchase with a negative count, or else 0; and the revenue."""
    if not meaning.is_trade or count == 0:
        return 0, 0.0
    return (-1, -abs(value or 0.0)) if meaning.sign < 0 or (count or 1) < 0 else (1, value or 0.0)
