"""`palate.backtest`."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from palate.data.meanings import Meanings
from palate.data.names import TITLES, plain
from palate.data.read import read
from palate.data.tables import Features, read_tables
from palate.engine.checks import check_settings
from palate.engine.helper_processes import help_with_first_use
from palate.errors import DataError, SettingError, unknown
from palate.evaluation.backtest.result import Backtest, summarise_lists
from palate.evaluation.backtest.site import REST, Readers, replay_site
from palate.evaluation.backtest.stream import Made, Stream, replay, stream_of
from palate.policies import Follows, Trending
from palate.policies.base import Policy
from palate.policies.custom import CustomPolicy, InMemory, in_memory
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.settings import labelled, number, whole
from palate.signals.trending import NAMES
from palate.store.settings import AUTO, StoreSettings

PROTOCOLS = {"stream": 10, "site": 5}  # and the usual length of their lists
_LONGEST_LIST = 100
_VALIDATED_VISITS, _VALIDATED_HISTORY = 2000, 0.9
_MANY_REPEATS = 0.1  # of the imported events, from which `buy-again` is among the baselines


def _resolve(given: Any) -> tuple[str, Policy]:
    if isinstance(given, CustomPolicy) and not isinstance(given, type):
        return getattr(given, "name", type(given).__name__), in_memory(given)
    return (policy := as_policy(given)).spec, policy


def _title(items: Features, item: str) -> str:
    row = items.rows.get(item, {})
    names = [name for tier in TITLES for name in row if plain(name) in tier]
    names += [name for name in row if items.kinds.get(name) == "text"]
    return next((str(row[name])[:120] for name in names if row[name]), item)


def _usual_policies(stream: Stream, repeats: str) -> list[str]:
    has_repeats = stream.imported.select("user", "item").n_unique() < (1 - _MANY_REPEATS) * len(stream.imported)
    buys_again = repeats == "always" or (repeats == AUTO and has_repeats)
    return ["best-sellers", "trending", "follows", *["buy-again"] * buys_again, "bayes-mf", "auto"]


def _with_half_life(policy: Policy, stream: Stream, settings: StoreSettings, k: int) -> Policy:
    """A baseline that was given none takes the best on the last of the imported events, if those are enough to tell."""
    if not isinstance(policy, Trending | Follows) or policy.half_life:
        return policy
    with contextlib.suppress(DataError):
        meanings = Meanings(settings.meanings, settings.weights)
        earlier = stream_of(stream.imported, _VALIDATED_HISTORY, _VALIDATED_VISITS, meanings)
        tried = {name: replace(policy, half_life=name) for name in reversed(NAMES)}
        made = {
            name: replay(earlier, {}, settings._replace(policy=candidate.spec).learning, k, lambda _: None)
            for name, candidate in tried.items()
        }
        table = summarise_lists(earlier, made, {"k": k, "protocol": "stream"}).table
        return tried[table["policy"][table[f"ndcg@{k}"].arg_max() or 0]]
    return policy


def backtest(
    data: Any,
    policies: Any = None,
    *,
    protocol: str = "stream",
    k: int | None = None,
    history: float = 0.8,
    visits: int | None = 10_000,
    attention: float | None = None,
    organic: float | None = None,
    without_feedback: bool = False,
    items: Any = None,
    users: Any = None,
    kinds: Mapping[str, str] | None = None,
    repeats: str = AUTO,
    weights: Mapping[str, float] | None = None,
    meanings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Backtest:
    """Replay a log in order of time, and measure how well each policy's lists foresee what users did next.

    The first `history` of the events are imported. At each of the next `visits` (None for all), a policy lists `k`
    items, knowing the user, the time and the visit's context. A visit is all of one user's events at one moment.

    Under the `protocol` "stream", lists of 10 get no feedback, and the policy then learns the visit. Under "site", a
    list of 5 is read with the chance `attention`, and gets feedback whether it was or not. The rest of the visit
    happens with the chance `organic`. Both are 1 by default. `without_feedback` adds each policy with only events.

    `policies` is a SPEC, an object of your own with `recommend` and `learn`, or a list of those: by default the
    baselines, `bayes-mf` and `auto`. `items` and `users` are tables of attributes. `kinds`, `repeats`, `weights`,
    `meanings` and `seed` are a store's settings, and other keywords go to `palate.read`. A dislike or a refund is
    learned, and is no target.
    """
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    is_site = protocol == "site"
    if not is_site and (attention is not None or organic is not None or without_feedback):
        raise SettingError("Only the protocol site has attention, organic and feedback. Give --protocol site.")
    k, history = (
        whole("k", PROTOCOLS[protocol] if k is None else k, 1, _LONGEST_LIST),
        number("history", history, 0.001, 0.999),
    )
    visits = None if visits is None else whole("visits", visits, 1, 1e12)
    shares = {"attention": 1 if attention is None else attention, "organic": 1 if organic is None else organic}
    shares = {name: number(name, share, 0, 1) for name, share in shares.items()}
    tables: dict[str, Features] = dict(zip(("users", "items"), read_tables(users, items, kinds), strict=True))
    given = check_settings(seed=seed, repeats=repeats, weights=weights, meanings=meanings, kinds=kinds)
    common, chosen = StoreSettings(**given), None if policies is None else labelled(policies, _resolve, "policy")
    most_visits = visits and visits * (1 + is_site)  # a click can empty a later one
    stream = stream_of(read(data, **reading), history, most_visits, Meanings(common.meanings, common.weights), is_site)
    chosen = chosen or labelled(_usual_policies(stream, repeats), _resolve, "policy")
    for policy in chosen.values():
        help_with_first_use(common._replace(**check_settings(policy=policy)).learning)
    made, specs, most_lists = dict[str, Made](), {}, min(visits or len(stream.visits), len(stream.visits))
    for label, policy in chosen.items():
        policy = _with_half_life(policy, stream, common, k)
        specs[label] = label if isinstance(policy, InMemory) else policy.spec
        if not is_site:
            with progress_bar(label, most_lists, progress) as advance:
                made[label] = replay(stream, tables, common._replace(policy=policy.spec).learning, k, advance)
            continue
        rests = (
            {"rest": REST} if policy.reads_signals and not policy.blends_signals else {}
        )  # as a practitioner's rule would
        for sends_feedback in [False] * without_feedback + [True]:
            name, readers = label if sends_feedback else f"{label} without feedback", Readers(**shares, seed=seed)
            with progress_bar(name, most_lists, progress) as advance:
                settings = given | rests | {"policy": policy}
                made[name] = replay_site(stream, tables, settings, readers, k, most_lists, sends_feedback, advance)
    last = next(reversed(made.values())).lists["visit"]
    setup = {"protocol": protocol, "imported": len(stream.imported), "visits": len(last), "k": k, "repeats": repeats}
    setup |= {"seed": seed, "specs": specs, "first": stream.visits["time"][0], "last": stream.visits["time"][last[-1]]}
    return summarise_lists(stream, made, setup | (shares if is_site else {}), partial(_title, tables["items"]))
