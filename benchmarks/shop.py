"""A shop's placements: on Online Retail, and in a simulated shop with prices."""

import datetime
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
import scipy.sparse

import palate
from benchmarks.common import data_path, print_table
from palate.metrics.intervals import mean_with_interval

CUT = datetime.datetime(2011, 11, 9, tzinfo=datetime.UTC)
MONTH = datetime.timedelta(days=30)
K = 10


@functools.cache
def invoices() -> pl.DataFrame:
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):  # lines without a customer
        return palate.read(data_path("online-retail/online_retail.csv.gz"), skip_bad_rows=True, event_kind="purchase")


def _precision(lists: Callable[[str], Iterable[str]], wanted: dict[str, set[str]]) -> float:
    return float(np.mean([len(own.intersection(lists(key))) / K for key, own in wanted.items()]))


def _sets(events: pl.DataFrame, key: str = "user") -> dict[str, set[str]]:
    return {name: set(items) for name, items in events.group_by(key, maintain_order=True).agg("item").rows()}


def _by_count(events: pl.DataFrame) -> list[str]:
    return events["item"].value_counts().sort("count", "item", descending=True)["item"].to_list()


def _basket_cosines(sold: pl.DataFrame) -> Callable[[list[str]], list[str]]:
    """From some items to the others with the highest sum of cosines, over the orders that hold them."""
    lines, ids = sold.unique(["order", "item"]), sold["item"].unique().sort().to_list()
    rows, columns = (lines[name].rank("dense").to_numpy() - 1 for name in ("order", "item"))
    baskets, numbers = (
        scipy.sparse.csr_array((np.ones(len(lines)), (rows, columns))),
        {id: n for n, id in enumerate(ids)},
    )
    shared = (baskets.T @ baskets).toarray()
    cosines = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))

    def best(cart: list[str]) -> list[str]:
        scores = cosines[known := [numbers[id] for id in cart if id in numbers]].sum(axis=0)
        scores[known] = -1
        return [ids[n] for n in np.argsort(-scores)[:K]]

    return best


class Retail:
    """A store that imported the invoices before a time, and the next 30 days' sales. Each job gives its precision
    and its baseline's."""

    def __init__(self, cut: datetime.datetime = CUT) -> None:
        sold, self.cut = invoices().filter(pl.col("count") > 0), cut
        self.past, self.later = (
            sold.filter(pl.col("time") < cut),
            sold.filter(pl.col("time").is_between(cut, cut + MONTH)),
        )
        self.own, self.wanted = _sets(self.past), _sets(self.later)
        self.best_sellers = _by_count(self.past.filter(pl.col("time") >= cut - MONTH))
        self.engine = palate.Engine(repeats="never")
        self.engine.import_events(invoices().filter(pl.col("time") < cut), progress=False)

    def _list(self, user: str, **request: object) -> list[str]:
        return self.engine.recommend(user, K, time=self.cut, **request).items

    def buy_again(self) -> tuple[float, float]:
        wanted = {user: items for user, items in self.wanted.items() if user in self.own}
        counted = {user: _by_count(events)[:K] for (user,), events in self.past.group_by("user") if user in wanted}
        return _precision(lambda user: self._list(user, placement="buy-again"), wanted), _precision(counted.get, wanted)

    def new_items(self) -> tuple[float, float]:
        wanted = {user: new for user, own in self.own.items() if (new := self.wanted.get(user, set()) - own)}
        unbought = {
            user: [item for item in self.best_sellers[:2000] if item not in self.own[user]][:K] for user in wanted
        }
        return _precision(self._list, wanted), _precision(unbought.get, wanted)

    def new_customers(self) -> tuple[float, float]:
        wanted = {user: items for user, items in self.wanted.items() if user not in self.own}
        return _precision(self._list, wanted), _precision(lambda _: self.best_sellers[:K], wanted)

    def together(self) -> tuple[float, float]:
        rng, orders = np.random.default_rng(0), _sets(self.later, "order")
        carts = {
            order: rng.choice(sorted(own), 3, replace=False).tolist() for order, own in orders.items() if len(own) > 3
        }
        wanted, by_cosine = (
            {order: orders[order] - set(cart) for order, cart in carts.items()},
            _basket_cosines(self.past),
        )

        def own(order: str) -> list[str]:
            return self._list(None, placement="together", context={"item": carts[order]})

        return _precision(own, wanted), _precision(lambda order: by_cosine(carts[order]), wanted)

    def two_viewed(self) -> tuple[float, float, float]:
        """For a stranger who has viewed two items of an order: the precision of `home` and of `together` on the rest,
        and the share of `home`'s lists that hold its commonest item."""
        rng, known = np.random.default_rng(0), set(self.past["item"])
        orders = [sorted(items & known) for items in _sets(self.later, "order").values() if len(items & known) >= 6][
            :300
        ]
        viewed = [rng.choice(items, 2, replace=False).tolist() for items in orders]
        wanted = {str(n): set(items) - set(viewed[n]) for n, items in enumerate(orders)}
        home, together = (
            {key: self._list(None, placement=name, context={"item": viewed[int(key)]}) for key in wanted}
            for name in ("home", "together")
        )
        commonest = Counter(item for items in home.values() for item in items).most_common(1)[0][1]
        return _precision(home.get, wanted), _precision(together.get, wanted), commonest / len(home)

    def mailing(self) -> tuple[float, float]:
        """The largest share of everyone's lists that hold one item: of those with under 100 buyers, and of all."""
        lists = self.engine.recommend_all(K)
        buyers = self.past.group_by("item").agg(buyers=pl.col("user").n_unique())
        shares = (
            lists["item"]
            .value_counts()
            .join(buyers, on="item")
            .with_columns(pl.col("count") / lists["user"].n_unique())
        )
        return shares.filter(pl.col("buyers") < 100)["count"].max(), shares["count"].max()


def retail() -> None:
    shop = Retail()
    jobs = [
        ("Returning customers", "`buy-again`", "Their own items, by count", shop.buy_again()),
        ("The same, on items that are new to them", "`home`", "The last 30 days' best sellers", shop.new_items()),
        ("New customers", "`home`", "The same", shop.new_customers()),
        (
            "The rest of an order, from three of its items",
            "`together`",
            "The cosine of shared baskets",
            shop.together(),
        ),
        ("The same, from two", "`home`", "`together`", shop.two_viewed()[:2]),
    ]
    rows = [[*job[:2], f"{own:.3f}", job[2], f"{other:.3f}", f"{own / other - 1:+.0%}"] for *job, (own, other) in jobs]
    headings = ["Job", "Placement", "Precision@10", "Baseline", "Its precision", "Difference"]
    print_table("Online Retail, in the 30 days after the import", headings, rows)


def prices_found(shop: Retail) -> list[float]:
    """The prices of a list's items that its customer went on to buy, added up: as usual, and ranked by price."""
    prices = dict(shop.past.group_by("item").agg((pl.col("value") / pl.col("count")).median()).rows())
    shop.engine.put_items([{"item": item, "price": price} for item, price in prices.items()])
    shop.engine.put_placement("dear", value="price")

    def found(user: str, placement: str) -> float:
        items = shop.engine.recommend(user, K, placement=placement, time=shop.cut).items
        return sum(prices[item] for item in items if item in shop.wanted[user])

    users = [user for user in shop.wanted if user in shop.own]
    return [float(np.mean([found(user, placement) for user in users])) for placement in ("home", "dear")]


def prices() -> None:
    rows = zip(("Chance of a click", '`value="price"`'), (f"{own:.2f}" for own in prices_found(Retail())), strict=True)
    print_table("Online Retail: a list's new items that were later bought", ["Ranked by", "Their prices, £"], rows)


def earnings(seed: int, value: str | None, lists: int = 6000) -> tuple[float, float]:
    """Revenue and purchases a list. Shoppers read from the top and buy at most once, dearer items less often."""
    rng, users, items, groups = np.random.default_rng(seed), 300, 200, 5
    prices = np.exp(rng.normal(2.5, 0.9, items)).round(2)
    liked = rng.integers(groups, size=(users, 1)) == np.arange(items) % groups
    chances = 1 / (1 + np.exp(4 - 2 * liked - rng.normal(0, 0.6, items) + 0.5 * np.log(prices / np.median(prices))))
    engine, revenue, purchases = palate.Engine(seed=seed, repeats="always", rest=0), 0.0, 0
    engine.put_items([{"item": item, "price": price} for item, price in enumerate(prices.tolist())])
    engine.put_placement("home", value=value)
    for user, luck in zip(rng.integers(users, size=lists).tolist(), rng.random((lists, 5)), strict=True):
        shown = list(map(int, (slate := engine.recommend(user, 5)).items))
        for item in (bought := np.array(shown)[luck < chances[user, shown]][:1].tolist()):
            engine.record(user, item, kind="purchase", value=prices[item], slate=slate.id)
            revenue, purchases = revenue + prices[item], purchases + 1
        if not bought:
            engine.feedback(slate.id)
    return revenue / lists, purchases / lists


def revenue() -> None:
    by_clicks, by_value = (np.array([earnings(seed, value) for seed in range(10)]) for value in (None, "price"))
    gain = "{gain:+.2f} ({gain_low:+.2f} to {gain_high:+.2f})".format(
        **mean_with_interval("gain", (by_value - by_clicks)[:, 0])
    )
    rows = [
        [name, *(f"{mean:.2f}" for mean in own.mean(axis=0)), difference]
        for name, own, difference in (("Chance of a click", by_clicks, ""), ('`value="price"`', by_value, gain))
    ]
    headings = ["Ranked by", "Revenue a list", "Purchases a list", "Revenue gained, with its paired 95% interval"]
    print_table("A simulated shop with prices, over 10 runs", headings, rows)
