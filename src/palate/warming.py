"""Small jobs of no consequence, which load or compile the kernels that a default store needs.

`python -m palate.warming JOB...` is a helper process: it runs those of the jobs that no other helper has taken.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import filelock
import numpy as np
import polars as pl

from palate.engine.engine import Engine
from palate.engine.helper_processes import start_helpers
from palate.evaluation.backtest.backtest import backtest
from palate.kernels import cache
from palate.kernels.contract import INTERACTION, QUERY
from palate.kernels.jit import compile_for, pin
from palate.kernels.scan import LARGE
from palate.kernels.selection import give_trial
from palate.models import Sequence
from palate.policies.auto import Auto
from palate.policies.auto.networks import FEWEST_EVENTS
from palate.policies.base import Task
from palate.policies.bayes_mf import click
from palate.policies.capabilities import Retrieves
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.ranking.placements.settings import BUILT_IN

_EVENTS_A_USER = 5


def _log(events: int) -> pl.DataFrame:
    rows = np.arange(events)
    items = np.random.default_rng(0).integers(0, 50, events)
    log = pl.DataFrame({"user": rows // _EVENTS_A_USER, "item": items, "time": 1_700_000_000 + 60 * rows})
    return log.with_columns(pl.from_epoch("time"))


def _make_requests(engine: Engine) -> None:
    engine.put_items([{"item": "new", "genre": "any", "title": "Any"}])
    engine.put_users([{"user": "new", "genre": "any"}])
    for user in "other", "new":
        slate = engine.recommend(user, context={"hour": 1, "item": "new"}, diversity=0.5, explain=True)
        engine.feedback(slate.id, slate.items)
    engine.record("other", "item", kind="purchase")
    engine.recommend("stranger")
    engine.put_placement("home", pins={1: "item"})
    for placement in BUILT_IN:
        slate = engine.recommend("user", placement=placement, candidates=["item", "new"], context={"item": "imported"})
        engine.feedback(slate.id)
    give_trial(np.zeros(2), 1, np.ones(1, np.uint32), np.zeros(2))  # whether a list above had one is chance
    engine.page("user", [{"query": "any"}, {"window": "1h"}, {"of": "genre"}])
    engine.delete_placement("home")
    engine.merge("user-1", "user-2")
    engine.audience("item")
    engine.onboard("user")
    for item in "item", "new", "unknown":
        engine.similar(item)


@functools.cache
def warm_requests(policy: str, objective: str) -> None:
    """Every kernel that a request can need. A server runs it before it holds its lock for one."""
    with Engine(policy=policy, objective=objective) as engine:
        for rating in 1e6, *range(1, 6):  # the first turns out to be an outlier
            engine.record(f"user-{rating}", "item", rating)
        engine.import_events(pl.DataFrame({"user": ["user", "other"], "item": "imported"}), progress=False)
        _make_requests(engine)
        if isinstance(as_policy(policy).learner(Task(1, 1, 1, 0, objective)), Retrieves):
            engine.import_events(pl.DataFrame({"user": "user", "item": range(200)}), progress=False)
            engine.put_items([{"item": f"hidden-{n}", "available": False} for n in range(LARGE)])
            engine.recommend("other", 1, context={"item": "item"})


def _compile(kernel: Any, policy: str, argument: Any) -> None:
    state = as_policy(policy).aimed_at("click").start(Task(1, 1, 1, 0, "click"))
    compile_for(kernel, pin(state), argument)


def _import_and_list(events: int) -> None:
    with Engine() as engine:
        engine.import_events(_log(events), progress=False)
        engine.recommend(0)


# In the order in which helpers take them. The first is half of `auto`'s learning, and the half that it compiles last.
JOBS: dict[str, Callable[[], object]] = {
    "factorization": lambda: _compile(click.learn.callee, "bayes-mf", INTERACTION),  # type: ignore[attr-defined]
    "sequence": lambda: Sequence(epochs=2).fit(_log(2000), progress=False),
    "scoring": lambda: _compile(Auto.score, "auto", QUERY),
    "import": lambda: _import_and_list(100),
    "backtest": lambda: backtest(_log(100), repeats="always", progress=False),
    "large import": lambda: _import_and_list(FEWEST_EVENTS),
    "requests": lambda: warm_requests("auto", "click"),
}


def warm() -> None:
    """Run every job. Helpers start from the first, and this process from the last."""
    start_helpers(list(JOBS))
    with progress_bar("Warming the cache", len(JOBS)) as advance:
        for job in reversed(JOBS.values()):
            job()
            advance(1)


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, and writes nothing."""
    os.read(0, 1)
    os._exit(0)


def _help(names: list[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.ExitStack() as taken:
        for name in names:
            with contextlib.suppress(filelock.Timeout):
                taken.enter_context(filelock.FileLock(cache.root() / f"{name}.lock", timeout=0))
                JOBS[name]()


if __name__ == "__main__":
    _help(sys.argv[1:])
