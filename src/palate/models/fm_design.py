"""A factorization machine's columns: users and items with their attributes, the context, and the time.

Time is shared between the two nearest of a few knots, so that each user's and each item's bias can follow a broken
line through them (after Koren 2009).
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import scipy.sparse

from palate.archive import packed, unpacked
from palate.data.features import MAX_CODES, as_number
from palate.data.names import CONTEXT
from palate.errors import DataError, unknown
from palate.kernels.arrays import Array, Floats, Ints
from palate.models.encoding import Encoded, Encoder, hats, quantiles
from palate.models.fm_solvers import Machine


class Block(NamedTuple):
    matrix: scipy.sparse.csr_array
    groups: Ints  # of each column, from 0


def chosen(setting: str | None, names: Collection[str], what: str) -> list[str]:
    """The columns that a setting names: all by default."""
    wanted = list(names) if setting is None else [] if setting == "none" else [n.strip() for n in setting.split("+")]
    for name in wanted:
        if name not in names:
            raise unknown(what, name, names)
    return wanted


def _with_blanks(features: Encoded) -> Block:
    """A further column for each attribute marks the rows that lack it. Without one they would also lack what all
    its values have in common."""
    attributes, n = features.attributes, len(features.traits)
    count = attributes.max(initial=-1) + 1
    has = features.matrix @ scipy.sparse.csr_array((np.ones(n), (np.arange(n), attributes)), shape=(n, count))
    matrix = scipy.sparse.hstack([features.matrix, scipy.sparse.csr_array(has.toarray() == 0)], "csr")
    return Block(matrix, np.append(attributes, np.arange(count)))


def side_block(features: Encoded, setting: str | None, side: str) -> Block:
    """A column for each row, and those of the chosen attributes. A trait of one row would only repeat its column."""
    names = np.array([name for name, _ in features.traits])
    shared = np.bincount(features.matrix.indices, minlength=len(names)) > 1
    wanted = chosen(setting, dict.fromkeys(names.tolist()), f"{side} column")
    own, n = _with_blanks(features.of(np.flatnonzero(shared & np.isin(names, wanted)))), features.matrix.shape[0]
    matrix = scipy.sparse.hstack([scipy.sparse.eye_array(n), own.matrix], "csr")
    return Block(matrix, np.append(np.zeros(n, int), own.groups + 1))


@dataclass(frozen=True)
class ContextEncoder:
    """The columns for context and time."""

    encoder: Encoder
    moments: list[float]  # the knots of time

    @classmethod
    def fit(cls, events: pl.DataFrame, setting: str | None, drift: int) -> Self:
        names = [name.removeprefix(CONTEXT) for name in events.columns if name.startswith(CONTEXT)]
        if setting not in (None, "none") and not names:
            raise DataError(
                f"The model's context is {setting}, which the events lack. Read them with context= (--context-column)."
            )
        if drift and "time" not in events:
            raise DataError("The setting drift needs times. Name their column with --time-column (time=).")
        columns = [CONTEXT + name for name in chosen(setting, names, "context column")]
        rows = events.select(columns).unique().to_dicts() if columns else []
        kinds = {name: _kind(events[name].drop_nulls().unique()) for name in columns}
        return cls(Encoder.fit(rows, kinds), quantiles(_times(events), drift + 1) if drift else [])

    @property
    def names(self) -> list[str]:
        return [*self.encoder.kinds, *self.encoder.knots]

    def block(self, events: pl.DataFrame) -> Block:
        """A missing context is unknown, and a missing time the latest."""
        given = events.select(pl.nth(0).is_null().alias(""), *(name for name in self.names if name in events))
        distinct = given.unique(maintain_order=True).with_row_index("\0")
        places = given.join(distinct, given.columns, nulls_equal=True, maintain_order="left")["\0"].to_numpy()
        own = _with_blanks(Encoded(self.encoder.transform(distinct.to_dicts()), self.encoder.traits))
        times = hats(np.nan_to_num(_times(events), nan=2.0**63), self.moments)
        groups = np.append(own.groups, np.full(len(self.moments), own.groups.max(initial=-1) + 1))
        return Block(scipy.sparse.hstack([own.matrix[places], times], "csr"), groups)

    def pack(self) -> Array:
        return packed([asdict(self.encoder), self.moments])

    @classmethod
    def unpack(cls, array: Array) -> Self:
        encoder, moments = unpacked(array)
        return cls(Encoder(**encoder | {"words": [tuple(word) for word in encoder["words"]]}), moments)


def _kind(values: pl.Series) -> str:
    return "number" if len(values) > MAX_CODES and not np.isnan([as_number(v) for v in values]).any() else "list"


def _times(events: pl.DataFrame) -> Floats:
    return events["time"].to_physical().cast(float).to_numpy() if "time" in events else np.full(len(events), np.nan)


def joined(blocks: list[Block]) -> Block:
    firsts = np.cumsum([0, *(block.groups.max(initial=-1) + 1 for block in blocks)])
    groups = [block.groups + first for block, first in zip(blocks, firsts, strict=False)]
    return Block(scipy.sparse.hstack([block.matrix for block in blocks], "csr"), np.concatenate(groups))


def summed(matrix: Any, theta: Floats, k: int) -> tuple[Floats, Floats]:
    """For each row of features: what they predict among themselves, and the sum of their factors."""
    sums, squares = matrix @ theta[:, :k], matrix.power(2) @ (theta[:, 1:k] ** 2).sum(axis=1)
    return sums[:, 0] + ((sums[:, 1:] ** 2).sum(axis=1) - squares) / 2, sums[:, 1:]


def fill_factors(P: Floats, Q: Floats, sides: list[Block], machines: list[Machine], factors: int) -> None:
    """P and Q whose product is the machines' mean prediction without a context: two biases, then each's factors."""
    P[:, 1] = Q[:, 0] = 1
    n, ends = len(machines), np.cumsum([len(side.groups) for side in sides])
    for at, (intercept, theta) in enumerate(machines):
        own, place = np.split(theta, ends), slice(2 + at * factors, 2 + (at + 1) * factors)
        (user_bias, p), (item_bias, q) = (summed(sides[side].matrix, own[side], factors + 1) for side in (0, 1))
        P[:, 0] += (intercept[0] + user_bias) / n
        Q[:, 1] += item_bias / n
        P[:, place], Q[:, place] = p / n, q


def add_context(P: Floats, context: Any, thetas: Floats, factors: int) -> None:
    """Move each row of P into its row of `context`, or all into the only one."""
    for at, theta in enumerate(thetas):
        (bias, c), p = summed(context, theta, factors + 1), P[:, 2 + at * factors : 2 + (at + 1) * factors]
        P[:, 0] += bias / len(thetas) + (p * c).sum(axis=1)
        p += c / len(thetas)
