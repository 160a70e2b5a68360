"""Fitting the sequence model of `auto` to a store's latest events. It holds no lock, and its result is logged."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable

import numpy as np
import polars as pl
import scipy.sparse

from palate.data.meanings import Meanings
from palate.data.scale import RatingScale
from palate.data.table import warn
from palate.data.visits import has_order_of_rows
from palate.engine.export import action_frames
from palate.engine.replica.backfills import last_backfill
from palate.engine.replica.replayed import Replayed
from palate.engine.state.ignoring import heeded
from palate.engine.state.state import State
from palate.engine.time_order import TimeOrder
from palate.engine.transactions import Transactions
from palate.errors import PalateError
from palate.kernels.arrays import Ints
from palate.kernels.contract import as_stars, scale_between
from palate.kernels.sparse import grouped
from palate.kernels.threads import workers
from palate.models.recurrent import schedule
from palate.models.recurrent.packing import pack
from palate.models.recurrent.trainer import NEGATIVES, Recipe, Trainer
from palate.policies.capabilities import UsesNetwork, has_capability
from palate.progress import progress_bar
from palate.signals import backlog
from palate.store.log import Log, last_revision
from palate.store.records import Network
from palate.store.settings import LearningSettings

MOST_EVENTS = 4_000_000  # the latest, that a fit learns from
_STEPS_IN_ALL = schedule.STEPS_IN_ALL // 2  # for the blend makes up for much of what a shorter fit lacks
_FEW_ITEMS = 5000
_FEWEST_STEPS = 5000  # from one visit of a user to their next
_LARGEST_VISITS = 10  # events, on average. In larger ones, the network would learn little but the order of their lines


def wants_network(state: State, more: int, anew: bool = False) -> bool:
    """Once it has that many `more` events."""
    return has_capability(state.learner, UsesNetwork) and state.learner.wants_network(state.events + more, anew)


def is_due(replayed: Replayed, more: int = 0, anew: bool = False) -> bool:
    """Never during an experiment, whose arms would all learn from it."""
    return not replayed.arms and wants_network(replayed.state, more, anew)


def _latest(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    kept = deque[pl.DataFrame]()
    for frame in frames:
        kept.append(frame)
        while sum(map(len, kept)) - len(kept[0]) >= MOST_EVENTS:
            kept.popleft()
    marked = (
        frame.drop("id", "value", "order", "context").with_columns(in_order=has_order_of_rows(frame)) for frame in kept
    )
    return pl.concat(marked).tail(MOST_EVENTS)


def _numbers(ids: pl.Series) -> Ints:
    return ids.rank("dense").to_numpy() - 1


def _with_held_back(events: pl.DataFrame, imported: int) -> pl.DataFrame:
    """Mark those of the last `imported` that the blend will learn from."""
    last, held = events.tail(min(imported, backlog.EVENTS)), np.zeros(len(events), bool)
    columns = _numbers(last["user"]), last["time"].to_physical().to_numpy(), last["in_order"].to_numpy()
    held[len(events) - len(last) + backlog.split(*columns, imported)[1]] = True
    return events.with_columns(held=held)


def _of_interest(events: pl.DataFrame, settings: LearningSettings) -> pl.DataFrame:
    """As `contract.interest` has it."""
    (ratings := RatingScale(settings.scale)).add_all(events["rating"])
    meanings = Meanings(settings.meanings, settings.weights)
    stars = as_stars(scale_between(*ratings.ends or (1, 5)), pl.col("rating"))
    return events.filter(meanings.show_interest(events["kind"]), (stars > 2).fill_null(True))


def fit_networks(
    frames: Iterable[pl.DataFrame],
    total: int,
    imported: int,
    settings: LearningSettings,
    threads: int | None = None,
    progress: bool = False,
    each: Callable[[], None] = lambda: None,
) -> tuple[Network, Network]:
    """For a store of `total` events: one that has not seen what the blend will learn from, and one that has seen all.

    The last `imported` events are those of an import that is about to be logged. `each` is called after every epoch.
    """
    ignored = frozenset(settings.ignored or ())
    nothing = Network(total, ignored=settings.ignored)
    events = _of_interest(
        _with_held_back(_latest(heeded(frame, ignored) for frame in frames), imported), settings
    ).sort("held", "time", maintain_order=True)
    opens = pl.col("in_order") | pl.struct("user", "time").is_first_distinct()
    visits, steps = events.select(visits=opens.sum(), steps=(opens & ~pl.col("user").is_first_distinct()).sum()).row(0)
    if steps < _FEWEST_STEPS:
        return (nothing._replace(why="too few events follow an earlier one of their user"),) * 2
    if len(events) > _LARGEST_VISITS * visits:
        why = f"events come {len(events) / visits:.0f} at a time, as in baskets, so their order says little"
        return (nothing._replace(why=why),) * 2
    users, items, ids = _numbers(events["user"]), _numbers(events["item"]), events["item"].unique().sort()
    sequences, epochs = grouped(users, items, int(users.max()) + 1), schedule.epochs_for(len(events), _STEPS_IN_ALL)
    known: Ints = np.bincount(users, ~events["held"].to_numpy()).astype(np.int64)
    if known.sum() == len(events) or not (known > 1).any():
        known = schedule.without_last_items(sequences, settings.seed)
    sizes = schedule.factors_for(len(events)), schedule.dropout_for(len(events), len(ids))
    negatives = NEGATIVES // 2 if len(ids) < _FEW_ITEMS else NEGATIVES
    recipe, networks = Recipe(*sizes, schedule.LEARNING_RATE, schedule.REGULARIZATION, negatives), []
    with workers(threads) as spread, progress_bar("Fitting the sequence model", epochs, progress) as advance:
        trainer = Trainer(sequences, known, scipy.sparse.csr_array((len(ids), 0)), recipe, settings.seed, spread)
        for phase in schedule.level_epochs(trainer, epochs), schedule.falling_epochs(trainer):
            for _ in phase:
                advance(1)
                each()
            networks.append(pack(ids, trainer.weights, trainer.item_vectors(), trainer.counts))
    if any(own is None for own in networks):
        warn("The fit of the sequence model diverged, so the store serves as before.")
        return (nothing._replace(why="its fit diverged"),) * 2
    return nothing._replace(vectors=networks[0]), nothing._replace(vectors=networks[1], continues=True)


def voiding_mark(log: Log) -> int:
    """It changes with each erasure or revision, after which a fit that began earlier is void."""
    return max(log.last_erasure(), last_revision(log))


def _standing_networks(log: Log, state: State, total: int) -> tuple[Network, Network] | None:
    """Those that serve now. A log that is learned again after a backfill reads no earlier ones."""
    if not (has_capability(state.learner, UsesNetwork) and state.learner.uses_network()):
        return None
    fitted = (entry.record for entry in reversed(log.entries_of(Network, most=4)))
    last = next((own for own in fitted if isinstance(own, Network) and own.vectors is not None), None)
    return last and (last._replace(events=total, continues=False), last._replace(events=total, continues=True))


def fit_for_store(
    transactions: Transactions,
    blocks: Iterable[pl.DataFrame] = (),
    imported: int = 0,
    threads: int | None = None,
    progress: bool = False,
    is_backfill: bool = False,
    left_out: Container[int] = (),
) -> tuple[int, tuple[Network, Network] | None]:
    """The `voiding_mark`, and if a fit is due, its networks. `left_out` are the offsets of some blocks."""
    with transactions.view() as replayed:
        mark, upto, state = voiding_mark(transactions.log), replayed.offset, replayed.state
        if not is_due(replayed, imported, is_backfill) or max(state.erasure, state.revision) != mark:
            return mark, None
        total = state.events + imported
    with transactions.log.reader() as log, TimeOrder() as events:
        entries = (entry for entry in log.read(0, upto) if entry.offset not in left_out)
        frames = action_frames(entry for entry in entries if not getattr(entry.record, "personal", False))
        ordered: Iterable[pl.DataFrame] = itertools.chain(frames, blocks)
        if is_backfill or last_backfill(log):
            ordered = events.of(ordered)
        held_back = total if is_backfill else imported
        each = transactions.refuse_if_closed
        networks = fit_networks(ordered, total, held_back, state.settings, threads, progress, each)
        if is_backfill and networks[1].vectors is None:
            return mark, _standing_networks(log, state, total) or networks
        return mark, networks


def refit(transactions: Transactions, threads: int | None = None, progress: bool = False) -> bool:
    """If one is due. Returns whether a network was logged."""
    mark, networks = fit_for_store(transactions, threads=threads, progress=progress)
    if networks is None:
        return False
    with transactions.appending() as append:
        if holds := voiding_mark(transactions.log) == mark:
            append(networks[1]._replace(continues=False))
    with transactions.view():
        return holds and networks[1].vectors is not None


class Refitter:
    """A server's refits. Each runs on one thread, and after one that failed in an unforeseen way there are no more."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions, self._busy = transactions, threading.Lock()

    def start_if_due(self) -> None:
        with self._transactions.view() as replayed:
            due = is_due(replayed)
        if due and self._busy.acquire(blocking=False):
            threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            refit(self._transactions, threads=1)
        except PalateError as error:
            warn(f"The sequence model was not fitted again, and the store serves as before. {error}")
        self._busy.release()
