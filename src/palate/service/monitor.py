"""What the service says of itself: logs as JSON lines, and counts and times of its requests."""

import datetime
import functools
import json
import logging
from collections import defaultdict, deque
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from palate.service.metrics import plain, worker_families
from palate.service.team import Report

log = logging.getLogger("palate")
RECENT = 2_000
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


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
    """One worker's own. Its labels are routes, statuses and the store's placements, so a caller cannot make up any."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        seconds = Histogram(
            "palate_request_seconds", "Time to answer.", ["route", "status"], buckets=_BUCKETS, registry=registry
        )
        self._seconds = functools.cache(seconds.labels)
        self.connections = Gauge("palate_connections", "Those that are open.", registry=registry)
        self.from_browsers = Counter(
            "palate_browser_reports", "Events and feedback, by whom they teach about.", ["about"], registry=registry
        )
        self._recent = defaultdict[str, deque[float]](lambda: deque(maxlen=RECENT))

    def note(self, route: str, status: int, seconds: float) -> None:
        self._seconds(route, status).observe(seconds)
        if status == 200:
            self._recent[route].append(seconds)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("request", extra={"facts": {"route": route, "status": status, "ms": round(1e3 * seconds, 2)}})

    def report(self, figures: dict[str, Any]) -> Report:
        """With those figures of the worker."""
        families = [*self._registry.collect(), *worker_families(figures)]
        return {
            "metrics": [plain(family) for family in families],
            "recent": {route: list(seconds) for route, seconds in self._recent.items()},
        }


def latency(reports: list[Report], routes: list[str]) -> list[dict[str, Any]]:
    """Of each worker's last `RECENT` successes on each route, in milliseconds."""
    return [
        {"route": route, "requests": len(recent), "p50": float(p50), "p99": float(p99)}
        for route in routes
        if (recent := [seconds for report in reports for seconds in report["recent"].get(route, ())])
        for p50, p99 in [1e3 * np.percentile(recent, [50, 99])]
    ]
