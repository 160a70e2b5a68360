"""`python -m tests.release.formats` writes a fixture of each stored format, as this version makes it.

Run it when a format's version rises, or a model is added. A fixture that exists is never written again.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import palate
from palate.data.synthetic import cinema
from palate.engine import recording
from palate.engine.browsers import Browser
from palate.engine.changes.importing import log_events
from palate.engine.spool import Spool
from palate.kernels.lanes import vectors
from palate.models import fitted
from palate.models.base import MODELS
from palate.models.recurrent.network import first_weights
from palate.models.recurrent.packing import pack
from palate.store.places import open_log
from palate.store.records import FORMAT_VERSION, KINDS, Allocation, Erasing, Fit, Network
from tests import databases

FOLDER = Path(__file__).parent
WORLD = cinema(users=8)
FILMS = WORLD.ratings["item"].value_counts().sort("count", "item").tail(8)["item"].to_list()
EVENTS = WORLD.ratings.filter(pl.col("item").is_in(FILMS))
TABLES = WORLD.tables | {"items": [row for row in WORLD.tables["items"] if row["item"] in FILMS]}


def contents(engine):
    """All that a store's owner can ask for, as JSON has it."""
    tables = {name: getattr(engine, name)().rows() for name in ("events", "items", "users")}
    experiments = [[own["name"], own["status"], [arm["lists"] for arm in own["arms"]]] for own in engine.experiments()]
    placements = [own | {"blend": None} for own in engine.placements()]  # a blend is learned, not stored
    return json.loads(
        json.dumps(
            tables | {"settings": engine.configure(), "experiments": experiments, "placements": placements}, default=str
        )
    )


def expected_of(version):
    """What a store's fixture holds. A migration puts "auto" in place of the old default of `rest`."""
    expected = json.loads((FOLDER / f"store_{version}/expected.json").read_text())
    expected["contents"]["settings"] |= {"rest": "auto"} if version < 3 else {}
    return expected


def as_stored(found, stored):
    """The `contents` that were found, without the parts and the settings that are newer than a fixture."""
    settings = {name: found["settings"][name] for name in stored["settings"]}
    columns = len(stored["events"][0])
    events = [row[:columns] for row in found["events"]]
    parts = {name: found[name] for name in stored} | {"settings": settings, "events": events}
    if "placements" in stored:
        names = stored["placements"][0]
        parts["placements"] = [
            {name: own[name] for name in names}
            for own in found["placements"]
            if own["name"] != "viewed" or "holdout" in settings
        ]
    return parts


def predictions(model, items):
    """For known and unknown users and items."""
    return [model.predict(user, items).tolist() for user in ("viewer-1", "viewer-2", "stranger")]


def _use(engine):
    """Write a record of every kind. Returns the ids of an expired slate, and of an open one with its first item."""
    with Spool.of(EVENTS) as spool:
        factors = pl.DataFrame({"item": spool.ids["item"], "vector": vectors(len(FILMS), 32) + 0.1})
        log_events(engine._transactions, spool, False, Fit(0, 7, factors, engine.configure()))
    network = pack(pl.Series(FILMS), first_weights(16, np.random.default_rng(0)), vectors(8, 16) + 0.1, np.ones(8))
    engine.put_items([*TABLES["items"], {"item": "007", "stock": 3, "tags": ["é", "b"], "price": 4.5}])
    engine.put_users(TABLES["users"])
    engine.record("ada", "007", kind="purchase", count=2, id="order-1", time="2024-01-31T12:00:00Z")
    engine.record("gone", "007")
    engine.erase("gone")
    engine.erase("never here")
    deaf = Browser("ada", lambda visitor, events: False)
    engine._transactions.commit(recording.record([recording.check_event("ada", FILMS[0], kind="view")], deaf))
    engine.recommend("shown")
    engine.record("ada", FILMS[1], kind="view", duration=42, context={"device": "phone"})
    earlier = pl.DataFrame({"user": "eve", "item": FILMS, "time": "2001-01-01"})
    engine.import_events(earlier)
    engine.record("eve", FILMS[0], time="2001-01-01")
    engine.import_events(earlier.head(2))
    engine.put_items([{"item": FILMS[0]}], replace=True, confirm=True)
    engine.undo(engine.history()["change"][0])
    engine.record("crawler", FILMS[1])
    engine.ignore("crawler")
    old = engine.recommend("ada", 3, context={"device": "phone"})
    engine.feedback(old.id, ratings={old.items[1]: 4}, time="2026-01-01")
    engine.put_placement("sale", like="trending", pins={2: "007"}, boosts=[{"where": {"tags": "b"}, "by": 2}])
    sale = engine.recommend("cookie", 3, placement="sale")
    engine.merge("cookie", "ada")
    engine.record("ada", sale.items[0], kind="order", value=9.5, order="o-2", slate=sale.id)
    genres = engine.recommend("ada", of="genre")
    engine.feedback(genres.id, genres.items[:1])
    engine.expire(0)
    for name in "over", "running":
        engine.start_experiment(["bayes-mf", "seals:alpha=10"], name=name, interleave=name == "over")
        slate = engine.recommend("bob", 2, where={"genre": {"ne": "none"}})
        if name == "over":
            engine.feedback(slate.id)
            engine.stop_experiment()
    engine.recommend_all(1)
    with engine._transactions.appending() as append:
        append(Allocation([0.4, 0.6], [0, 1], []))
        append(Network(8, network))
    return {"expired": old.id, "open": [slate.id, slate.items[0]]}


def write_store(folder):
    with tempfile.TemporaryDirectory() as store:
        with palate.Engine(
            store, seed=7, scale=(1, 5), explore=0.1, ration=30, holdout=0.01, title="genre", weights={"purchase": 3}
        ) as engine:
            expected = _use(engine) | {"contents": contents(engine)}
            with engine._transactions.appending() as append:  # as a crash would leave it
                append(Erasing(["shown"]))
            engine.backup(folder / "store.palate")
        server, log = databases.Postgres(), open_log(store)
        assert {type(entry.record) for entry in map(log.entry, log.rows(0, log.last()))} == set(KINDS.values())
        log.copy_to(open_log(f"{server.url}?schema={folder.name}"))
    dump = [databases.programs() / "pg_dump", "--inserts", "--no-owner", f"--schema={folder.name}", server.url]
    lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
    (folder / "postgres.sql").write_text("".join(line for line in lines if not line.startswith(("--", "\\", "\n"))))
    server.close()
    return expected


def write_models(folder):
    """Those that the folder lacks."""
    expected = json.loads(path.read_text()) if (path := folder / "expected.json").exists() else {}
    items = [*FILMS, "new"]
    for name, kind in ((name, kind) for name, kind in MODELS.items() if name not in expected):
        small = {key: 2 for key in ("factors", "samples", "traits") if key in kind().settings}
        model = kind(**small).fit(EVENTS, **TABLES)
        model.save(folder / f"{name}.model")
        expected[name] = items, predictions(model, items)
    return expected


if __name__ == "__main__":
    for name, write in (f"store_{FORMAT_VERSION}", write_store), (f"models_{fitted.FORMAT_VERSION}", write_models):
        if not (folder := FOLDER / name).exists() or write is write_models:
            folder.mkdir(exist_ok=True)
            (folder / "expected.json").write_text(json.dumps(write(folder)) + "\n")
