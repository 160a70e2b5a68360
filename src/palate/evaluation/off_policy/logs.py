"""The two kinds of log, a file and a store. Each walks a policy through itself in order of time."""

import itertools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import polars as pl

from palate.data.ids import Index
from palate.data.names import CONTEXT
from palate.data.table import warn
from palate.engine.replica.backfills import last_backfill
from palate.engine.state import learning
from palate.engine.state.state import State, habits_of
from palate.errors import DataError
from palate.evaluation.off_policy.logged_lists import LoggedLists, TargetProbabilities, new_target_probabilities, number
from palate.evaluation.off_policy.rewards import fit_rewards
from palate.evaluation.off_policy.target_probabilities import Walk, add_probabilities, walk
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED, loop_for, scale_between
from palate.kernels.draws import seed_of, stream
from palate.kernels.jit import pin
from palate.policies.base import Policy, Task
from palate.ranking.eligibility import pool_of
from palate.ranking.job import Job, new_job
from palate.ranking.placements.settings import BEST_SELLERS
from palate.ranking.request import Request
from palate.store.log import Log
from palate.store.records import Block, Entry, Feedback, Fit, PlacementChange, Shown

_ROWS = {"list": pl.Int64, "item": pl.String, "position": pl.Int64, "reward": pl.Float64, "propensity": pl.Float64}
_CONTEXTS = 8  # the most frequent names in a store's contexts, which the reward model takes


class Logged:
    shown: LoggedLists
    unit = "list"

    def __init__(self, rows: pl.DataFrame, lists: pl.DataFrame, seed: int) -> None:
        self.seed, (self.shown, self.items) = seed, number(rows, lists)
        self.model = fit_rewards(self.shown, len(self.items), seed)
        self._pinned = pin(self.shown), pin(self.model)

    def _new_target(self) -> Any:
        return pin(new_target_probabilities(self.shown, len(self.items), self.model.weights.shape[1]))

    def walk(self, policy: Policy, bars: Floats | None, frozen: bool = False) -> TargetProbabilities:
        """The policy hears every row; with `bars`, those where its own chance is above the bar; if `frozen`, none."""
        raise NotImplementedError


class FileLog(Logged):
    """Without a `user`, those with the same context count as one. Without a `slate`, each row stands alone."""

    def __init__(self, rows: pl.DataFrame, positions: int, seed: int) -> None:
        rows = rows.sort("time", maintain_order=True) if "time" in rows else rows
        rows = rows.with_row_index("list").rename({"click": "reward"})
        if "slate" in rows:
            rows = rows.with_columns(pl.min("list").over("slate")).sort("list", maintain_order=True)
        else:
            self.unit = "impression"
        place = pl.col("position") - pl.min("position").clip(0, 1)
        rows = rows.with_columns(position=place if "position" in rows else pl.int_range(pl.len()).over("list"))
        if (rows := rows.filter(pl.col("position") < positions)).is_empty():
            raise DataError(f"The log has nothing in its first {positions} positions. Raise --positions.")
        names = [name for name in rows.columns if name == "user" or name.startswith(CONTEXT)]
        lists = rows.unique("list", keep="first", maintain_order=True).with_columns(anyone=pl.lit(None, pl.String))
        super().__init__(rows, lists.select(names or "anyone").cast(pl.String), seed)
        who = pl.struct("user" if "user" in names else names or "anyone").rank("dense") - 1
        self._users = lists.select(who).to_series().cast(pl.Int64).to_numpy(writable=True)

    def walk(self, policy: Policy, bars: Floats | None, frozen: bool = False) -> TargetProbabilities:
        shown, n, target, done = self.shown, len(self.items), self._new_target(), 0
        player = policy.learner(Task(int(self._users.max()) + 1, n, len(shown.items), self.seed, "click"))
        k, items, rng = min(n, int(shown.positions.max()) + 1), np.arange(n, dtype=np.uint32), stream(self.seed, "walk")
        bars = np.full(len(shown.items), np.inf if frozen else -1.0) if bars is None else bars
        own = pin(Walk(self._users, bars, k, items, np.zeros(n), np.zeros(n), np.zeros(1, np.uint32), rng))
        scale = scale_between(0, shown.rewards.max() or 1)
        while done < len(self._users):
            done = loop_for(player.handle, walk)(player.handle, player.due, *self._pinned, target, own, scale, done)
            player.refit_if_due()
        return target


class StoreLog(Logged):
    """Its unexpired slates, each with the request and the eligible items that it had."""

    def __init__(
        self, log: Log, since: int | None, positions: int, reward: str, seed: int, placement: str | None
    ) -> None:
        log.verify()
        self._log, self._last = log, log.last()
        slates, answers = self._read(since, placement)
        self._lists = {entry.offset: at for at, entry in enumerate(slates)}
        rows, contexts = [], []
        for at, (offset, _, slate) in enumerate(slates):
            answer = answers.get(offset)
            for place, (item, chance) in enumerate(zip(slate.items[:positions], slate.propensities, strict=False)):
                earned = answer and (answer.outcomes[place] == CLICKED if reward == "click" else answer.ratings[place])
                rows.append((at, item, place, float(earned or 0), chance))
            given = Request(**slate.request).circumstances
            contexts += [(at, name, str(value)) for name, value in given.items()]
        users = pl.DataFrame({"list": range(len(slates)), "user": [entry.record.user for entry in slates]})
        super().__init__(pl.DataFrame(rows, _ROWS, orient="row"), _with_contexts(users, contexts), seed)
        self._numbers = Index(self.items)

    def _read(self, since: int | None, placement: str | None) -> tuple[list[Any], dict[int, Feedback]]:
        slates, answers, varied = list[Entry](), dict[int, Feedback](), 0
        settings: dict[str, dict[str, Any]] = {}  # of each placement, as they stood
        for entry in self._log.read(0, self._last, slates=True):
            match record := entry.record:
                case Shown() if (
                    record.items and (since is None or entry.time >= since) and placement in (None, record.placement)
                ):
                    own = settings.get(record.placement, {}) | record.request
                    if record.pair or record.source == BEST_SELLERS or own.get("of") or own.get("is_on_page"):
                        continue  # no one policy made it of items, and by itself
                    if None in record.propensities and (own.get("diversity") or own.get("cap")):
                        varied += 1
                    else:  # a request's filters can be long, and the walk reads them again
                        context = {"context": record.request.get("context", {})}
                        slates.append(entry._replace(record=record._replace(request=context, scores=[], features=None)))
                case PlacementChange():
                    settings[record.name] = record.settings or {}
                case Feedback():
                    answers[record.slate] = record
        slates = [entry for entry in slates if not (entry.offset in answers and answers[entry.offset].personal)]
        if varied:
            warn(f"Left out {varied:,} lists that asked for diversity or a cap, and whose propensities are unknown.")
        if not slates:
            raise DataError(
                "The store has no lists to judge by. Serve some with --explore 0.1, and send their feedback."
            )
        _refuse_unknown(slates)
        return slates, answers

    def _entries(self, first: int) -> Iterator[Entry]:
        """In the order in which the store had learned them by the offset of the `first` list."""
        start = 0
        if (backfill := last_backfill(self._log)) and backfill.offset < first:
            yield from backfill.early_entries(self._log)
            yield from itertools.filterfalse(backfill.is_early, self._log.read(0, start := backfill.offset))
        yield from self._log.read(start, self._last, slates=True)

    def walk(self, policy: Policy, bars: Floats | None, frozen: bool = False) -> TargetProbabilities:
        settings, target, starts, first = (
            self._log.settings(),
            self._new_target(),
            self.shown.starts,
            next(iter(self._lists)),
        )
        assert settings is not None
        state = State(settings.learning._replace(policy=policy.spec), habits=habits_of(settings.learning))
        numbers, differing = np.zeros(0, np.uint32), 0
        state.erasure = self._log.last_erasure()

        def heard(entry: Entry) -> Container[int] | None:
            if bars is None or not isinstance(entry.record, Feedback) or entry.record.slate < first:
                return () if frozen and entry.offset > first else None
            at = self._lists.get(entry.record.slate)
            rows = slice(0) if at is None else slice(starts[at], starts[at + 1])
            return np.flatnonzero(target.chances[rows] > bars[rows]).tolist()

        # The records of one commit share a time, and its lists were all made before any of it was learned.
        for _, group in itertools.groupby(self._entries(first), lambda entry: entry.time):
            later = []
            for entry in group:
                if isinstance(slate := entry.record, Block | Fit):  # an import is a commit of its own, and large
                    learning.apply(state, entry, heard(entry))
                elif not isinstance(slate, Shown):
                    later.append(entry)
                elif (at := self._lists.get(entry.offset)) is not None:
                    job = new_job(state, slate.user, Request(**slate.request), entry.time)
                    job.seed, job.policy_seed = (
                        seed_of(settings.seed, entry.offset),
                        seed_of(self.seed, "walk", entry.offset),
                    )
                    if len(numbers) < len(state.items):
                        numbers = np.append(numbers, self._numbers.rows(state.items.ids[len(numbers) :]))
                    items, scores, epsilon, n = self._score(state, job, numbers)
                    add_probabilities(*self._pinned, target, at, items, scores, epsilon)
                    differing += n != slate.eligible
            for entry in later:
                learning.apply(state, entry, heard(entry))
        if differing and bars is None and not frozen:  # a policy that hears less also rests other items
            warn(
                f"{differing:,} lists had other eligible items than they would now, since a setting changed, an "
                "experiment ran or a user was erased. To leave out those before the change, give --since."
            )
        return target

    def _score(self, state: State, job: Job, numbers: Ints) -> tuple[Ints, Floats, float, int]:
        """The items that a policy could list, their scores, its rate of exploring, and the number of eligible items.

        A varied list, or one with pins, is drawn once, and stands for the policy as a draw of scores does.
        """
        if job.request.is_varied or job.pins:
            job.seed = job.policy_seed
            (listing,) = state.pipeline.lists(state, [job], 0.0)
            return self._numbers.rows(listing.items), -np.arange(len(listing.items), dtype=float), 0.0, listing.eligible
        scored = state.pipeline.score(state, job, pool_of(state, job.filter), job.terms)
        items = (
            numbers[scored.rows] if job.filter.named is None else self._numbers.rows(job.filter.named)[scored.positions]
        )
        return items, scored.scores, scored.epsilon, len(items)


def _with_contexts(users: pl.DataFrame, contexts: list[tuple[int, str, str]]) -> pl.DataFrame:
    given = pl.DataFrame(contexts, {"list": pl.Int64, "name": pl.String, "value": pl.String}, orient="row")
    usual = given["name"].value_counts().sort("count", "name", descending=True)["name"].head(_CONTEXTS)
    for n, name in enumerate(usual):
        values = given.filter(name=name).select("list", pl.col("value").alias(str(n)))
        users = users.join(values, on="list", how="left", maintain_order="left")
    return users.drop("list").cast(pl.String)


def _refuse_unknown(slates: list[Any]) -> None:
    if not (unknown := [at for at, entry in enumerate(slates) if None in entry.record.propensities]):
        return
    cure = "Set the store's `explore`, as in `palate import STORE --explore 0.1`; --since then picks later lists."
    if later := slates[unknown[-1] + 1 :]:
        moment = pl.Series([later[0].time], dtype=pl.Datetime("us", "UTC"))[0].isoformat()
        cure = f"To judge by the {len(later):,} lists after them, give --since {moment}."
    raise DataError(
        f"{len(unknown):,} lists have unknown propensities: {slates[unknown[-1]].record.policy} draws its scores at "
        f"random, and `explore` was 0. {cure}"
    )
