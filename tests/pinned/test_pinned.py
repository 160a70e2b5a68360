"""Lists and simulation results that a change of structure may move only by rounding.

A change that is meant to move them records them again, with `python -m tests.pinned.test_pinned`, and says so.
"""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import palate
from benchmarks.generated import tailed
from palate.data.synthetic import cinema
from tests.support import logged

PINNED = Path(__file__).with_name("results.json")
WORLD = cinema(users=200)
FILMS = WORLD.ratings["item"].unique(maintain_order=True).to_list()
STORES = {
    "auto": {},
    "click": {"policy": "bayes-mf"},
    "rating": {"policy": "bayes-mf", "objective": "rating"},
    "exploring": {"policy": "bayes-mf:explore_at=top", "explore": 0.4, "repeats": "rest"},
    **{spec: {"policy": spec} for spec in ("seals:alpha=500", "top-clicked", "thompson", "als:factors=4")},
}
REQUESTS = [
    {},
    {"where": {"genre": "crime"}, "exclude": FILMS[:20]},
    {"candidates": [*FILMS[5:12], "unseen"]},
    {"context": {"device": "phone"}, "explain": True},
    {"context": {"item": FILMS[3:6]}, "explain": True},
    {"diversity": 0.4},
    {"cap": {"genre": 1}, "diversity": 0.1, "context": {"item": FILMS[0]}},
]
SIMULATIONS = {
    "replay": {"steps": 600, "noise": 0.3},
    "no-replay": {"steps": 600},
    "lists": {"rounds": 3, "world": {"delay": 5, "stock": 20}},
    "open": {"rounds": 2, "history": 0.3, **WORLD.tables},
}


def described(engine, slate):
    reasons = [[[reason["text"], round(reason["weight"], 5)] for reason in own[:2]] for own in slate.reasons or ()]
    return [slate.items, np.round(slate.scores, 5).tolist(), logged(engine, slate)[0].eligible, reasons]


def lists(name):
    """The feedback is scripted, so that a difference in one list does not spread to the rest."""
    engine, rng = (
        palate.Engine(seed=1, **({} if name == "auto" else {"rest": 10}) | STORES[name]),
        np.random.default_rng(0),
    )
    engine.import_events(WORLD.ratings)
    engine.put_items([*WORLD.tables["items"], {"item": "late", "genre": "crime"}])
    engine.put_users(WORLD.tables["users"])
    for n in range(400):
        at, phone = rng.integers(12), n % 2
        slate = engine.recommend(
            f"viewer-{n % 230}", candidates=[FILMS[at]], context={"device": ["desk", "phone"][phone]}
        )
        engine.feedback(slate.id, ratings=dict.fromkeys(slate.items * int(at % 2 == phone), 3 + n % 3))
    engine.record("viewer-2", "late", count=3)
    return [described(engine, engine.recommend(user, 4, **own)) for user in ("viewer-2", None) for own in REQUESTS]


def scanned():
    engine, events = palate.Engine(policy="bayes-mf"), tailed(users=3000, items=30_000, events=120_000)
    engine.import_events(events)
    requests = {}, {"context": {"item": events["item"][:10].to_list()}}, {"diversity": 0.3}, {"diversity": 0.8}
    return [described(engine, engine.recommend(user, 5, **own)) for user in range(3) for own in requests]


def simulated(protocol):
    policies = ["bayes-mf", "seals:alpha=100,period=100", "top-clicked"]
    table = palate.simulate(WORLD.ratings, policies, protocol=protocol, runs=2, **SIMULATIONS[protocol]).table
    return table["regret" if "regret" in table else "click_rate"].to_list()


CASES = {name: functools.partial(lists, name) for name in STORES} | {"scanned": scanned}
CASES |= {protocol: functools.partial(simulated, protocol) for protocol in SIMULATIONS}


def flattened(nested):
    return [leaf for part in nested for leaf in flattened(part)] if isinstance(nested, list) else [nested]


@pytest.mark.parametrize("name", CASES)
def test_results_are_the_pinned_ones(name):
    """On another kind of CPU, rounding can turn a simulation's near ties, and so its later steps."""
    expected = flattened(json.loads(PINNED.read_text())[name])
    close = functools.partial(pytest.approx, rel=0.03 if name in SIMULATIONS else 2e-3, abs=2e-4)
    assert flattened(CASES[name]()) == [close(own) if isinstance(own, float) else own for own in expected]


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(case())}" for name, case in CASES.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
