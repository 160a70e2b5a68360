"""A learned map from a row's traits to its prior mean, kept current at a constant cost an event.

    a row's vector = the usual prior + Σ_traits strength × effect + what is the row's own

Each time a row is solved, it reports what its evidence alone says of each coordinate, and how firmly. The effects are
a ridge regression on those reports, solved one trait at a time, in rotation. An intercept is fitted beside them and
left out of the prior, so traits only say how rows differ.

The ridge is set for each attribute and coordinate, from how far rows that share a trait agree with each other (a
method of moments). Until they agree by more than chance would give, the attribute's effects are exactly 0.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, padded, store, vectors
from palate.kernels.least_squares import FIXED
from palate.kernels.links import Descriptions, FeatureCapacity, Links, new_links, relink
from palate.kernels.rows import Rows, active_rows, span
from palate.policies.bayes_mf import constants as c

_OVERHEAD = 4  # of visiting a trait, in links

# Sums over a trait's rows, of r, r², r⁴, x w, (x w)² and w. x is a row's strength, and its weight w and its
# weighted residual r are both times x.
RESIDUAL, RESIDUAL2, RESIDUAL4, WEIGHT, WEIGHT2, MASS, STEP = range(7)
# Sums over an attribute's traits in this rotation.
AGREEMENT, POSSIBLE, CHANCE, ALL_RESIDUAL2, ALL_WEIGHT = range(5)
TURN, SAVED = range(2)


class Priors(NamedTuple):
    links: Links
    effect: Floats  # by trait
    centre: Floats  # one row, which makes the shifts average 0
    shift: Floats  # by row: that, and its traits' effects
    lead: Floats  # the first column of `shift`, on its own for a quick scan
    weight: Floats  # by row: the precision of its report
    weighted_target: Floats  # by row: that times the report
    totals: Floats  # over the rows: of the weights, and of the weighted targets that the shifts leave unexplained
    prior_variance: Floats  # by attribute: 1 over its ridge
    most_variance: Floats  # for a bias and a factor; else the effects would chase the factorization's free scale
    moments: Floats  # by attribute
    counters: Ints
    biases: int  # the leading coordinates
    work: Floats


def new_priors(rows: int, capacity: FeatureCapacity, k: int, biases: int) -> Priors:
    rows *= capacity.links > 0  # a side without attributes pays nothing
    return Priors(
        links=new_links(rows, capacity),
        effect=vectors(capacity.traits, k),
        centre=vectors(1, k),
        shift=vectors(rows, k),
        lead=np.zeros(rows, np.float32),
        weight=vectors(rows, k),
        weighted_target=vectors(rows, k),
        totals=np.zeros((2, padded(k))),
        prior_variance=vectors(capacity.attributes, k),
        most_variance=np.zeros(2),
        moments=np.zeros((capacity.attributes, 5, padded(k))),
        counters=np.zeros(2, np.int64),
        biases=biases,
        work=vectors(STEP + 1, k),
    )


@inline
def is_described(priors: Priors, row: int) -> bool:
    return bool(row < len(priors.shift) and priors.links.by_row.length[row] > 0)


@inline
def add_shift(priors: Priors, row: int, target: Floats, at: int) -> None:
    if is_described(priors, row):
        for column in range(0, target.shape[1], LANES):
            store(target, at, column, load(target, at, column) + load(priors.shift, row, column))


@inline
def intercept(priors: Priors, a: int) -> float:
    return priors.totals[1, a] / (priors.totals[0, a] + 1e-6)


@inline
def _count(priors: Priors, row: int, sign: float) -> None:
    weight, weighted_target, shift = priors.weight[row], priors.weighted_target[row], priors.shift[row]
    for a in range(len(shift)):
        priors.totals[0, a] += sign * weight[a]
        priors.totals[1, a] += sign * (weighted_target[a] - weight[a] * shift[a])


@kernel
def note_weight(priors: Priors, row: int, k: int, system: Floats, prior: Floats) -> None:
    """The first half of a report, while the row's `system` holds its evidence alone."""
    _count(priors, row, -1.0)
    for a in range(k):
        precision = c.DAMPING * system[a, a]
        priors.weight[row, a] = precision * prior[0, a] / (precision + prior[0, a]) * (prior[0, a] < FIXED)


@kernel
def note_target(priors: Priors, row: int, k: int, solved: Floats, prior: Floats) -> None:
    """The second half: how far its evidence has moved it from its prior."""
    for a in range(k):
        weighted_target = prior[0, a] * (solved[a] - prior[1, a]) * (prior[0, a] < FIXED)
        priors.weighted_target[row, a] = weighted_target + priors.weight[row, a] * priors.shift[row, a]
    _count(priors, row, 1.0)
    priors.counters[SAVED] += c.ROTATIONS * (priors.links.by_row.length[row] + 2)


@inline
def _move(priors: Priors, row: int, x: float, mean: Floats, met: Rows) -> None:
    """Add x steps to a row's shift. One that nobody has `met` is at its prior, so its `mean` moves too."""
    for column in range(0, mean.shape[1], LANES):
        step = x * load(priors.work, STEP, column)
        store(priors.shift, row, column, load(priors.shift, row, column) + step)
        if met.length[row] == 0:
            store(mean, row, column, load(mean, row, column) + step)
    priors.lead[row] = priors.shift[row, 0]


@kernel
def _gather(priors: Priors, trait: int) -> None:
    """Put in `work` the sums over a trait's rows, as they would be without its effect."""
    links, work = priors.links, priors.work
    for a in range(work.shape[1]):
        work[STEP, a] = intercept(priors, a)
    for column in range(0, work.shape[1], LANES):
        usual, effect = load(work, STEP, column), load(priors.effect, trait, column)
        weighted_target = residual2 = residual4 = weight = weight2 = mass = 0 * effect
        for slot in range(*span(links.by_trait, trait)):
            row, x = links.by_trait.other[slot], links.strength[links.by_trait.pair[slot]]
            w = x * load(priors.weight, row, column)
            r = x * load(priors.weighted_target, row, column) - w * (
                load(priors.shift, row, column) + usual - x * effect
            )
            weighted_target, residual2, residual4 = weighted_target + r, residual2 + r * r, residual4 + r * r * r * r
            weight, weight2, mass = weight + x * w, weight2 + x * w * x * w, mass + w
        for at, lanes in enumerate((weighted_target, residual2, residual4, weight, weight2, mass)):
            store(work, at, column, lanes)


@inline
def _count_agreement(sums: Floats, moments: Floats) -> None:
    """Over each two of a trait's rows: the products of their pulls, of their weights, and of their squared pulls."""
    for a in range(sums.shape[1]):
        weight, residual2 = sums[WEIGHT, a] + 1e-9, np.float64(sums[RESIDUAL2, a])
        moments[AGREEMENT, a] += (np.float64(sums[RESIDUAL, a]) ** 2 - residual2) / weight
        moments[POSSIBLE, a] += max(weight - sums[WEIGHT2, a] / weight, 0.0)
        moments[CHANCE, a] += 2 * max(residual2**2 - sums[RESIDUAL4, a], 1e-6 * residual2**2) / weight**2
        moments[ALL_RESIDUAL2, a] += residual2
        moments[ALL_WEIGHT, a] += weight


@kernel
def refit_trait(priors: Priors, trait: int, mean: Floats, met: Rows) -> None:
    """Solve for one effect and the intercept, given the other effects."""
    _gather(priors, trait)
    links, work, totals, attribute = priors.links, priors.work, priors.totals, priors.links.attribute[trait]
    _count_agreement(work, priors.moments[attribute])
    prior_variance, effect, moved = priors.prior_variance[attribute], priors.effect[trait], False
    for a in range(len(effect)):
        shared = work[MASS, a] ** 2 / (totals[0, a] + 1e-6)  # what the intercept would take over
        weighted_target, weight = work[RESIDUAL, a] - shared * effect[a], max(work[WEIGHT, a] - shared, 0.0)
        work[STEP, a] = weighted_target * prior_variance[a] / (weight * prior_variance[a] + 1) - effect[a]
        effect[a] += work[STEP, a]
        totals[1, a] -= work[MASS, a] * work[STEP, a]
        moved |= work[STEP, a] != 0
    if moved:
        for slot in range(*span(links.by_trait, trait)):
            _move(priors, links.by_trait.other[slot], links.strength[links.by_trait.pair[slot]], mean, met)


@kernel
def _recentre(priors: Priors, mean: Floats, met: Rows) -> None:
    described, step = priors.links.by_row.active[: active_rows(priors.links.by_row)], priors.work[STEP]
    for column in range(0, len(step), LANES):
        total = 0 * load(priors.centre, 0, column)
        for row in described:
            total += load(priors.shift, row, column)
        store(priors.work, STEP, column, -1 / len(described) * total)
    for row in described:
        _move(priors, row, 1.0, mean, met)
    for a in range(len(step)):
        priors.centre[0, a] += step[a]
        priors.totals[1, a] -= priors.totals[0, a] * step[a]


@kernel
def _set_prior_variance(priors: Priors, moments: Floats, prior_variance: Floats) -> None:
    sure, agreement, chance = False, 0.0, 0.0
    for a in range(len(prior_variance)):
        if a < priors.biases:
            sure |= moments[AGREEMENT, a] > c.BIAS_MARGIN * math.sqrt(moments[CHANCE, a])
        else:  # errors are added as if the factors all went together
            agreement += moments[ALL_WEIGHT, a] * moments[AGREEMENT, a]
            chance += moments[ALL_WEIGHT, a] * math.sqrt(moments[CHANCE, a])
    sure |= agreement > c.FACTOR_MARGIN * chance
    few = max(1.0, c.FEW_ROWS / (active_rows(priors.links.by_row) + 10))
    for a in range(len(prior_variance)):
        signal = max(moments[AGREEMENT, a], 0.0) / (moments[POSSIBLE, a] + 1e-6)
        noise = (moments[ALL_RESIDUAL2, a] + 1e-30) / (moments[ALL_WEIGHT, a] + 1e-30)
        prior_variance[a] = sure * min(signal / noise, few * priors.most_variance[int(a >= priors.biases)])
        moments[:, a] = 0


@kernel
def revisit_traits(priors: Priors, mean: Floats, met: Rows) -> None:
    """Refit the traits whose turn it is, as far as the work saved up pays for."""
    by_trait, counters = priors.links.by_trait, priors.counters
    while active_rows(by_trait):
        trait = int64(by_trait.active[counters[TURN]])
        if counters[SAVED] < by_trait.length[trait] + _OVERHEAD:
            return
        counters[SAVED] -= by_trait.length[trait] + _OVERHEAD
        refit_trait(priors, trait, mean, met)
        counters[TURN] = (counters[TURN] + 1) % active_rows(by_trait)
        if counters[TURN] == 0:
            _recentre(priors, mean, met)
            for attribute in range(len(priors.prior_variance)):
                _set_prior_variance(priors, priors.moments[attribute], priors.prior_variance[attribute])


@kernel
def redescribe(priors: Priors, given: Descriptions, n: int, mean: Floats, met: Rows) -> None:
    """Take in the `n`-th described row."""
    row, links = given.rows[n], priors.links
    relink(links, given, n)
    if is_described(priors, row):
        for column in range(0, mean.shape[1], LANES):
            step = load(priors.centre, 0, column) - load(priors.shift, row, column)
            for slot in range(*span(links.by_row, row)):
                step += links.strength[links.by_row.pair[slot]] * load(priors.effect, links.by_row.other[slot], column)
            store(priors.work, STEP, column, step)
        _count(priors, row, -1.0)
        _move(priors, row, 1.0, mean, met)
        _count(priors, row, 1.0)


@kernel
def catch_up(priors: Priors, given: Descriptions, mean: Floats, met: Rows) -> None:
    """After those rows were described and solved."""
    for n, row in enumerate(given.rows):
        if met.length[row]:
            priors.counters[SAVED] += c.FIRST_ROTATIONS * (given.cells.starts[n + 1] - given.cells.starts[n] + 2)
    revisit_traits(priors, mean, met)
