"""Three ways to a fuller matrix than a file has (thesis 5.1.3). Each is biased, and says how."""

from typing import Any

import numpy as np
import polars as pl

from palate.data.matrix import Matrix, rating_matrix
from palate.errors import SettingError
from palate.kernels.arrays import Floats
from palate.models.base import MODELS
from palate.settings import Settings, parse_spec, setting, text

MAX_CELLS = 50_000_000
_MOST_LEVELS = 20  # distinct ratings up to which a scale counts as having steps


class Filling(Settings):
    users: int = setting(1000, 1)
    items: int = setting(500, 1)

    def build(self, events: pl.DataFrame, seed: int) -> tuple[Matrix, str]:
        """The matrix, and a statement of its bias."""
        raise NotImplementedError


def _most(events: pl.DataFrame, side: str, n: int) -> pl.DataFrame:
    """The events of the `n` users or items with the most pairs."""
    counts = events.unique(["user", "item"]).group_by(side).len().sort("len", side, descending=[True, False])
    return events.join(counts.head(n), on=side, how="semi")


def _refuse_above_limit(users: int, items: int) -> None:
    if users * items > MAX_CELLS:
        raise SettingError(
            f"A full matrix may have {MAX_CELLS:,} cells, not {users:,} × {items:,}. Lower its users or items."
        )


def _full(users: pl.Series, items: pl.Series, values: Floats) -> Matrix:
    columns = np.tile(np.arange(len(items), dtype=np.uint32), len(users))
    return Matrix(users, items, np.arange(len(users) + 1) * len(items), columns, values.ravel())


class Dense(Filling):
    """The most rated `items`, and the `users` who rated most of those."""

    name = "dense"

    def build(self, events: pl.DataFrame, seed: int) -> tuple[Matrix, str]:
        whole, rated = rating_matrix(events), events.drop_nulls("rating")
        kept = rating_matrix(_most(_most(rated, "item", self.items), "user", self.users))
        return kept, (
            f"The dense subset favours active users and well-known items. It is {_density(kept):.0%} full, with a mean "
            f"rating of {kept.values.mean():.2f}; the file is {_density(whole):.1%} full, at {whole.values.mean():.2f}."
        )


def _density(matrix: Matrix) -> float:
    return len(matrix.values) / (len(matrix.users) * len(matrix.items))


class Completed(Filling):
    """A random draw of `users` and the most rated `items`, with each gap filled by a `model` of the whole file.

    A filled rating is the prediction plus one of the model's own errors, at the nearest step of the scale.
    """

    name = "completed"

    model: str = text("als")

    def build(self, events: pl.DataFrame, seed: int) -> tuple[Matrix, str]:
        model, levels = parse_spec(self.model, "model", MODELS), np.unique(rating_matrix(events).values)
        if not model.predicts or model.learns_from == "events":
            raise SettingError(f"{model.name} predicts no ratings. Complete the matrix with one that does, like als.")
        rated, rng = events.drop_nulls("rating").sort("user", "item", "rating"), np.random.default_rng(seed)
        kept = _most(rated, "item", self.items)
        drawn = kept["user"].unique().sort().shuffle(seed).head(self.users)
        known = rating_matrix(kept.filter(pl.col("user").is_in(drawn.implode())))
        _refuse_above_limit(len(known.users), len(known.items))
        model.fit(rated, seed=seed, progress=False)
        values = np.array([model.predict(user, known.items.to_list()) for user in known.users])
        cells = np.repeat(np.arange(len(known.users)), np.diff(known.starts)), known.columns
        values = np.clip(values + rng.choice(known.values - values[cells], values.shape), levels[0], levels[-1])
        if len(steps := np.unique(rated["rating"])) <= _MOST_LEVELS:
            values = steps[np.searchsorted((steps[1:] + steps[:-1]) / 2, values)]
        values[cells] = known.values
        return _full(known.users, known.items, values), (
            f"{1 - _density(known):.0%} of the matrix is made up by {model.name}, which favours policies that think "
            "as it does. It learned from items that users chose to rate, so it overrates the others."
        )


class Synthetic(Filling):
    """Stars from biases, `factors` tastes and noise, for every pair. It owes nothing to a file."""

    name = "synthetic"

    factors: int = setting(5, 1, 100)

    def build(self, events: Any, seed: int) -> tuple[Matrix, str]:
        _refuse_above_limit(self.users, self.items)
        normal = np.random.default_rng(seed).normal
        tastes = normal(size=(self.users, self.factors)) @ normal(0, 0.7, (self.factors, self.items))
        stars = 2.6 + normal(0, 0.3, (self.users, 1)) + normal(0, 0.4, self.items) + tastes / np.sqrt(self.factors)
        users, items = (
            pl.Series([f"{side}-{row:0{len(str(n))}}" for row in range(1, n + 1)])
            for side, n in (("user", self.users), ("item", self.items))
        )
        return _full(users, items, (stars + normal(0, 0.4, stars.shape)).round().clip(1, 5)), (
            f"The ratings are made up from {self.factors} factors. That favours factorizations, and is no real site."
        )


def as_filling(spec: str) -> Filling:
    return parse_spec(spec, "matrix", {filling.name: filling for filling in (Dense, Completed, Synthetic)})
