"""Any sequence of valid calls leaves finite scores, a store that reopens to the same state, and an export that imports.

`pytest tests/engine/test_any_calls.py --hypothesis-profile=long` tries fifty times as many, and others each time.
"""

import contextlib
import datetime
import math
import tempfile
import warnings
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import palate
from palate.data.write import write_events, write_table, write_users
from tests.support import discard_snapshot, learned

POLICIES = st.sampled_from(["bayes-mf"] * 4 + ["bayes-mf:factors=1", "seals:period=3", "top-clicked", "ucb1", "bias"])
ODD_TEXT = st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=6)
IDS = st.sampled_from([*"abcd"] * 4 + ["007", "NaN", "null", "=1", "'+", 'a,"b', "é", "x" * 256, "user"])
MANY_IDS = st.lists(IDS, max_size=4) | st.just(range(300))
TINY = st.sampled_from([0, -0.0, 5e-324, 1e-300, -1e-300, 1e-40, 1e-7])
RATINGS = st.integers(1, 5) | TINY | st.sampled_from([45, -1e8, 1e8, 1e8 - 1e-3]) | st.floats(-10, 10)
COUNTS = st.none() | TINY | st.sampled_from([1, -1, 3, 1e12, -1e12])
KINDS = st.sampled_from([None, "purchase", "view", "İ", "-"])
TIMES = st.sampled_from([None, 0, -6e10, 1e14, "0001-01-01", "9999-12-31T23:59:59.999999", "0999-01-01T00:00:00+05:00"])
SCALARS = st.one_of(
    ODD_TEXT,
    TINY,
    st.booleans(),
    st.sampled_from(["", "|", " > ", "a|b", 2**63 - 1, 7]),
    st.builds(lambda: "w " * 9000),
)
NAMES = st.sampled_from(["brand", "tags", "title", "price", "=x"])
ATTRIBUTES = st.dictionaries(NAMES, st.none() | SCALARS | st.lists(SCALARS, max_size=2), max_size=3)
STOCK = st.fixed_dictionaries({}, optional={"stock": COUNTS | st.just(2**63 - 1), "available": st.booleans()})
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "policy": POLICIES,
        "objective": st.sampled_from(["click", "rating"]),
        "scale": st.sampled_from([(1, 5), (0, 5e-324), (-1e8, 1e8)]),
        "repeats": st.sampled_from(["never", "rest", "always"]),
        "explore": st.sampled_from([0, 0.5]),
        "weights": st.dictionaries(st.sampled_from(["click", "purchase"]), st.sampled_from([0, 5e-324, 1e6])),
        "kinds": st.dictionaries(NAMES, st.sampled_from(["category", "list", "hierarchy", "number", "text", "ignore"])),
    },
)
REQUESTS = st.fixed_dictionaries(
    {"k": st.sampled_from([1, 3, 100])},
    optional={
        "candidates": MANY_IDS,
        "exclude": MANY_IDS,
        "context": st.dictionaries(NAMES, SCALARS, max_size=2) | st.fixed_dictionaries({"item": IDS}),
        "diversity": st.sampled_from([5e-324, 0.5, 1]),
        "cap": st.just({"brand": 1}),
        "explain": st.booleans(),
    },
)


def finite(numbers):
    return all(map(math.isfinite, numbers))


class AnyCalls(RuleBasedStateMachine):
    """A call may be refused, as for a rating outside a given scale. The store itself must never fail."""

    def __init__(self):
        super().__init__()
        self.exits = contextlib.ExitStack()
        self.folder = Path(self.exits.enter_context(tempfile.TemporaryDirectory()))
        self.exits.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".* of the ratings lie far outside|.*: .* is read as text")
        warnings.filterwarnings(
            "ignore", ".* applies to none of these|.* already in the store|The kind .* is not known"
        )
        warnings.filterwarnings("ignore", ".* for their kinds are not known|.*: none of its ids|Left out .* erased")
        warnings.filterwarnings("error", category=RuntimeWarning)
        self.engine, self.slates = palate.Engine(self.folder / "store"), []

    def call(self, verb, *arguments, **options):
        with contextlib.suppress(palate.DataError, palate.SettingError, palate.UnknownSlateError):
            return getattr(self.engine, verb)(*arguments, **options)

    @initialize(given=SETTINGS)
    def start(self, given):
        self.engine.configure(**given)

    @rule(given=SETTINGS)
    def configure(self, given):
        self.engine.configure(**given)

    @rule(user=IDS, item=IDS, rating=st.none() | RATINGS, kind=KINDS, count=COUNTS, time=TIMES, id=st.none() | IDS)
    def record(self, user, item, rating, **more):
        self.call("record", user, item, rating, **more)

    @rule(rows=st.lists(st.tuples(IDS, IDS, RATINGS, COUNTS), min_size=1, max_size=9), year=st.sampled_from([1, 9999]))
    def import_events(self, rows, year):
        schema = {"user": pl.String, "item": pl.String, "rating": pl.Float64, "count": pl.Float64}
        events = pl.DataFrame(rows, schema, orient="row").with_columns(time=datetime.date(year, 1, 1))
        self.call("import_events", events, progress=False)

    @rule(item=IDS, attributes=ATTRIBUTES, stock=STOCK)
    def put_item(self, item, attributes, stock):
        self.engine.put_items([{"item": item} | attributes | stock])

    @rule(user=IDS, attributes=ATTRIBUTES)
    def put_user(self, user, attributes):
        self.engine.put_users([{"user": user} | attributes])

    @rule(user=st.none() | IDS, request=REQUESTS, clicks=st.none() | st.integers(0, 2))
    def recommend(self, user, request, clicks):
        if slate := self.call("recommend", user, **request):
            assert finite([*slate.scores, *(reason["weight"] for own in slate.reasons or () for reason in own)])
            self.slates.append(slate)
            if clicks is not None:
                self.engine.feedback(slate.id, slate.items[-clicks:] * bool(clicks))

    @precondition(lambda self: self.slates)
    @rule(at=st.integers(0, 99), rating=RATINGS)
    def rate(self, at, rating):
        slate = self.slates[at % len(self.slates)]
        self.call("feedback", slate.id, ratings=dict.fromkeys(slate.items[at % 2 :][:2], rating))

    @rule(id=IDS)
    def look_up(self, id):
        assert finite([*self.engine.similar(id)["score"], *self.engine.onboard(id)["score"]])
        self.engine.item(id)
        self.engine.features()

    @rule(users=st.lists(IDS, max_size=2), expire=st.booleans())
    def forget(self, users, expire):
        self.engine.erase(users)
        assert not any(self.engine.user(user)["known"] for user in users)
        if expire:
            self.engine.expire(0)

    @rule(policy=POLICIES, learning=st.sampled_from(["shared", "separate"]), promote=st.booleans())
    def experiment(self, policy, learning, promote):
        if not self.call("start_experiment", ["bayes-mf", policy], learning=learning, metric="conversion") or promote:
            self.call("promote", "B") if promote else self.call("stop_experiment")

    @rule(snapshot=st.booleans())
    def reopen(self, snapshot):
        before = learned(self.engine), self.engine.stats(), self.engine.experiments()
        self.engine.close()
        if not snapshot:
            discard_snapshot(self.folder / "store")
        self.engine = palate.Engine(self.folder / "store")
        assert (learned(self.engine), self.engine.stats(), self.engine.experiments()) == before

    @rule(ending=st.sampled_from(["csv", "jsonl", "parquet"]))
    def export(self, ending):
        if ending == "jsonl" and not (len(self.engine.events()) and len(self.engine.users())):
            return  # that is a file of no bytes, which is refused
        if 0 < len(self.engine.events()) == sum(self.engine.stats().get("unknown_kinds", {}).values()):
            return  # and so is one with no known kind
        events, items, users = (self.folder / f"{name}.{ending}" for name in ("events", "items", "users"))
        write_events(self.engine.events(), events)
        write_table(self.engine.items(), items)
        write_users(self.engine.users(), users)
        with palate.Engine(policy="random") as copy:
            copy.import_events(events, progress=False)
            assert sorted(copy.events().rows(), key=repr) == sorted(self.engine.events().rows(), key=repr)
            assert (copy.put_items(items), copy.put_users(users)) == (
                len(self.engine.items()),
                len(self.engine.users()),
            )

    @invariant()
    def scores_are_finite(self):
        for user in "a", "stranger":
            assert finite(entry["score"] for entry in self.engine.user(user)["items"])

    def teardown(self):
        with self.exits:
            self.engine.close()


TestAnyCalls = AnyCalls.TestCase
TestAnyCalls.settings = settings(
    stateful_step_count=40, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
pytestmark = pytest.mark.slow
