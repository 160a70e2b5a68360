"""What every model offers its caller. Ids, filtering, ranking and saving are written once, here."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from palate.data.ids import as_id, id_series, rows_of
from palate.data.limits import MAX_K
from palate.data.matrix import has_ratings, number_pairs, require_ratings
from palate.data.read import chosen, read
from palate.data.tables import SIDES, Features, read_tables, warn_if_unmatched
from palate.errors import DataError, SettingError
from palate.files import PathLike
from palate.kernels.arrays import Floats, Ints
from palate.kernels.sparse import Sparse, as_scipy, sparse
from palate.kernels.threads import workers
from palate.memory import require_memory
from palate.models import fitted as files
from palate.models.algorithm import Algorithm
from palate.models.candidates import Candidates
from palate.models.context import context_frame
from palate.models.encoding import encode
from palate.models.fitted import Fitted
from palate.models.fitting import learn_from, warm_up
from palate.models.training import Training, events_by_cell, order_of, tabulate
from palate.settings import MAX_SEED, whole

MODELS: dict[str, type["Model"]] = {}
_EVENT_BYTES = 120


class Model(Algorithm):
    """Frozen settings that `fit` turns into a model. A setting left as None is chosen by validation."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if isinstance(vars(cls).get("name"), str):
            MODELS.setdefault(cls.name, cls)

    def fit(
        self,
        data: Any,
        *,
        items: Any = None,
        users: Any = None,
        kinds: Mapping[str, str] | None = None,
        validation: Any = None,
        weighted: bool = False,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> Self:
        """Learn from `data`, which is anything that `palate.read` takes, and return this model.

        `items` and `users` are tables of attributes, and `kinds` overrides the kind of some. Any model filters by the
        items'. One that learns from them also serves the ids that have no event.

        With `validation` events, an iterative model stops once it no longer improves on them, and keeps its best
        epoch. With `weighted`, each rating weighs 1 over its `propensity`.
        """
        events, seed = chosen(read(data, context=context_of([self]))), whole("seed", seed, 0, MAX_SEED)
        tables = self._tables(events, users, items, kinds)
        if self.learns_from == "ratings":
            require_ratings(events, self.name)
        rated = self.learns_from != "events" and has_ratings(events)
        if weighted and not (self.takes_weights and rated and "propensity" in events):
            able = ", ".join(name for name, model in MODELS.items() if model.takes_weights)
            raise SettingError(f"Weighting needs ratings, a `propensity` column, and one of these models: {able}.")
        vectors = 8 * (getattr(self, "factors", 0) or 0) * sum(events[side].approx_n_unique() for side in SIDES)  # type: ignore[misc]
        cure = "Use fewer events or factors. als and ials can also be fitted on Spark."
        require_memory(_EVENT_BYTES * len(events) + vectors, f"Fitting {self.name} to {len(events):,} events", cure)
        pairs, pair = number_pairs(events, [table.rows if self.takes_tables else () for table in tables])
        cells, units = tabulate(events, pairs, pair, rated, weighted)
        if not len(cells.values):
            raise DataError("No user has a count above 0 for any item. To ignore counts, give --count-column none.")
        encoded = tuple(
            encode([*table.of(ids), {}], table.kinds) if table and self.takes_tables else None
            for table, ids in zip(tables, (pairs.users, pairs.items), strict=True)
        )
        in_context = events_by_cell(events, pairs, pair, units, weighted) if self.hears_context(events) else None
        order = order_of(events, pairs, pair) if self.reads_order else None
        with workers(threads) as spread:
            training = Training(cells, len(pairs.items) + 1, units, seed, spread, encoded, in_context, order)
            held = None if validation is None else _cells_of(read(validation), pairs.users, pairs.items, training)
            warm_up(self, training)
            trained = learn_from(self, training, held, progress)
        seen = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values)
        known: dict[str, Any] = {"users": pairs.users, "items": pairs.items, "seen": seen}
        return self._keep(Fitted(**vars(trained) | known, attributes=tables[1].of(pairs.items) if tables[1] else None))

    def _tables(self, events: pl.DataFrame, users: Any, items: Any, kinds: Any) -> tuple[Features, Features]:
        tables = read_tables(users, items, kinds)
        for side, table in zip(SIDES, tables, strict=True):
            warn_if_unmatched(table, events[side], side)
            for part in self.parts():
                if part.needs_table(side) and not set(table.kinds.values()) - {"ignore"}:
                    raise DataError(f"{part.name} needs attributes of the {side}s. Give --{side}s FILE ({side}s=).")
        return tables

    def _keep(self, fitted: Fitted) -> Self:
        vars(self)["_result"] = fitted
        return self

    @property
    def _fitted(self) -> Fitted:
        if "_result" not in vars(self):
            raise SettingError(f"This {self.name} model is not fitted yet. Call its `fit` first.")
        return vars(self)["_result"]

    @property
    def summary(self) -> dict[str, Any]:
        """The `spec` with the settings that were chosen, the `epochs` run, `fit_seconds` and `validation_seconds`."""
        return dict(self._fitted.summary)

    def _pairs(self, users: Any, items: Any) -> tuple[Ints, Ints]:
        fitted = self._fitted
        rows = fitted.rows(0, id_series("user", users)), fitted.rows(1, id_series("item", items))
        if len(rows[0]) != len(rows[1]) and 1 not in map(len, rows):
            raise DataError(f"There are {len(rows[0]):,} users for {len(rows[1]):,} items. Give one, or one for each.")
        user_rows, item_rows = (np.array(side) for side in np.broadcast_arrays(*rows))
        return user_rows, item_rows

    def predict(self, users: Any, items: Any, context: Any = None) -> Floats | float:
        """The predicted rating of each pair, within the scale; from a model that only ranks, its score.

        Each argument is one id or many. Two single ids give one number. `context`, for a model that has one,
        maps each of its columns, and "time", to one value or one for each pair.
        """
        rows = self._pairs(users, items)
        predicted = self._fitted.predictions(*rows, context_frame(self._fitted, context, len(rows[0])))
        single = not any(isinstance(ids, Iterable) and not isinstance(ids, str) for ids in (users, items))
        return float(predicted[0]) if single else predicted

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        recent: Any = None,
        repeats: bool = False,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """The `k` best items for one user, many, or all: rows of `user`, `rank`, `item`, `score`, `personalised`.

        A list keeps to `candidates` and `where`. It leaves out `exclude` and, without `repeats`, the training items.
        `recent` are items that the users have since gone on to, the newest last. `sequence` follows them; any model
        leaves them out.
        """
        fitted, k = self._fitted, whole("k", k, 1, MAX_K)
        ids = fitted.users if users is None else id_series("user", users).unique(maintain_order=True)
        rows = fitted.rows(0, ids)
        offer = Candidates(fitted, candidates, exclude, where, context_frame(fitted, context, 1), repeats, recent)
        with workers(threads) as spread:
            blocks = spread(lambda first, last: offer.best(rows[first:last], k), len(rows), offer.block)
        blocks = blocks or [offer.best(rows, k)]
        lists, scores = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        user, place = np.nonzero(lists >= 0)
        return pl.DataFrame(
            {
                "user": ids.gather(user),
                "rank": place + 1,
                "item": offer.names.gather(lists[user, place]),
                "score": fitted.in_units(scores[user, place]),
                "personalised": ((fitted.taught[rows[user]] > 0) | (self.reads_order and len(offer.recent) > 0))
                & self.personal,
            }
        )

    def explain(self, user: Any, item: Any, k: int = 3) -> pl.DataFrame:
        """The user's `k` past items that add most to the score of `item`: rows of `item` and `weight`."""
        fitted, k, rows = self._fitted, whole("k", k, 1, MAX_K), self._pairs(as_id("user", user), as_id("item", item))
        terms = fitted.algorithm.contributions(fitted.parameters, int(rows[0][0]), int(rows[1][0]))
        if terms is None:
            able = [name for name, model in MODELS.items() if model.contributions is not Model.contributions]
            raise SettingError(f"{self.name} has no term for each past item. These do: {', '.join(able)}, and a store.")
        weights = terms[1].astype(float) * (fitted.units.deviation if fitted.units else 1)
        best = np.argsort(-weights, kind="stable")[: min(k, (weights > 0).sum())]
        return pl.DataFrame({"item": fitted.items.gather(terms[0][best]), "weight": weights[best]})

    def similar(self, item: Any, k: int = 10) -> pl.DataFrame:
        """The `k` items most like `item`: rows of `item` and `score`.

        A model with no view of its own compares who used them. An unknown item gets the popular ones, at score 0.
        """
        fitted, k = self._fitted, whole("k", k, 1, MAX_K)
        n, row = len(fitted.items), fitted.indexes[1].row(as_id("item", item))
        scores = np.zeros(n) if row == n else fitted.algorithm.item_similarities(fitted.parameters, row)
        if scores is None:
            used = as_scipy(fitted.seen, n, np.ones(len(fitted.seen.values)))
            counts = used.sum(axis=0)
            scores = used.T @ used[:, [row]].toarray()[:, 0] / np.sqrt(np.maximum(counts * counts[row], 1))
        order = np.lexsort((-fitted.popularity[:n], -scores[:n]))
        best = order[order != row][:k]
        return pl.DataFrame({"item": fitted.items.gather(best), "score": scores[best].astype(float)})

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `load` reads without the data."""
        files.save(self._fitted, self, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """The model that `save` wrote."""
        model, fitted = files.load(path, MODELS)
        if not isinstance(model, cls):
            raise DataError(f"{path} holds a {model.name} model, not {cls.name}. Use palate.models.load.")
        return model._keep(fitted)


def context_of(models: Iterable[Model]) -> list[str]:
    """The columns that events must be read with, for these models."""
    return list(dict.fromkeys(name for model in models for name in model.context_names()))


def _cells_of(events: pl.DataFrame, users: pl.Series, items: pl.Series, like: Training) -> Sparse:
    """Other events in the rows and units of a training set."""
    if like.units:
        require_ratings(events, "Validating a model of ratings")
        events = events.drop_nulls("rating")
    rows, columns = rows_of(events["user"], users), rows_of(events["item"], items)
    values = (
        (events["rating"].to_numpy() - like.units.mean) / like.units.deviation if like.units else np.ones(len(rows))
    )
    order = np.lexsort((columns, rows))
    return sparse(np.searchsorted(rows[order], np.arange(like.users + 1)), columns[order], values[order])
