"""`palate.Engine`: recommend, observe, learn."""

import time as clock
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from palate.data.attribute_files import read_attributes, read_ontology
from palate.data.attributes import Rows, attribute_table
from palate.data.dates import check_period
from palate.data.ids import as_id, as_ids, is_many
from palate.data.limits import MAX_DAYS, MAX_ERASED
from palate.data.ontology import check_ontology
from palate.data.paths import is_paths, label_of
from palate.data.table import warn
from palate.data.tables import Features, summary
from palate.engine import lookups, mailing, operations, recording, refitting
from palate.engine.changes import feeds, history, importing, undoing
from palate.engine.checks import SETTING_CHECKS, check_settings
from palate.engine.embedding import with_embeddings
from palate.engine.experiments import control as experiments
from palate.engine.export import all_actions, all_slates
from palate.engine.personal_data import personal_data
from palate.engine.replica.relearning import WarmUp
from palate.engine.spool import Spool
from palate.engine.state.ignoring import MAX_IGNORED
from palate.engine.timeline import timeline
from palate.engine.transactions import Transactions
from palate.errors import DataError, PalateError, StoreError, brief
from palate.files import PathLike
from palate.memory import require_memory
from palate.models.sentences import embed
from palate.options import takes
from palate.policies.base import Policy
from palate.policies.custom import CustomPolicy, InMemory, in_memory
from palate.ranking import onboarding, similarity
from palate.ranking.audience import audience
from palate.ranking.explain import label
from palate.ranking.placements.settings import check_placement
from palate.ranking.request import Request
from palate.ranking.request_checks import REQUEST_CHECKS, check_request
from palate.settings import number, whole
from palate.slate import Slate
from palate.store.backup import back_up
from palate.store.log import Log
from palate.store.places import is_url
from palate.store.settings import StoreSettings

Id = str | int
_EVENT_BYTES = 140
_LARGEST_AUDIENCE = 10**8
_SCORED = {"item": pl.String, "score": pl.Float64}


class Engine:
    """A recommender that learns from each event, kept in `store`: a folder, a postgresql:// URL, or None for memory.

    Threads may share an engine, and processes a store. A call returns once what it changed is on disk.

    The settings are logged, and those left out stay as they were. A new `policy`, `seed`, `scale`, `repeats`, `rest`,
    `objective`, `weights`, `kinds` or `meanings` relearns from the whole log, and the others act at once.
    `policy` is a SPEC or an object from `palate.policies`, or in memory your own with `recommend` and `learn`.
    `scale` is the lowest and highest rating, by default
    inferred from the ratings. `repeats` says when an item that a user clicked, rated or bought may be shown to them
    again: "never", after a "rest", or "always". `rest` is how many of a user's answered slates a skipped item sits out.
    Both are "auto" by default, and then follow the data. `holdout` is a share of users who get plain best sellers.
    `objective` is "click" (the default) or "rating". `explore` is a share of
    lists that are wholly random. `weights` gives some kinds of event another weight than their meaning has.
    `kinds` says of some attributes that they are a "category", "list", "hierarchy", "number", "date", "text" or
    "vector", or to "ignore". `group` is the attribute that a product's variants share. `encoder` names a sentence
    encoder, which gives each item a vector from its text. For both, "" stands for none.
    `meanings` defines the store's own kinds of event, like `{"share": "like", "report": {"sign": -1, "weight": 3}}`.
    With `catalogue_only`, no list holds an item that `put_items` never named. `public` lists the attributes that the
    service shows to holders of the site key. `title` is the attribute that names an item, if that is not recognised.
    `ration` is the number of days that stock is to last: an item that sells faster is kept for the users who have no
    good substitute.
    """

    @takes(StoreSettings)
    def __init__(self, store: PathLike | None = None, **settings: Any) -> None:
        self._custom_policies = list[InMemory]()
        self._open(store, self._checked(settings, store is None))

    def _checked(self, settings: dict[str, Any], is_in_memory: bool) -> dict[str, Any]:
        if is_in_memory and isinstance(settings.get("policy"), CustomPolicy):
            self._custom_policies.append(policy := in_memory(settings["policy"]))
            settings = settings | {"policy": policy}
        return check_settings(**settings)

    def _open(self, store: PathLike | None, given: dict[str, Any], warm_up: WarmUp | None = None) -> None:
        encoder = {"encoder": given.pop("encoder")} if given.get("encoder") else {}
        self._transactions = Transactions(store, given, warm_up)
        if encoder:
            with ExitStack() as on_failure:
                on_failure.callback(self.close)
                self._configure(encoder)
                on_failure.pop_all()
        self._store = store if store is None or is_url(store) else Path(store).expanduser().absolute()

    def recommend(
        self,
        user: Id | None = None,
        k: int | None = None,
        *,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        where: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        diversity: float | None = None,
        cap: Mapping[str, int] | None = None,
        explain: bool = False,
        time: Any = None,
        placement: str | None = None,
        after: str | None = None,
        fields: Iterable[str] | None = None,
        query: str | None = None,
        of: str | None = None,
        window: str | timedelta | None = None,
    ) -> Slate:
        """The `k` best items that `user` may be shown, or all of them if they are fewer. It learns nothing.

        Only `candidates` are considered if given, even those that the store has never seen, and never `exclude`.
        `where` filters on attributes, like `{"genre": "Comedy", "price": {"lte": 20}}`. `context` is like
        `{"device": "phone", "hour": 21}`, and its `"item"` is the one being viewed, or a list of recent ones.

        `diversity`, from 0 to 1, trades score for items unlike each other. `cap`, like `{"brand": 2}`, bounds the items
        that share a value, even if the list runs short. With `explain`, the slate has each item's `reasons`.
        `time` is when the list is for, if that is not now.

        `placement` is where the list is shown, "home" by default. `k` is 10 by default, and in a search all candidates.
        `after` is the id of the slate that was the page before, whose arguments stay unless they are given again.
        `fields` names attributes that the slate's `fields` then has for each item.

        `query` searches the catalogue's text. `of` lists an attribute's values, such as brands, in place of items.
        With a `window` like "24h", it lists what the most different users chose in that time, with their `counts`.
        """
        given = {"candidates": candidates, "exclude": exclude, "where": where, "context": context, "time": time}
        given |= {"diversity": diversity, "cap": cap, "explain": explain or None}
        given |= {"placement": placement, "after": after, "fields": fields, "query": query, "of": of, "window": window}
        request = check_request(k, **{name: value for name, value in given.items() if value is not None})
        return _answered(self._transactions.commit(operations.recommend(user, request)))

    def page(self, user: Id | None, shelves: Sequence[Mapping[str, Any]], **common: Any) -> list[Slate]:
        """A slate for each shelf, with no item twice. An item goes to the most particular shelf that wants it.

        A shelf has arguments of `recommend`, like `{"placement": "similar", "k": 4}`. `common` ones hold for all.
        """
        if not (isinstance(shelves, list | tuple) and all(isinstance(shelf, Mapping) for shelf in shelves)):
            raise DataError("shelves must be a list like [{'placement': 'similar', 'k': 4}].").at("shelves")
        first, *requests = (Request(**REQUEST_CHECKS(given)) for given in (common, *shelves))
        asked = operations.page(None if user is None else as_id("user", user), requests, first)
        return list(map(_answered, self._transactions.commit_all(asked)))

    def onboard(
        self,
        user: Id | None = None,
        k: int = 5,
        *,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pl.DataFrame:
        """The `k` items to ask a new user about: rows of `item` and `score`. `record` their answers.

        With a `user` who has answered some, the next questions are about what is still unknown.
        """
        return self._onboard(
            None if user is None else as_id("user", user),
            check_request(k, candidates=candidates, exclude=exclude, where=where),
        )

    def _onboard(self, user: str | None, request: Request) -> pl.DataFrame:
        with self._transactions.view() as replayed:
            choose = onboarding.questions(replayed.state, user, request)
        return pl.DataFrame(choose(), _SCORED, orient="col")

    def recommend_all(
        self,
        k: int = 10,
        *,
        where: Mapping[str, Any] | None = None,
        diversity: float | None = None,
        cap: Mapping[str, int] | None = None,
        placement: str | None = None,
        users: Iterable[Id] | None = None,
        not_shown_for: str | timedelta | None = None,
    ) -> pl.DataFrame:
        """Lists for some `users`, or all: rows of `user`, `rank`, `item`, `score` and the `slate` for feedback.

        `not_shown_for`, like "28d", leaves out what was in any of a user's lists in that time.
        In an experiment, such a list counts only once it gets feedback.
        """
        request = check_request(k, where=where, diversity=diversity, cap=cap, placement=placement)
        ids = None if users is None else as_ids("users", users, _LARGEST_AUDIENCE, "user")
        seconds = None if not_shown_for is None else check_period("not_shown_for", not_shown_for)
        return mailing.lists_for(self._transactions, ids, request, seconds)

    def audience(self, item: Id, k: int = 1000) -> pl.DataFrame:
        """The `k` users most likely to want `item`, among those who may be shown it: rows of `user` and `score`."""
        id, k = as_id("item", item), whole("k", k, 1, _LARGEST_AUDIENCE)
        with self._transactions.view() as replayed:
            state = replayed.state
            if (row := state.items.row(id)) == len(state.items):
                raise DataError(f"The store has no item {brief(id)}. Add it with `put_items`.").at("item")
            users = np.fromiter((own for own, _ in state.named_users()), np.uint32)
            return pl.DataFrame(audience(state, users, row, k), {"user": pl.String, "score": pl.Float64}, orient="col")

    def put_placement(
        self,
        name: str,
        *,
        like: str | None = None,
        source: str | None = None,
        where: Mapping[str, Any] | None = None,
        repeats: str | None = None,
        diversity: float | None = None,
        cap: Mapping[str, int] | None = None,
        boosts: Sequence[Mapping[str, Any]] | None = None,
        pins: Mapping[Any, Any] | None = None,
        value: str | None = None,
        version: int | None = None,
    ) -> dict[str, Any]:
        """Make or replace a placement, in force at once. Returns it as `placements` does.

        It starts as a copy of the one that it is `like`, or else as the built-in one of its `source` or its name, or
        as "home". Its `where` adds to a request's. A boost, like `{"where": {"brand": "acme"}, "by": 2}`, multiplies
        the chance of the items that match. `pins`, like `{1: "mug"}`, fix positions. A boost, or a pin written like
        `{"item": "mug"}`, may have the dates "from" and "until". `value` names an attribute, such as the price, by
        which each chance is multiplied.

        With a `version`, it raises `ConflictError` unless the placement still has that one. 0 stands for a new one.
        """
        given = {"like": like, "source": source, "where": where, "repeats": repeats, "diversity": diversity, "cap": cap}
        settings = check_placement(given | {"boosts": boosts, "pins": pins, "value": value})
        name = as_id("placement", name)
        self._transactions.commit(operations.put_placement(name, settings, _check_version(version)))
        with self._transactions.view() as replayed:
            return replayed.state.placements.describe(name)

    def placements(self) -> list[dict[str, Any]]:
        """Each one's `name`, settings and `version`, the weights that its `blend` has learned, and its `totals`."""
        with self._transactions.view() as replayed:
            return list(map(replayed.state.placements.describe, replayed.state.placements.settings))

    def delete_placement(self, name: str, *, version: int | None = None) -> bool:
        """Returns whether there was one. A built-in one gets its first settings again."""
        return self._transactions.commit(operations.delete_placement(as_id("placement", name), _check_version(version)))

    def merge(self, visitor: Id, user: Id) -> bool:
        """A visitor has signed in as `user`: from now on the two ids are one person. Returns whether they were two."""
        return self._transactions.commit(operations.merge_visitor(as_id("visitor", visitor), as_id("user", user)))

    def feedback(
        self,
        slate: str | None,
        clicked: Iterable[Id] | None = None,
        ratings: Mapping[Any, float] | None = None,
        seen: int | None = None,
        *,
        time: Any = None,
    ) -> None:
        """Report what came of the slate with this id. A later report adds to an earlier one.

        A rated item counts as clicked. Items above the last click count as skipped. With no click, all do, or
        the first `seen`. `time` is when it happened, if that was not now.
        """
        self._transactions.commit(recording.feedback(slate, clicked, ratings, seen, time))

    def record(
        self,
        user: Id,
        item: Id,
        rating: float | None = None,
        *,
        kind: str | None = None,
        count: float | None = None,
        time: Any = None,
        id: Id | None = None,
        value: float | None = None,
        order: Id | None = None,
        slate: str | None = None,
        duration: float | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        """Learn from something that happened outside a list. An event with an `id` counts once.

        `kind` defaults to "rating" with a rating, and else to "click". A "purchase" lowers the item's stock by its
        `count`. `time` is a datetime, ISO 8601 text or epoch seconds, and defaults to now. `value` is what the whole
        event was worth, and `order` the order that it was part of. A click or a purchase is credited to its `slate`.
        A purchase without one is credited to the list in which the user last clicked the item, within seven days.
        `duration` is in seconds: a view of under three shows no interest. `context` is as in `recommend`.
        """
        reported = recording.check_event(
            user, item, rating, kind, count, time, id, value, order, slate, duration, context
        )
        for unknown in self._transactions.commit(recording.record([reported])).unknown_kinds:
            warn(f"The kind {brief(unknown)} is not known, so its events teach nothing until `meanings` defines it.")

    def import_events(
        self, source: Any, *, progress: bool = True, skip_known: bool = True, dry_run: bool = False, **options: Any
    ) -> int:
        """Learn from all the events of a path or a table, or from none if that fails. Returns how many were new.

        `options` are those of `palate.read`. Events may come in any order, and those that the store already holds are
        left out. With `skip_known=False` only their ids say so. A `dry_run` changes nothing.
        """
        with source if isinstance(source, Spool) else Spool.of(source, progress, **options) as spool:
            if dry_run:
                return importing.foresee(self._transactions, spool, skip_known).new
            return importing.import_events(self._transactions, spool, progress, skip_known).new

    def history(self, most: int = 10_000) -> pl.DataFrame:
        """The store's imports, feeds, settings, placements and promotions, the newest first.

        Each has its number as `change`, and its `time`, `kind` and `summary`, and whether it is `undone`.
        """
        self._transactions.refuse_if_closed()
        with self._transactions.log.reader() as log:
            return history.latest(log, whole("most", most, 1, 10**9))

    def undo(self, change: int) -> int:
        """Make the store as it would be without a change of its `history`. All later events and changes stay.

        Returns the number of the undoing, which can be undone in turn.
        """
        number = undoing.undo(self._transactions, whole("change", change, 0, 2**62))
        with self._transactions.view() as replayed:
            lost_network = replayed.state.revision == number - 1 and refitting.is_due(replayed)
        if lost_network and not self._transactions.replica.warm_up:  # a server fits one in the background
            importing.reorder(self._transactions, progress=True)
        self._transactions.save()
        return number

    def refit(self, *, progress: bool = True) -> bool:
        """Fit the sequence model of `auto` if that is due, and return whether it did. A server does so by itself.

        It is due when the events have doubled since the last fit, or an erasure has voided that. Other threads and
        processes go on serving meanwhile.
        """
        return refitting.refit(self._transactions, progress=progress)

    def put_items(
        self,
        source: Any,
        *,
        key: str | None = None,
        decimal: str | None = None,
        skip_bad_rows: bool = False,
        time_format: str | None = None,
        replace: bool = False,
        confirm: bool = False,
    ) -> int:
        """Add or change items, from a path, a table or a list like `[{"item": "mug", "price": 4, "stock": 12}]`.

        Attributes that a row does not name stay, and None removes one. An item whose `available` is false, whose
        `stock` is 0 or whose `available_until` has passed is in no list. `key` names the column of ids, by default the
        one that has the events' ids. `decimal` is a file's decimal mark, and `time_format` the order of its dates.

        With `replace`, these are all the items on offer, and any other becomes unavailable. If that is a large share
        of the catalogue, it raises `ConflictError` unless you `confirm` it.
        """
        rows, name = self._rows("item", source, key, decimal, skip_bad_rows, time_format)
        rows = with_embeddings(self._transactions, rows)
        return self._transactions.commit(feeds.put("item", rows, name, bool(replace), bool(confirm)))

    def put_ontology(self, source: Any) -> int:
        """Replace the store's ontology with a file, a table or a list, and return its number of relations.

        A row is like `{"term": "mug", "is_a": "drinkware"}` or `{"term": "sofa", "same_as": "couch"}`. A mug then has
        the trait "drinkware", and filters and searches for that find it. The store relearns from its log.
        """
        statements = check_ontology(source if isinstance(source, list | tuple) else read_ontology(source))
        self._transactions.configure({"ontology": statements or None})
        return len(statements)

    def put_users(
        self,
        source: Any,
        *,
        key: str | None = None,
        decimal: str | None = None,
        skip_bad_rows: bool = False,
        time_format: str | None = None,
    ) -> int:
        """Add or change what is known of users, like `[{"user": "ada", "country": "FR"}]`, as `put_items` does."""
        rows, name = self._rows("user", source, key, decimal, skip_bad_rows, time_format)
        if name or isinstance(source, Features):
            rows = importing.without_erased_users(self._transactions, rows)
        return self._transactions.commit(feeds.put("user", rows, name))

    def _rows(
        self, side: str, source: Any, key: str | None, decimal: str | None, skip: bool, time_format: str | None
    ) -> tuple[Rows, str]:
        """And the name of their file, if they have one."""
        if isinstance(source, Features):
            return source.rows, source.name
        known, name = (ids_of(self, side), Path(label_of(source)).name) if is_paths(source) else ([], "")
        return read_attributes(source, side, key, decimal, known, skip, time_format), name

    def similar(
        self, item: Id, k: int = 10, *, exclude: Iterable[Id] | None = None, where: Mapping[str, Any] | None = None
    ) -> pl.DataFrame:
        """The `k` items most like `item`: rows of `item` and `score`. An unknown item gets the popular ones, at 0."""
        return self._similar(as_id("item", item), check_request(k, exclude=exclude, where=where))

    def _similar(self, item: str, request: Request) -> pl.DataFrame:
        with self._transactions.view() as replayed:
            return pl.DataFrame(similarity.similar(replayed.state, item, request), _SCORED, orient="col")

    def user(self, user: Id) -> dict[str, Any]:
        """A user's counts and attributes, the last 100 items that they met, and their list. It logs no slate."""
        with self._transactions.view() as replayed:
            found = lookups.user(replayed, id := as_id("user", user))
        if not found["known"]:  # lists alone teach nothing, so only the log has them
            with self._transactions.log.reader() as log:
                found["known"] = log.was_shown(id)
        return found

    def timeline(self, user: Id) -> pl.DataFrame:
        """A user's events and skips, newest first: `time`, `item`, `kind`, `rating`, `value`, `placement`, `count`."""
        with self._transactions.view() as replayed:
            identities = replayed.state.identities
            ids = [owner := identities.owner(as_id("user", user)), *identities.aliases(owner)]
        with self._transactions.log.reader() as log:
            return timeline(log.about(ids), ids)

    def export_user(self, user: Id) -> dict[str, Any]:
        """All that the store holds of a person, as plain JSON: their `ids`, `attributes` and logged `records`."""
        return personal_data(self._transactions, as_id("user", user))

    def item(self, item: Id) -> dict[str, Any]:
        """An item's counts, attributes and neighbours."""
        with self._transactions.view() as replayed:
            return lookups.item(replayed.state, as_id("item", item))

    def stats(self) -> dict[str, Any]:
        """The numbers of `events`, `users` with one, `items` and `available` ones; the `policy` and the `scale`.

        If any ratings lie outside that scale, `outliers` counts them. `unknown_kinds` counts the events that teach
        nothing for want of a meaning. `repeats` is the rule in force.
        With a holdout, `holdout` has the `lift` of the other users over it in `clicks`, `conversions` and `revenue`.
        """
        with self._transactions.view() as replayed:
            return lookups.stats(replayed.state) | ({"holdout": replayed.holdout.status()} if replayed.holdout else {})

    def events(self) -> pl.DataFrame:
        """Every rating, click and purchase so far, in the form that `import_events` takes."""
        with self._transactions.view() as replayed:
            upto, events, owners = replayed.offset, replayed.state.events, replayed.state.identities.owners()
            items = pl.Series(replayed.state.items.ids, dtype=pl.String)  # an id that only browsers named is no item
            meanings = replayed.state.meanings
        require_memory(_EVENT_BYTES * events, f"A table of {events:,} events", "Back the store up instead.")
        with self._transactions.log.reader() as log:
            log.verify()
            actions = all_actions(log.read(0, upto), owners)
        unknown = [kind for kind in actions["kind"].unique() if not meanings.knows(kind)]
        return actions.filter(pl.col("item").is_in(items.implode()) | pl.col("kind").is_in(unknown))

    def slates(self) -> pl.DataFrame:
        """A row for each item of each slate that has not expired, with its `propensity` and what came of it."""
        with self._transactions.view() as replayed:
            upto, owners = replayed.offset, replayed.state.identities.owners()
        with self._transactions.log.reader() as log:
            first = log.last_expired()
            return all_slates(lambda: log.read(first, upto, slates=True), owners)

    def items(self) -> pl.DataFrame:
        """Every item with its attributes, in the form that `put_items` takes."""
        with self._transactions.view() as replayed:
            rows = {
                id: dict(replayed.state.catalogue.rows.get(row, {})) for row, id in enumerate(replayed.state.items.ids)
            }
        return attribute_table(rows, "item")

    def users(self) -> pl.DataFrame:
        """Every user with their attributes, in the form that `put_users` takes."""
        with self._transactions.view() as replayed:
            rows = {id: dict(replayed.state.profiles.rows.get(row, {})) for row, id in replayed.state.named_users()}
        return attribute_table(rows, "user")

    def features(self) -> pl.DataFrame:
        """Each `attribute` of the users and the items: its `side` and `kind`, its `rows` and distinct `traits`."""
        with self._transactions.view() as replayed:
            tables = [
                ([*map(dict, own.rows.values())], own.kinds.copy())
                for own in (replayed.state.profiles, replayed.state.catalogue)
            ]
        return summary(tables)

    def configure(self, **settings: Any) -> dict[str, Any]:
        """Change any of the settings that `Engine` takes, and return them all. No history is lost."""
        current = self._configure(self._checked(settings, self._store is None))
        return {name: getattr(current, name) for name in SETTING_CHECKS.fields}

    def _configure(self, given: dict[str, Any]) -> StoreSettings:
        """A new encoder gives every item a new vector."""
        before = self._transactions.configure({})
        if is_new := given.get("encoder") not in (None, before.encoder):
            embed(["a trial"], given["encoder"])  # so that one which cannot be loaded is never logged
        after = self._transactions.configure(given)
        if is_new:
            self._transactions.commit(feeds.put("item", with_embeddings(self._transactions), "The encoder"))
        return after

    def start_experiment(
        self,
        policies: Sequence[str | Policy | Mapping[str, Any]],
        shares: Sequence[float] | None = None,
        *,
        name: str | None = None,
        learning: str = "shared",
        bandit: bool = False,
        metric: str = "click_rate",
        placement: str | None = None,
        interleave: bool = False,
    ) -> dict[str, Any]:
        """Split the users between `policies`, the arms A, B, ..., equally or by `shares`. Returns `experiment()`.

        Every arm first learns the whole history. From then on its `learning` is "shared", from all users, or
        "separate", from its own. A `bandit` moves traffic to the better arm. `metric` is "click_rate", "conversion"
        or "revenue". With a `placement`, only its lists take part. An arm may also be changes to that placement, like
        `{"value": "price"}`, with or without a "policy"; `{}` leaves it as it is.

        With `interleave`, users are not split: each list mixes two arms, and the one that gets the clicks wins it.
        """
        return experiments.start(
            self._transactions,
            experiments.check_plan(policies, shares, name, learning, bandit, metric, placement, interleave),
        )

    def experiment(self, name: str | None = None) -> dict[str, Any]:
        """The latest experiment, or the one named: its `arms`, `winner` and `verdict`. Look as often as you like."""
        return experiments.read(self._transactions, name)

    def experiments(self) -> list[dict[str, Any]]:
        """Every experiment, the latest first."""
        return experiments.read_all(self._transactions)

    def stop_experiment(self, name: str | None = None) -> dict[str, Any]:
        """Keep the result as it stands, and serve everyone with the store's policy again.

        With a `name`, it raises `ConflictError` if a later experiment has started.
        """
        return experiments.stop(self._transactions, name)

    def promote(self, arm: str | None = None, *, name: str | None = None) -> dict[str, Any]:
        """Stop the latest experiment, and give everyone what an arm changed: the winner, unless `arm` names one."""
        return experiments.stop(self._transactions, name, promote=True, arm=arm)

    def erase(self, user: Id | Iterable[Id]) -> bool | int:
        """Delete all that the store holds of a user, and unlearn it. Returns whether it held anything.

        Their merged ids go too. Given a list of users, it erases them together, and returns how many of them it held.
        """
        if not is_many(user):
            return bool(self._transactions.erase([as_id("user", user)]))
        return self._transactions.erase(as_ids("users", user, MAX_ERASED, "user"))

    def ignore(self, user: Id | Iterable[Id], ignored: bool = True) -> int:
        """Learn nothing from a user or some users, such as a crawler, also in retrospect. Their events stay.

        With `ignored=False` they count again. Returns how many users the store now ignores.
        """
        users = as_ids("users", user, MAX_IGNORED, "user") if is_many(user) else [as_id("user", user)]
        return len(self._transactions.ignore(users, ignored))

    def expire(self, days: float) -> int:
        """Delete slates older than that, and return how many. They take no more feedback; what they taught stays."""
        return self._transactions.expire(round((clock.time() - 86_400 * number("days", days, 0, MAX_DAYS)) * 1e6))

    def backup(self, path: PathLike) -> None:
        """Write the whole store to one file, which `palate import` makes a new store of. Others may go on writing."""
        if self._store is None:
            raise StoreError("An engine in memory has no store to back up. Save its `events()` and `items()`.")
        back_up(self._store, Path(path).expanduser())

    def close(self) -> None:
        """Write a snapshot for a quick next start, and let go of the store. Nothing is lost without this call."""
        self._transactions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _answered(slate: Slate | PalateError) -> Slate:
    if isinstance(slate, PalateError):
        raise slate
    if slate.id is None:
        warn("The store cannot be written just now, so this list has no slate, and takes no feedback.")
    return slate


def _check_version(version: Any) -> int | None:
    return None if version is None else whole("version", version, 0, 2**62)


def transactions_of(engine: Engine) -> Transactions:
    return engine._transactions


def reader_of(engine: Engine) -> AbstractContextManager[Log]:
    return engine._transactions.log.reader()


def ids_of(engine: Engine, side: str) -> list[str]:
    """Of the users or the items that have had an event."""
    with engine._transactions.view() as replayed:
        state = replayed.state
        index = state.items if side == "item" else state.users
        counts = state.history.tallies.sum(axis=1) if side == "item" else state.history.actions
        return [index.ids[row] for row in np.flatnonzero(counts[: len(index)])]


def labels(engine: Engine, items: list[str]) -> list[str | None]:
    """What a person would call each item, if its attributes say."""
    with engine._transactions.view() as replayed:
        return [label(replayed.state, item) for item in items]
