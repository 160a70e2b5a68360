"""The dashboard's figures, counted from the log when they are asked for, so that serving pays nothing for them."""

import bisect
import math
import threading
import time
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from palate.data.meanings import Meanings
from palate.engine import lookups
from palate.engine.transactions import Transactions
from palate.kernels.contract import CLICKED, Scale, as_stars
from palate.ranking.explain import label
from palate.store.log import Log
from palate.store.records import Credit, Entry, Event, Feedback, Shown

WINDOWS = {"15m": (15, 60), "24h": (1800, 48), "30d": (86_400, 30)}  # a period's seconds, and how many
POSITIONS, TOP = 20, 8
_READING_SECONDS = 0.5  # of each call; a long log takes several
_TOTALS = "lists", "answered", "clicked", "events"


class Liking(NamedTuple):
    """Whether something that a user did counts as choosing the item."""

    meanings: Meanings
    scale: Scale

    def of_rating(self, rating: float | None) -> bool:
        return rating is None or as_stars(self.scale, rating) > 2

    def of_event(self, event: Event) -> bool:
        meaning, is_returned = self.meanings.of(event.kind), event.quantity is not None and event.quantity <= 0
        return (
            meaning.sign * meaning.weight > 0 and not (is_returned or event.personal) and self.of_rating(event.rating)
        )


class Period:
    def __init__(self) -> None:
        self.totals, self.shown, self.chosen = Counter[str](), Counter[str](), Counter[str]()
        self.placements = Counter[tuple[str, str]]()  # by placement and total
        self.lengths, self.clicks_at = Counter[int](), Counter[int]()


def _next_time(log: Log, after: int, upto: int) -> int:
    return next((entry.time for entry in log.read(after, upto, slates=True)), 2**62)


class Window:
    """Clicks count in the period in which their list was shown, so a rate never passes 1."""

    def __init__(self, log: Log, seconds: int, size: int) -> None:
        self.step, self.size, self.periods = seconds * 10**6, size, defaultdict[int, Period](Period)
        self.erasure, last, since = log.last_erasure(), log.last(), self.span()[0] * self.step
        first = bisect.bisect_left(range(last), since, key=lambda offset: _next_time(log, offset, last))
        self.start = self.offset = max(first, log.last_expired())
        self.is_cut = self.start > first  # some of its lists have expired

    def is_outdated(self, log: Log) -> bool:
        """Whether it has counted something that is no longer in the log, and that a restart would not count."""
        return self.erasure != log.last_erasure() or self.start < log.last_expired()

    def span(self) -> range:
        now = time.time_ns() // 1000 // self.step
        return range(now - self.size + 1, now + 1)

    def read(self, log: Log, liking: Liking) -> float:
        """Count on for a while, and return the share of the log that has been counted."""
        last, deadline, first = log.last(), time.monotonic() + _READING_SECONDS, self.span()[0]
        self.periods = defaultdict(Period, {at: period for at, period in self.periods.items() if at >= first})
        for entry in log.read(self.offset, last, slates=True):
            self._count(entry, liking)
            self.offset = entry.offset
            if time.monotonic() > deadline:
                return (self.offset - self.start) / (last - self.start)
        return 1.0

    def _count(self, entry: Entry, liking: Liking) -> None:
        match record := entry.record:
            case Shown() if "of" not in record.request:
                period = self.periods[entry.time // self.step]
                period.totals["lists"] += 1
                period.placements[record.placement, "lists"] += 1
                period.lengths[len(record.items)] += 1
                period.placements[record.placement, "empty"] += not record.items
                period.shown.update(record.items)
            case Feedback() if record.slate > self.start:
                period, earlier = self.periods[record.shown_at // self.step], record.earlier_outcomes
                period.totals["answered"] += earlier is None
                period.totals["clicked"] += (is_first := CLICKED in record.outcomes and CLICKED not in (earlier or ()))
                period.placements[record.placement, "clicked"] += is_first
                for at, outcome in enumerate(record.outcomes):
                    if outcome == CLICKED and not (earlier and earlier[at] == CLICKED):
                        period.clicks_at[at] += 1
                        is_chosen = liking.of_rating(record.ratings[at]) and not record.personal
                        period.chosen.update([record.items[at]] * is_chosen)
            case Credit() if record.shown > self.start:
                totals = self.periods[record.shown_at // self.step].placements
                totals[record.placement, "purchases"] += record.purchases
                totals[record.placement, "revenue"] += record.value  # type: ignore[assignment]
            case Event():
                self.periods[entry.time // self.step].totals["events"] += 1
                if liking.of_event(record) and (at := min(record.time, entry.time) // self.step) in self.span():
                    self.periods[at].chosen[record.item] += 1


def _sum(periods: list[Period], name: str) -> Counter[Any]:
    total = Counter[Any]()
    for period in periods:
        total.update(getattr(period, name))
    return total


def _rising(periods: list[Period]) -> list[dict[str, Any]]:
    """Items whose share of clicks and events in the last third of the traffic most surely passes their share before."""
    busy = [period for period in periods if period.chosen]
    cut = math.ceil(2 * len(busy) / 3) - (len(busy) == 2)
    before, lately = _sum(busy[:cut], "chosen"), _sum(busy[cut:], "chosen")
    if not (before and lately):
        return []
    share = lately.total() / (lately.total() + before.total())
    surprise = Counter[str]()
    for item, count in lately.items():
        n = count + before[item]
        surprise[item] = (count - n * share) / math.sqrt(n * share * (1 - share))  # type: ignore[assignment]
    risen = [item for item, z in surprise.most_common() if z >= 2 and lately[item] >= 3]
    return [
        {"item": item, "before": before[item], "lately": lately[item]}
        | {"share_before": before[item] / before.total(), "share_lately": lately[item] / lately.total()}
        for item in risen[:TOP]
    ]


class Activity:
    def __init__(self) -> None:
        self._windows: dict[str, Window] = {}
        self._lock = threading.Lock()

    def figures(self, transactions: Transactions, name: str) -> dict[str, Any]:
        with transactions.view() as replayed:
            liking = Liking(replayed.state.meanings, replayed.state.scale)
        with self._lock, transactions.log.reader() as log:
            window = self._windows.get(name)
            if window is None or window.is_outdated(log):
                window = self._windows[name] = Window(log, *WINDOWS[name])
            counted, span = window.read(log, liking), window.span()
            periods = [window.periods[at] for at in span]
            series = {total: [period.totals[total] for period in periods] for total in _TOTALS}
            shown, chosen, lengths, clicks = (_sum(periods, n) for n in ("shown", "chosen", "lengths", "clicks_at"))
            rising, placements = _rising(periods), _sum(periods, "placements")
        top = [{"item": item, "chosen": count, "shown": shown[item]} for item, count in chosen.most_common(TOP)]
        with transactions.view() as replayed:
            state = replayed.state
            stats, relearning = lookups.stats(state), transactions.replica.is_relearning()
            holdout, last_event = replayed.holdout and replayed.holdout.status(), lookups.last_event(state)
            on_offer = lookups.count_available(state, list(shown))
            favourites = lookups.favourites(state, TOP)
            for row in *top, *rising:
                row["label"] = label(state, row["item"])
        return {
            "stats": stats,
            "holdout": holdout,
            "last_event": last_event,
            "empty": {name: lists for (name, total), lists in placements.items() if total == "empty" and lists},
            "relearning": relearning,
            "counted": counted,
            "expired": window.is_cut,
            "times": [at * window.step // 10**6 for at in span],
            **series,
            "positions": [
                {"shown": sum(n for length, n in lengths.items() if length > at), "clicks": clicks[at]}
                for at in range(min(POSITIONS, max(lengths, default=0)))
            ],
            "coverage": on_offer / stats["available"] if stats["available"] else None,
            "placements": [
                {"name": name}
                | {total: placements[name, total] for total in ("lists", "clicked", "purchases", "revenue")}
                for (name, counted), _ in placements.most_common()
                if counted == "lists"
            ],
            "top": top,
            "rising": rising,
            "favourites": favourites,
        }
