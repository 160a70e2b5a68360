"""A fitted model's contents, and their file: format version 1."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from palate.archive import read_archive, write_archive
from palate.data.catalogue import Catalogue
from palate.data.ids import Index, rows_of
from palate.errors import DataError
from palate.files import PathLike
from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import LANES
from palate.kernels.scan import LARGE, ScoreBounds, score_bounds_of
from palate.kernels.sparse import Sparse, pair_dots, sparse
from palate.models.algorithm import Algorithm
from palate.models.training import Parameters, Units

FORMAT_VERSION = 1
_BLOCK = 20_000  # pairs whose users are put in context at once


@dataclass(frozen=True)
class Trained:
    """What training gives: scores by row number. The last row of each side stands for any unknown id."""

    algorithm: Algorithm  # with every setting filled in
    parameters: Parameters
    taught: Ints  # each user's number of cells in training
    popularity: Ints  # the same for each item
    units: Units | None  # None unless scores are predicted ratings
    seed: int
    summary: dict[str, Any]

    def scores(self, users: Ints, context: pl.DataFrame | None = None) -> Floats:
        """A block of scores over all items. Without a predicted rating, a stranger gets the popular items."""
        if context is not None and (P := self.algorithm.in_context(self.parameters, users, context)) is not None:
            return P @ self.parameters["Q"].T
        scores = self.algorithm.scores(self.parameters, users)
        if self.units is None:
            scores[self.taught[users] == 0] = self.popularity
        return scores

    def scores_after(self, users: Ints, recent: list[Ints]) -> Floats:
        """The same, for users who have since gone on to their `recent` items, of which the last is the newest."""
        scores = self.algorithm.scores_after(self.parameters, users, recent)
        if scores is None:
            return self.scores(users)
        scores[(self.taught[users] == 0) & [not len(own) for own in recent]] = self.popularity
        return scores

    def pair_scores(self, users: Ints, items: Ints, context: pl.DataFrame | None = None) -> Floats:
        scores = self.algorithm.pair_scores(self.parameters, users, items)
        for first in range(0, len(users), _BLOCK):
            block = slice(first, first + _BLOCK)
            if (
                context is None
                or (P := self.algorithm.in_context(self.parameters, users[block], context[block])) is None
            ):
                break
            pair_dots(P, np.arange(len(P), dtype=np.uint32), self.parameters["Q"], items[block], scores[block])
        return scores if self.units else np.where(self.taught[users] == 0, self.popularity[items], scores)

    def in_units(self, scores: Floats) -> Floats:
        scores = scores.astype(float)
        return self.units.mean + self.units.deviation * scores if self.units else scores

    def predictions(self, users: Ints, items: Ints, context: pl.DataFrame | None = None) -> Floats:
        scores = self.in_units(self.pair_scores(users, items, context))
        return scores.clip(self.units.low, self.units.high) if self.units else scores


@dataclass(frozen=True)
class Fitted(Trained):
    """The same, with the caller's ids."""

    users: pl.Series
    items: pl.Series
    seen: Sparse  # every pair that had an event
    attributes: list[dict[str, Any]] | None = None  # of each item

    @functools.cached_property
    def indexes(self) -> tuple[Index, Index]:
        return Index(self.users), Index(self.items)

    def rows(self, side: int, ids: pl.Series) -> Ints:
        """Of users (side 0) or items. A few are looked up, so that a call does not cost as much as all the ids."""
        known = self.items if side else self.users
        return self.indexes[side].rows(ids.to_list()) if 20 * len(ids) < len(known) else rows_of(ids, known)

    @functools.cached_property
    def score_bounds(self) -> ScoreBounds | None:
        """If the catalogue is large, and scores are products of padded rows."""
        Q, plain = self.parameters.get("Q"), type(self.algorithm).scores is Algorithm.scores
        if len(self.items) < LARGE or not plain or Q is None or Q.dtype != np.float32 or Q.shape[1] % LANES:
            return None
        return score_bounds_of(Q, max(self.algorithm.biases - 1, 0)) if Q.flags.c_contiguous else None

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        catalogue = Catalogue(self.indexes[1])
        for row, own in enumerate(self.attributes or ()):
            catalogue.update(row, own)
        return catalogue


def save(fitted: Fitted, given: Algorithm, path: PathLike) -> None:
    facts = {
        "format": FORMAT_VERSION,
        "model": given.name,
        "given": given.settings,
        "settings": fitted.algorithm.settings,
        "users": fitted.users.to_list(),
        "items": fitted.items.to_list(),
        "units": fitted.units,
        "seed": fitted.seed,
        "summary": fitted.summary,
        "attributes": fitted.attributes,
    }
    arrays = {f"parameter.{name}": array for name, array in fitted.parameters.items()}
    seen = {"starts": fitted.seen.starts, "columns": fitted.seen.columns}
    write_archive(path, facts, arrays | seen | {"taught": fitted.taught, "popularity": fitted.popularity})


def load(path: PathLike, registry: dict[str, Any]) -> tuple[Algorithm, Fitted]:
    """The model as it was given, and what fitting made of it."""
    facts, arrays = read_archive(path)
    if "model" not in facts:
        raise DataError(f"Cannot read {path}: it is not a saved model.")
    if facts["format"] > FORMAT_VERSION or facts["model"] not in registry:
        raise DataError(
            f"Cannot read {path}: it holds the model {facts['model']!r} in format {facts['format']}, and this Palate "
            f"reads its own models in formats up to {FORMAT_VERSION}. Upgrade Palate to load it."
        )
    model = registry[facts["model"]]
    return model(**facts["given"]), Fitted(
        algorithm=model(**facts["settings"]),
        parameters={name.removeprefix("parameter."): array for name, array in arrays.items() if "." in name},
        users=pl.Series(facts["users"], dtype=pl.String),
        items=pl.Series(facts["items"], dtype=pl.String),
        seen=sparse(arrays["starts"], arrays["columns"], np.ones(len(arrays["columns"]))),
        taught=arrays["taught"],
        popularity=arrays["popularity"],
        units=facts["units"] and Units(*facts["units"]),
        seed=facts["seed"],
        summary=facts["summary"],
        attributes=facts["attributes"],
    )
