"""What the service says of itself: logs as JSON lines, Prometheus metrics, and recent latency."""

import datetime
import functools
import json
import logging
from collections import defaultdict, deque
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

log = logging.getLogger("palate")
RECENT = 2_000
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_GAUGES = {
    "events": "Ratings, clicks and purchases in the store.",
    "users": "Users with an event.",
    "items": "Items in the store.",
    "available": "Items that are neither hidden nor sold out.",
    "outliers": "Ratings that lie outside the store's scale.",
    "ready": "1 while /healthz answers 200, and else 0. The counts above are then the last that were known.",
    "relearning": "1 while the log is being learned again in the background.",
    "damaged": "Damaged records and faults that this process has found in the log. It serves without them.",
    "connections": "Those that are open.",
    "queued": "Work that waits for the store, in the units of --max-queue.",
}
_TOTALS = {
    "answered": "A placement's lists that got feedback, over the store's whole history.",
    "clicked": "Those with a click.",
    "purchases": "Purchases that were credited to its lists.",
    "revenue": "The value of those.",
}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage().strip()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "facts", {}))


def start_logging(access_log: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG if access_log else logging.INFO)


class Monitor:
    """Its labels are routes, statuses and the store's placements, so a caller cannot make up any."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        seconds = Histogram(
            "palate_request_seconds", "Time to answer.", ["route", "status"], buckets=_BUCKETS, registry=self.registry
        )
        self._seconds = functools.cache(seconds.labels)
        self.gauges = {name: Gauge(f"palate_{name}", text, registry=self.registry) for name, text in _GAUGES.items()}
        self._lists = Counter("palate_lists", "Lists that this process made.", ["placement"], registry=self.registry)
        self.from_browsers = Counter(
            "palate_browser_reports",
            "Events and feedback, by whom they teach about.",
            ["about"],
            registry=self.registry,
        )
        self._unknown = Gauge(
            "palate_unknown_kind_events", "Events that teach nothing, by kind.", ["kind"], registry=self.registry
        )
        self._counted: dict[str, int] = {}
        self._totals = {
            name: Gauge(f"palate_placement_{name}", text, ["placement"], registry=self.registry)
            for name, text in _TOTALS.items()
        }
        self._recent = defaultdict[str, deque[float]](lambda: deque(maxlen=RECENT))

    def note(self, route: str, status: int, seconds: float) -> None:
        self._seconds(route, status).observe(seconds)
        if status == 200:
            self._recent[route].append(seconds)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("request", extra={"facts": {"route": route, "status": status, "ms": round(1e3 * seconds, 2)}})

    def set_figures(self, figures: dict[str, Any]) -> None:
        for name in figures.keys() & self.gauges.keys():
            self.gauges[name].set(figures[name])
        for placement, count in figures.get("lists", {}).items():
            self._lists.labels(placement).inc(count - self._counted.get(placement, 0))
            self._counted[placement] = count
        self._unknown.clear()
        for kind, count in figures.get("unknown_kinds", {}).items():
            self._unknown.labels(kind).set(count)
        for name, gauge in self._totals.items():
            gauge.clear()
            for placement in figures.get("placements", ()):
                gauge.labels(placement["name"]).set(placement["totals"][name])

    def latency(self, routes: list[str]) -> list[dict[str, Any]]:
        """Of each route's last `RECENT` successes, in milliseconds."""
        return [
            {"route": route, "requests": len(recent), "p50": float(p50), "p99": float(p99)}
            for route in routes
            if (recent := self._recent[route])
            for p50, p99 in [1e3 * np.percentile(recent, [50, 99])]
        ]
