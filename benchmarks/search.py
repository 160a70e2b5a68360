"""Search, items known by their content, whole pages and aspects, each beside a plain way to do the same."""

import datetime
import functools
import math
import string
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

import palate
from benchmarks.common import data_path, microseconds, print_table
from benchmarks.generated import tailed
from benchmarks.shop import CUT, MONTH, K, invoices
from palate.data.text import words
from palate.models import Content

EARLIER_CUT = CUT - MONTH  # on which constants were chosen
QUERIES = 3000
_EXPONENTS = 0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2


@functools.cache
def titles() -> dict[str, str]:
    """Each item's usual one."""
    lines = pl.read_csv(data_path("online-retail/online_retail.csv.gz"), infer_schema=False).drop_nulls("CustomerID")
    usual = lines.drop_nulls("Description").group_by("StockCode").agg(pl.col("Description").mode().min())
    return {item: title.strip() for item, title in usual.sort("StockCode").rows()}


def sold(since: datetime.datetime, until: datetime.datetime) -> pl.DataFrame:
    lines = invoices().filter(pl.col("count") > 0, pl.col("time").is_between(since, until, "left"))
    return lines.filter(pl.col("item").is_in(list(titles())))


def store(cut: datetime.datetime, held_out: Iterable[str] = ()) -> palate.Engine:
    engine, past = palate.Engine(), invoices().filter(pl.col("time") < cut, ~pl.col("item").is_in(list(held_out)))
    engine.put_items([{"item": item, "title": title} for item, title in titles().items()])
    engine.import_events(past, progress=False)
    return engine


class Query(NamedTuple):
    user: str
    text: str
    item: str  # that they bought


def queries(cut: datetime.datetime) -> list[Query]:
    rng, found = np.random.default_rng(0), []
    for user, item in sold(cut, cut + MONTH).select("user", "item").sample(QUERIES, seed=0).rows():
        own = sorted(set(words(titles()[item])))
        found.append(Query(user, " ".join(rng.choice(own, min(rng.integers(1, 3), len(own)), replace=False)), item))
    return found


def mistyped(asked: list[Query]) -> list[Query]:
    """In the longest word, one letter is dropped, added, changed, or swapped with the next."""
    rng = np.random.default_rng(0)

    def with_typo(text: str) -> str:
        *others, word = sorted(text.split(), key=len)
        at, letter = rng.integers(max(len(word) - 1, 1)), rng.choice(list(string.ascii_lowercase))
        start, rest = word[:at], word[at:]
        ends = rest[1:], letter + rest, letter + rest[1:], rest[1:2] + rest[0] + rest[2:]
        return " ".join([*others, start + ends[rng.integers(4)]])

    return [query._replace(text=with_typo(query.text)) for query in asked]


def ndcg(asked: list[Query], results: Callable[[Query], list[str]]) -> float:
    found = ((query.item, results(query)) for query in asked)
    return float(np.mean([1 / math.log2(items.index(item) + 2) if item in items else 0 for item, items in found]))


class BM25:
    """Of the items that have any of the words, or all of them; times the last 30 days' sales to a power."""

    def __init__(self, cut: datetime.datetime) -> None:
        self._sales, self._scores = Counter(sold(cut - MONTH, cut)["item"]), defaultdict[str, dict[str, float]](dict)
        texts = {item: words(title) for item, title in titles().items()}
        usual, holders = np.mean(list(map(len, texts.values()))), Counter(w for own in texts.values() for w in set(own))
        for item, own in texts.items():
            for word, count in Counter(own).items():
                idf = math.log(1 + (len(texts) - holders[word] + 0.5) / (holders[word] + 0.5))
                self._scores[word][item] = idf * 2.2 * count / (count + 1.2 * (0.25 + 0.75 * len(own) / usual))

    def results(self, query: Query, exponent: float, needs_all: bool) -> list[str]:
        each = [self._scores[word] for word in query.text.split()]
        matching = sorted((set.intersection if needs_all else set.union)(*map(set, each)))
        return sorted(
            matching, key=lambda id: -sum(own.get(id, 0) for own in each) * (1 + self._sales[id]) ** exponent
        )[:K]


class Searches:
    def __init__(self, cut: datetime.datetime = CUT) -> None:
        self.engine, self.asked, self._cut = store(cut), queries(cut), cut

    def ours(self, asked: list[Query], as_strangers: bool = False) -> float:
        def results(query: Query) -> list[str]:
            return self.engine.recommend(
                None if as_strangers else query.user, K, query=query.text, time=self._cut
            ).items

        return ndcg(asked, results)

    def baseline(self, needs_all: bool = False) -> float:
        earlier, asked = BM25(EARLIER_CUT), queries(EARLIER_CUT)
        exponent = max(
            _EXPONENTS,
            key=lambda own: ndcg(asked, functools.partial(earlier.results, exponent=own, needs_all=needs_all)),
        )
        return ndcg(self.asked, functools.partial(BM25(self._cut).results, exponent=exponent, needs_all=needs_all))


def _rows(jobs: Iterable[tuple[str, float, str, float]]) -> list[list[str]]:
    return [[job, f"{own:.3f}", beside, f"{other:.3f}", f"{own / other - 1:+.0%}"] for job, own, beside, other in jobs]


def retail() -> None:
    searches = Searches()
    clean, baseline = searches.ours(searches.asked), searches.baseline()
    jobs = [
        ("One or two words of a bought item's title", clean, "BM25 times recent sales", baseline),
        ("The same, as strangers", searches.ours(searches.asked, as_strangers=True), "The same", baseline),
        ("The same, as customers", clean, "The same, of the items with every word", searches.baseline(needs_all=True)),
        ("With one typo", searches.ours(mistyped(searches.asked)), "Palate without it", clean),
    ]
    print_table("Searching Online Retail", ["Query", "NDCG@10", "Baseline", "Its NDCG@10", "Difference"], _rows(jobs))


def for_new_items(cut: datetime.datetime = CUT) -> tuple[float, float]:
    """Of 300 items whose events the store never saw: the share of the later orders with one that also held each of its
    ten most similar items. Palate's, and that by the TF-IDF cosine of titles."""
    later, ids = sold(cut, cut + MONTH).unique(["order", "item"]), list(titles())
    orders = {item: set(own) for item, own in later.group_by("item").agg("order").rows()}
    held = np.random.default_rng(0).choice(sorted(id for id in orders if len(orders[id]) >= 5), 300, False).tolist()
    engine, vectors = store(cut, held), TfidfVectorizer(analyzer=words).fit_transform(titles().values())

    def by_titles(item: str) -> list[str]:
        cosines = (vectors @ vectors[[ids.index(item)]].T).toarray()[:, 0]
        return [ids[at] for at in np.argsort(-cosines, kind="stable")[: K + 1] if ids[at] != item][:K]

    def share(similar: Callable[[str], Iterable[str]]) -> float:
        shares = [len(orders[id] & orders.get(other, set())) / len(orders[id]) for id in held for other in similar(id)]
        return float(np.mean(shares))

    return share(lambda item: engine.similar(item, K)["item"]), share(by_titles)


def for_pages(cut: datetime.datetime = CUT) -> tuple[np.ndarray, np.ndarray]:
    """A customer views one item of their next order. Its other items on a page, and the microseconds: with one call,
    and with three that each exclude the earlier ones. The shelves stand in the order that is best for those."""
    engine, rng = store(cut), np.random.default_rng(0)
    orders = sold(cut, cut + MONTH).group_by("order", maintain_order=True).agg(pl.first("user"), "item").rows()
    visits = [(user, str(rng.choice(items)), set(items)) for _, user, items in orders if len(items) > 3][:1000]
    shelves = [{"placement": name, "k": 6} for name in ("similar", "together", "home")]

    def in_one(user: str, **common: Any) -> list[str]:
        return [item for slate in engine.page(user, shelves, **common) for item in slate.items]

    def in_three(user: str, **common: Any) -> list[str]:
        shown: list[str] = []
        for shelf in shelves:
            shown += engine.recommend(user, exclude=shown, **shelf, **common).items
        return shown

    def hits(page: Callable[..., list[str]], n: int) -> int:
        user, viewed, wanted = visits[n]
        return len(wanted.intersection(page(user, context={"item": viewed}, time=cut)))

    ways = [functools.partial(hits, page) for page in (in_one, in_three)]
    times = np.median([[microseconds(way, 200) for way in ways] for _ in range(5)], axis=0)
    return np.array([np.mean(list(map(way, range(len(visits))))) for way in ways]), times


def content() -> None:
    (similar, by_titles), (hits, times) = for_new_items(), for_pages()
    jobs = [
        ("`similar` of a new item: later bought with it", similar, "TF-IDF cosine of titles", by_titles),
        ("A page of three shelves: wanted items", hits[0], "Three calls", hits[1]),
        ("The same: milliseconds", times[0] / 1e3, "The same", times[1] / 1e3),
    ]
    print_table("Online Retail", ["Job", "Palate", "Baseline", "Its figure", "Difference"], _rows(jobs))


def costs(items: int = 120_000) -> None:
    """Titles have six of 20,000 words, which follow Zipf's law. A query has two of some title's."""
    rng, engine = np.random.default_rng(0), palate.Engine(policy="auto:sequence=false")
    vocabulary = np.array(["".join(own) for own in rng.choice(list(string.ascii_lowercase), (20_000, 7))])
    texts = vocabulary[(10 * (2000 ** rng.random((items, 6)) - 1)).astype(int)]
    engine.import_events(tailed(20_000, items, 500_000).drop("rating"), progress=False)
    engine.put_items(pl.DataFrame({"item": range(items), "title": list(map(" ".join, texts))}))
    asked = iter(rng.permutation(items).tolist())

    def timed(**requests: Callable[[int], dict[str, Any]]) -> dict[str, float]:
        steps = [lambda n, own=own: engine.recommend(n, **own(next(asked))) for own in requests.values()]
        return dict(
            zip(requests, np.median([[microseconds(own, 60) for own in steps] for _ in range(5)], 0), strict=True)
        )

    def viewing(item: int) -> dict[str, Any]:
        return {"placement": "similar", "context": {"item": item}}

    first = timed(plain=lambda _: {}, query=lambda item: {"query": " ".join(texts[item, :2])}, similar=viewing)
    vectors = rng.standard_normal((items, 384), np.float32)
    engine.put_items([{"item": item, "embedding": own} for item, own in enumerate(vectors)])
    second = timed(plain=lambda _: {}, similar=viewing)
    cases = [("A query", first, "query"), ("`similar`, by words", first, "similar")]
    cases.append(("`similar`, by vectors of 384 numbers", second, "similar"))
    rows = ([name, f"{own[key] / own['plain']:.1f}"] for name, own, key in cases)
    print_table(f"A list of ten from {items:,} items", ["Request", "Times a plain one"], rows)


def aspects() -> None:
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):
        reviews = palate.read(data_path("reviews/magazines.csv.gz"), context=["text"])
        train, test = palate.split(reviews, "last-item")
        models = {f"`content:reviews=text,aspects={own}`": Content(reviews="text", aspects=own) for own in (0, 0.2, 1)}
        tables = {
            name: palate.evaluate(own, test, "ndcg@10", train=train, progress=False) for name, own in models.items()
        }
    rows = (
        [name, "{:.3f} ({:.3f} to {:.3f})".format(*own.table.select(pl.col("^ndcg@10.*$")).row(0)[:3])]
        for name, own in tables.items()
    )
    print_table("`content` on each user's last magazine", ["Model", "NDCG@10, with its 95% interval"], rows)
