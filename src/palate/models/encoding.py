"""Attributes as a sparse matrix, by scikit-learn's encoders. What they were fitted to is plain JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from palate.data.attributes import spellings
from palate.data.features import Trait, as_number, row_traits
from palate.extras import require
from palate.kernels.arrays import Array, Floats, Ints

KNOTS = 9  # quantiles of a number, between which its effect is a straight line
Row = Mapping[str, Any]


class Encoded(NamedTuple):
    """One side's features in training: a row for each of its rows, and a column for each trait."""

    matrix: scipy.sparse.csr_array
    traits: list[Trait]
    texts: list[str] | None = None  # each row in words

    @property
    def attributes(self) -> Ints:
        """The number of each column's attribute."""
        return np.unique([name for name, _ in self.traits], return_inverse=True)[1]

    @property
    def described(self) -> Array:
        return np.diff(self.matrix.indptr) > 0

    def of(self, columns: Array) -> "Encoded":
        return self._replace(matrix=self.matrix[:, columns], traits=[self.traits[at] for at in columns])


def quantiles(numbers: Floats, count: int) -> list[float]:
    known = numbers[~np.isnan(numbers)]
    return np.unique(np.quantile(known, np.linspace(0, 1, count))).tolist() if len(known) else []


def hats(numbers: Floats, knots: list[float]) -> scipy.sparse.csr_array:
    """Each number shared between the two knots around it. One beyond the ends is at the end, and NaN is nowhere."""
    known = ~np.isnan(numbers)[:, None]
    if len(knots) < 2:
        return scipy.sparse.csr_array(known[:, : len(knots)], dtype=float)
    places = np.interp(np.nan_to_num(numbers), knots, range(len(knots)))[:, None]
    splines = require("sklearn.preprocessing", "Encoding numbers").SplineTransformer(len(knots), 1)
    return scipy.sparse.csr_array(splines.fit([[0], [len(knots) - 1]]).transform(places).round(9) * known)


@dataclass(frozen=True)
class Encoder:
    """A value that it was not fitted to, like a missing one, gets no column."""

    kinds: dict[str, str]  # of the attributes other than numbers
    words: list[Trait]  # their traits, sorted
    knots: dict[str, list[float]]  # of each number

    @classmethod
    def fit(cls, rows: Sequence[Row], kinds: Mapping[str, str]) -> Self:
        named = {name: kind for name, kind in kinds.items() if kind != "number"}
        knots = {name: quantiles(_numbers(rows, name), KNOTS) for name in sorted(kinds.keys() - named.keys())}
        return cls(named, sorted({trait for row in rows for trait in row_traits(row, named)}), knots)

    @property
    def traits(self) -> list[Trait]:
        return self.words + [(name, f"about {knot:g}") for name, knots in self.knots.items() for knot in knots]

    def transform(self, rows: Sequence[Row]) -> scipy.sparse.csr_array:
        parts = [scipy.sparse.csr_array((len(rows), 0))]
        if self.words:
            vectorizer = require("sklearn.feature_extraction", "Encoding attributes").DictVectorizer()
            vectorizer.fit([dict.fromkeys(map(tuple, self.words), 1)])
            parts.append(vectorizer.transform(row_traits(row, self.kinds) for row in rows))
        parts += [hats(_numbers(rows, name), knots) for name, knots in self.knots.items()]
        return scipy.sparse.csr_array(scipy.sparse.hstack(parts), dtype=np.float32)


def _numbers(rows: Sequence[Row], name: str) -> Floats:
    return np.array([as_number(row.get(name)) for row in rows])


def encode(rows: Sequence[Row], kinds: Mapping[str, str]) -> Encoded:
    encoder = Encoder.fit(rows, kinds)
    worded = [name for name in sorted(encoder.kinds, key=lambda name: kinds[name] != "text") if kinds[name] != "ignore"]
    texts = [". ".join(filter(None, (", ".join(spellings(row.get(name))) for name in worded))) for row in rows]
    return Encoded(encoder.transform(rows), encoder.traits, texts)
