"""Content-based recommending (Guigue's lecture; Guillou 2016, sections 2.2.1 and 2.2.3).

Each item is a vector of length 1, made from its attributes alone. A profile comes from Rocchio's feedback:

    profile = query + the mean of the liked items − dislike × the mean of the disliked ones
    score = the cosine between the profile and the item

A rating from the mean up is a like. Where nothing is disliked, the whole catalogue stands in for that.

With `reviews`, the words of each event's text are further traits of its item. Each review's words count by its stars
over 5, so that an item is described mostly by those who liked it. The score then also gains `aspects` times
how good the item is in the aspects that the user cares about.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from palate.archive import packed, unpacked
from palate.data.attributes import as_scalar
from palate.data.ids import as_id, id_series, rows_of
from palate.data.limits import MAX_K
from palate.data.text import words
from palate.errors import SettingError
from palate.extras import require
from palate.kernels.arrays import Floats, Ints
from palate.kernels.sparse import sparse
from palate.models import sentences
from palate.models.aspects import Aspects, find_aspects
from palate.models.base import Model
from palate.models.candidates import Candidates
from palate.models.reviews import with_reviews
from palate.models.top_k import best_items, user_blocks
from palate.models.training import Parameters, Training
from palate.settings import choice, setting, text, whole

_SPARSE = "data", "indices", "indptr"


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-6))


def _parts(name: str, matrix: Any) -> Parameters:
    return {f"{name}_{part}": getattr(matrix, part) for part in _SPARSE}


def _matrix(parameters: Parameters, name: str, columns: int) -> Any:
    parts = tuple(parameters[f"{name}_{part}"] for part in _SPARSE)
    return scipy.sparse.csr_array(parts, shape=(len(parts[2]) - 1, columns))


def _vectors(parameters: Parameters) -> Any:
    return parameters["vectors"] if "vectors" in parameters else _matrix(parameters, "tfidf", len(parameters["idf"]))


def _aspects(parameters: Parameters) -> Aspects | None:
    if "aspects" not in parameters:
        return None
    names = unpacked(parameters["aspects"])
    return Aspects(names, *(_matrix(parameters, name, len(names)) for name in ("cares", "qualities")))


def _history(parameters: Parameters, user: int) -> tuple[Ints, Floats]:
    cells = slice(*parameters["starts"][user : user + 2])
    return parameters["columns"][cells], parameters["likings"][cells]


class Content(Model):
    """`vectors` are "tfidf", that reduced to `topics` by a truncated SVD, or the "embeddings" of an `encoder`, which
    is a name on Hugging Face or a folder. `reviews` names a column of the events that holds texts."""

    name = "content"
    learns_from = "either"
    predicts = False
    takes_tables = True

    vectors: str = choice("tfidf", "topics", "embeddings")
    dislike: float = setting(0.9, 0, 10, search=(0, 2))
    topics: int = setting(64, 1, 2000)
    encoder: str = text(sentences.DEFAULT)
    reviews: Any = text(None)
    aspects: float = setting(0.0, 0, 100)

    def needs_table(self, side: str) -> bool:
        return side == "item" and not self.reviews

    def context_names(self) -> list[str]:
        return [self.reviews] if self.reviews else []

    def hears_context(self, events: pl.DataFrame) -> bool:
        return bool(self.reviews)

    def train(self, data: Training) -> Iterator[Parameters]:
        cells, features = data.by_user, data.features(1)
        features = features if data.events is None else with_reviews(features, data, self.reviews)
        likings = np.where(cells.values >= 0, 1, -1) if data.units else cells.values
        parameters = {"starts": cells.starts, "columns": cells.columns, "likings": likings.astype(np.float32)}
        parameters |= {"traits": packed(features.traits), "idf": np.zeros(0)}
        if self.reviews and self.aspects and data.events is not None:
            found = find_aspects(data, self.reviews)
            parameters |= {"aspects": packed(found.names)} | _parts("cares", found.cares)
            parameters |= _parts("qualities", found.qualities)
        matrix = features.matrix
        if features.traits:
            weighting = require("sklearn.feature_extraction.text", self.name).TfidfTransformer()
            matrix, parameters["idf"] = scipy.sparse.csr_array(weighting.fit_transform(matrix)), weighting.idf_
        if self.vectors == "embeddings" and features.texts:
            parameters["vectors"] = _unit(sentences.embed(features.texts, self.encoder))
        elif self.vectors == "topics" and features.traits:
            svd = require("sklearn.utils.extmath", self.name).randomized_svd
            parameters["basis"] = svd(matrix, min(self.topics, *matrix.shape), random_state=data.seed % 2**32)[2].T
            parameters["vectors"] = _unit(matrix @ parameters["basis"])
        else:
            parameters |= _parts("tfidf", matrix)
        usual = _vectors(parameters).sum(axis=0) / max(1, features.described.sum())
        yield parameters | {"usual": usual.astype(np.float32)}

    def _shares(self, likings: Floats) -> tuple[Floats, float]:
        """What each past item counts for in a profile, and what the catalogue's mean does."""
        liked, disliked = likings[likings > 0].sum(), -likings[likings < 0].sum()
        shares = likings * np.where(likings > 0, 1 / (liked or 1), self.dislike / (disliked or 1))
        return shares.astype(np.float32), -self.dislike * bool(liked and not disliked)

    def _profile(self, parameters: Parameters, V: Any, items: Ints, likings: Floats) -> Floats:
        shares, usual = self._shares(likings)
        return shares @ V[items] + np.float32(usual) * parameters["usual"]

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        V = _vectors(parameters)
        rows = [V @ _unit(self._profile(parameters, V, *_history(parameters, user))) for user in users.tolist()]
        scores = np.array(rows, np.float32).reshape(len(users), V.shape[0])
        if found := _aspects(parameters):
            scores += np.float32(self.aspects) * (found.cares[users] @ found.qualities.T).toarray()
        return scores

    def reasons(self, user: Any, item: Any, k: int = 3) -> pl.DataFrame:
        """The `k` aspects that add most to a user's score of `item`: rows of `aspect`, `weight` and `text`."""
        fitted, k = self._fitted, whole("k", k, 1, MAX_K)
        if not (found := _aspects(fitted.parameters)):
            raise SettingError("Aspects come from reviews. Ask for them, as in Content(reviews='text', aspects=1).")
        user, item = (index.row(as_id("id", id)) for index, id in zip(fitted.indexes, (user, item), strict=True))
        weights = self.aspects * (found.cares[[user]] * found.qualities[[item]]).toarray()[0]
        best = [(found.names[at], float(weights[at])) for at in np.argsort(-weights, kind="stable")[:k]]
        rows = [(name, own, f"Praised for its {name}, which you write about") for name, own in best if own > 0]
        return pl.DataFrame(rows, {"aspect": pl.String, "weight": pl.Float64, "text": pl.String}, orient="row")

    def item_similarities(self, parameters: Parameters, item: int) -> Floats:
        V = _vectors(parameters)
        return V @ V[[item]].sum(axis=0)

    def contributions(self, parameters: Parameters, user: int, item: int) -> tuple[Ints, Floats]:
        items, likings = _history(parameters, user)
        length = np.linalg.norm(self._profile(parameters, _vectors(parameters), items, likings))
        return items, self._shares(likings)[0] * self.item_similarities(parameters, item)[items] / max(
            float(length), 1e-6
        )

    def _query(self, query: str) -> Floats:
        """A trait matches if the query has all of its words, or of its last level's."""
        parameters = self._fitted.parameters
        if self.vectors == "embeddings":
            return _unit(sentences.embed([query], self.encoder)[0])
        if vars(self).get("_worded", [None])[0] is not parameters:
            traits = unpacked(parameters["traits"])
            vars(self)["_worded"] = parameters, [set(words(value.rpartition(" > ")[2])) for _, value in traits]
        asked = set(words(query))
        vector = parameters["idf"] * [bool(own) and own <= asked for own in vars(self)["_worded"][1]]
        return _unit(vector @ parameters["basis"] if "basis" in parameters else vector)

    def search(
        self,
        query: str | None = None,
        k: int = 10,
        *,
        recent: Any = None,
        user: Any = None,
        exclude: Any = None,
        where: Any = None,
    ) -> pl.DataFrame:
        """The `k` items nearest to a text `query`, a visitor's `recent` items, a `user`'s history, or all of those.

        Rows of `item` and `score`. Equals come in order of popularity, so with only `where` it lists the best-known
        items that meet the conditions.
        """
        fitted, k = self._fitted, whole("k", k, 1, MAX_K)
        parameters, V, n = fitted.parameters, _vectors(fitted.parameters), len(fitted.items)
        if not isinstance(query, str | None):
            raise SettingError("The query must be text. Give item ids as recent=.")
        row = len(fitted.users) if user is None else rows_of(pl.Series([as_id("user", user)]), fitted.users)[0]
        met = rows_of(id_series("recent item", [] if recent is None else recent), fitted.items)
        (items, likings), met = _history(parameters, row), met[met < n]
        items, likings = np.append(items, met), np.append(likings, np.ones(len(met)))
        profile = _unit(self._profile(parameters, V, items, likings))
        scores = V @ _unit(profile + self._query(str(as_scalar("The query", query))) if query else profile)
        pool = np.setdiff1d(Candidates(fitted, None, exclude, where).columns(), items)
        best = pool[np.lexsort((-fitted.popularity[pool], -scores[pool]))[:k]]
        return pl.DataFrame({"item": fitted.items.gather(best), "score": scores[best].astype(float)})

    def words(self, item: Any, k: int = 10) -> pl.DataFrame:
        """The `k` traits that mark an item most, by TF-IDF: rows of `attribute`, `word` and `weight`."""
        fitted, k = self._fitted, whole("k", k, 1, MAX_K)
        if self.vectors != "tfidf":
            raise SettingError(f"With vectors={self.vectors} an item has no words. Use vectors=tfidf.")
        own = _vectors(fitted.parameters)[[fitted.indexes[1].row(as_id("item", item))]]
        traits, best = unpacked(fitted.parameters["traits"]), np.lexsort((own.indices, -own.data))[:k]
        rows = [(*traits[own.indices[at]], own.data[at]) for at in best]
        return pl.DataFrame(rows, {"attribute": pl.String, "word": pl.String, "weight": pl.Float64}, orient="row")

    def neighbours(self, k: int = 10) -> pl.DataFrame:
        """The graph of each item's `k` nearest: rows of `item`, `rank`, `neighbour` and a `score` above 0."""
        fitted, k, frames = self._fitted, whole("k", k, 1, MAX_K), []
        V, n = _vectors(fitted.parameters), len(fitted.items)
        itself = sparse(np.arange(n + 1), np.arange(n), np.ones(n))
        for first in range(0, n, step := user_blocks(n)):
            rows = np.arange(first, min(first + step, n), dtype=np.uint32)
            alike = V[rows] @ V.T
            alike = alike.toarray() if scipy.sparse.issparse(alike) else alike
            lists, scores = best_items(alike, rows, itself, np.arange(n), k, fitted.seed, rows)
            at, place = np.nonzero((lists >= 0) & (scores > 0))
            ends = {"item": fitted.items[rows[at]], "rank": place + 1, "neighbour": fitted.items[lists[at, place]]}
            frames.append(pl.DataFrame(ends | {"score": scores[at, place].astype(float)}))
        return pl.concat(frames)
