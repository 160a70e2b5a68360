"""The page that Prometheus reads. The store's figures stand once, and each worker's own under its number."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from palate.service.team import Report

_OF_STORE = {
    "events": "Ratings, clicks and purchases in the store.",
    "users": "Users with an event.",
    "items": "Items in the store.",
    "available": "Items that are neither hidden nor sold out.",
    "outliers": "Ratings that lie outside the store's scale.",
}
_OF_PLACEMENTS = {
    "answered": "A placement's lists that got feedback, over the store's whole history.",
    "clicked": "Those with a click.",
    "purchases": "Purchases that were credited to its lists.",
    "revenue": "The value of those.",
}
_OF_WORKER = {
    "ready": "1 while /healthz answers 200, and else 0. The store's counts are then the last that were known.",
    "relearning": "1 while the log is being learned again in the background.",
    "lag_seconds": "Since the state that serves last held all of the log. It is checked every second.",
    "damaged": "Damaged records and faults that this process has found in the log. It serves without them.",
    "queued": "Work that waits for the store, in the units of --max-queue.",
}
_OF_LISTS = {
    "lists": "Lists that this process made.",
    "short_lists": "Those with fewer items than were asked for.",
    "empty_lists": "Those with no item.",
    "lists_without_slate": "Those that could not be logged.",
}


def _labelled(family: GaugeMetricFamily | CounterMetricFamily, values: dict[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def worker_families(figures: dict[str, Any]) -> Iterator[Metric]:
    for name, text in _OF_WORKER.items():
        yield GaugeMetricFamily(f"palate_{name}", text, float(figures.get(name, 0)))
    for name, text in _OF_LISTS.items():
        yield _labelled(CounterMetricFamily(f"palate_{name}", text, labels=["placement"]), figures.get(name, {}))
    text = "For which requests held the log's write lock."
    yield CounterMetricFamily("palate_write_lock_seconds", text, figures.get("write_lock_seconds", 0))


def _store_families(figures: dict[str, Any]) -> Iterator[Metric]:
    for name, text in _OF_STORE.items():
        yield GaugeMetricFamily(f"palate_{name}", text, figures.get(name, 0))
    if last := figures.get("last_event"):
        yield GaugeMetricFamily("palate_last_event_age_seconds", "Since the latest event.", time.time() - last)
    unknown = GaugeMetricFamily("palate_unknown_kind_events", "Events that teach nothing, by kind.", labels=["kind"])
    yield _labelled(unknown, figures.get("unknown_kinds", {}))
    for name, text in _OF_PLACEMENTS.items():
        totals = {placement["name"]: placement["totals"][name] for placement in figures.get("placements", ())}
        yield _labelled(GaugeMetricFamily(f"palate_placement_{name}", text, labels=["placement"]), totals)


def plain(family: Metric) -> list[Any]:
    """As a report holds it."""
    samples = [(sample.name, sample.labels, sample.value) for sample in family.samples]
    return [family.name, family.documentation, family.type, samples]


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def metrics_text(figures: dict[str, Any], reports: dict[int, Report], by_worker: bool) -> bytes:
    merged: dict[str, Metric] = {}
    for number, report in sorted(reports.items()):
        worker = {"worker": str(number)} if by_worker else {}
        for name, text, kind, samples in report["metrics"]:
            family = merged.setdefault(name, Metric(name, text, kind))
            for sample, labels, value in samples:
                family.add_sample(sample, labels | worker, value)
    return generate_latest(_Families([*_store_families(figures), *merged.values()]))
