"""Loading or compiling every kernel that a request can need, before a server holds its lock for one."""

import polars as pl

from palate.engine.engine import Engine
from palate.kernels.scan import LARGE
from palate.policies.base import Task
from palate.policies.capabilities import Retrieves
from palate.policies.registry import as_policy
from palate.ranking.placements.settings import BUILT_IN
from palate.store.records import LearningSettings

_done = set[tuple[str, str]]()


def warm_up(settings: LearningSettings) -> None:
    """It uses a store of no consequence."""
    if (key := (settings.policy, settings.objective)) in _done:
        return
    with Engine(policy=settings.policy, objective=settings.objective) as engine:
        for rating in 1e6, *range(1, 6):  # the first turns out to be an outlier
            engine.record(f"user-{rating}", "item", rating)
        engine.import_events(pl.DataFrame({"user": ["user", "other"], "item": "imported"}), progress=False)
        engine.put_items([{"item": "new", "genre": "any"}])
        engine.put_users([{"user": "new", "genre": "any"}])
        for user in "other", "new":
            slate = engine.recommend(user, context={"hour": 1, "item": "new"}, diversity=0.5, explain=True)
            engine.feedback(slate.id, slate.items)
        engine.recommend("stranger")
        engine.put_placement("home", pins={1: "item"})
        for placement in BUILT_IN:
            engine.recommend("user", placement=placement, candidates=["item", "new"], context={"item": "imported"})
        engine.delete_placement("home")
        engine.merge("user-1", "user-2")
        engine.audience("item")
        engine.onboard("user")
        for item in "item", "unknown":
            engine.similar(item)
        if isinstance(as_policy(settings.policy).learner(Task(1, 1, 1, 0, settings.objective)), Retrieves):
            engine.import_events(pl.DataFrame({"user": "user", "item": range(LARGE)}), progress=False)
            engine.recommend("other", 1, context={"item": "item"})
    _done.add(key)
