"""Click models fitted to a log of lists (Chuklin, Markov and de Rijke 2015, chapters 3 and 4).

In each, a click is an item being examined and attractive, and a (user, item) pair has its own attractiveness.

    cascade          the user reads down until the first click; any later one is a stray
    dependent-click  after a click at a position, the user reads on with a chance of that position's
    position-based   each position is examined with its own chance, whatever happened above; fitted by EM
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.data.click_log import read_click_log
from palate.errors import DataError
from palate.kernels.arrays import Array, Floats
from palate.metrics.tabular import Tabular
from palate.settings import MAX_SEED, whole

EM_STEPS = 50
PRIOR_SHOWINGS = 3  # of the mean attractiveness, which an unseen pair gets


@dataclass(frozen=True, repr=False)
class ClickFit(Tabular):
    """The result of `palate.click_models`. `table` has a row for each model: its `log_likelihood` for each held-out
    result given the clicks above it, the `perplexity` of that, and its `position_bias`, the chance that each
    position is examined."""


class Lists(NamedTuple):
    """A row for each list, and a column for each position."""

    pairs: Array
    shown: Array
    clicked: Array


def _attractiveness(log: Lists, attracted: Array, examined: Array, pairs: int) -> Floats:
    hits, trials = (np.bincount(log.pairs[log.shown], part[log.shown], pairs) for part in (attracted, examined))
    mean = (hits.sum() + 1) / (trials.sum() + 2)
    return (hits + PRIOR_SHOWINGS * mean) / (trials + PRIOR_SHOWINGS)


def _read_down(attractive: Floats, log: Lists, go_on: Floats, stray: float) -> tuple[Floats, Floats]:
    """Each result's chance of a click given those above it, and each position's chance of being examined."""
    chances, bias = np.zeros(attractive.shape), []
    given, overall = np.ones((2, len(attractive)))
    for position, (a, clicked, shown) in enumerate(zip(attractive.T, log.clicked.T, log.shown.T, strict=True)):
        chances[:, position] = given * a + (1 - given) * stray
        bias.append(overall @ shown / max(shown.sum(), 1))
        given = np.where(clicked, go_on[position], given * (1 - a) / (1 - chances[:, position]))
        overall = overall * (1 - a + a * go_on[position])
    return chances, np.array(bias)


def cascade(train: Lists, test: Lists, pairs: int) -> tuple[Floats, Floats]:
    examined = train.clicked.cumsum(axis=1) - train.clicked == 0
    attractive = _attractiveness(train, train.clicked & examined, examined, pairs)
    stray = ((train.clicked & ~examined).sum() + 1) / ((train.shown & ~examined).sum() + 2)
    return _read_down(attractive[test.pairs], test, np.zeros(train.pairs.shape[1]), stray)


def dependent_click(train: Lists, test: Lists, pairs: int) -> tuple[Floats, Floats]:
    from_here_on = train.clicked[:, ::-1].cumsum(axis=1)[:, ::-1]
    examined = (from_here_on > 0) | (from_here_on[:, :1] == 0)
    go_on = ((train.clicked & (from_here_on > 1)).sum(axis=0) + 1) / (train.clicked.sum(axis=0) + 2)
    return _read_down(_attractiveness(train, train.clicked, examined, pairs)[test.pairs], test, go_on, 0.0)


def position_based(train: Lists, test: Lists, pairs: int) -> tuple[Floats, Floats]:
    attractive, bias = np.full(pairs, 0.3), np.full(train.pairs.shape[1], 0.5)
    for _ in range(EM_STEPS):
        bias[0] = 1  # only the product is known, and this fixes the scale
        a = attractive[train.pairs]
        attracted, examined = (
            np.where(train.clicked, 1, alone / (1 - a * bias)) for alone in (a * (1 - bias), bias * (1 - a))
        )
        attractive = _attractiveness(train, attracted, train.shown, pairs)
        bias = ((examined * train.shown).sum(axis=0) + 1) / (train.shown.sum(axis=0) + 2)
    bias[0] = 1
    return attractive[test.pairs] * bias, bias


def click_models(log: Any, test: Any = None, *, seed: int = 0, skip_bad_rows: bool = False) -> ClickFit:
    """Fit the cascade, dependent-click and position-based models to a log, and measure them on held-out lists.

    A log is a file or table with the columns `user`, `items` and `clicked`, the last two being lists. Without a
    `test` log, a random fifth of the lists is held out.
    """
    parts = [read_click_log(source, skip_bad_rows) for source in ([log] if test is None else [log, test])]
    lists = pl.concat(parts)
    held = np.arange(len(lists)) >= len(parts[0])
    if test is None:
        held = np.random.default_rng(whole("seed", seed, 0, MAX_SEED)).permutation(len(lists)) % 5 == 1
    if not held.any():
        raise DataError("The log needs at least two lists, so that one can be held out.")
    results = lists.explode("items", "clicked")
    lengths = lists["items"].list.len().to_numpy()
    shown = np.arange(lengths.max()) < lengths[:, None]
    pairs, clicked = np.zeros(shown.shape, np.int64), np.zeros(shown.shape, bool)
    pairs[shown], clicked[shown] = (
        results.select(pl.struct("user", "items").rank("dense")).to_series(),
        results["clicked"],
    )
    train, held_out = (Lists(pairs[rows], shown[rows], clicked[rows]) for rows in (~held, held))
    rows = []
    for name, model in ("cascade", cascade), ("dependent-click", dependent_click), ("position-based", position_based):
        chances, bias = model(train, held_out, pairs.max() + 1)
        likelihood = np.log(np.where(held_out.clicked, chances, 1 - chances)[held_out.shown]).mean()
        rows.append(
            {
                "model": name,
                "log_likelihood": likelihood,
                "perplexity": np.exp(-likelihood),
                "position_bias": bias.tolist(),
            }
        )
    return ClickFit(pl.DataFrame(rows))
