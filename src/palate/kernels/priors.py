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
from palate.kernels.links import Descriptions, Links, Room, new_links, relink
from palate.kernels.rows import Rows, active_rows, span
from palate.kernels.squares import FIXED

# Standard errors by which agreement must pass chance: in a bias, or in the factors together.
SURE_OF_BIAS, SURE_OF_FACTORS = 2.0, 1.3
# A report leaves out how coordinates go together, so a step on it can overshoot by up to their number. Overstating
# its firmness, and refitting the traits several times while the rows are solved once, keep the steps short enough.
FIRMNESS, ROTATIONS = 4, 4
FIRST_ROTATIONS = 12  # that the description of a row with evidence pays for
FEW_ROWS = 500  # under which the ceilings rise, or traits could not move a small catalogue at all
_OVERHEAD = 4  # of visiting a trait, in links

# Sums over a trait's rows, of r, r², r⁴, x w, (x w)² and w. x is a row's strength, and its weight w and its
# unexplained pull r are both times x.
PULL, PULL2, PULL4, WEIGHT, WEIGHT2, MASS, STEP = range(7)
# Sums over an attribute's traits in this rotation.
AGREEMENT, POSSIBLE, CHANCE, ALL_PULL2, ALL_WEIGHT = range(5)
TURN, SAVED = range(2)


class Priors(NamedTuple):
    links: Links
    effect: Floats  # by trait
    centre: Floats  # one row, which makes the shifts average 0
    shift: Floats  # by row: that, and its traits' effects
    lead: Floats  # the first column of `shift`, on its own for a quick scan
    weight: Floats  # by row: the precision of its report
    pull: Floats  # by row: that times the report
    totals: Floats  # over the rows: of the weights, and of the pulls that the shifts leave unexplained
    leeway: Floats  # by attribute: 1 over its ridge
    ceiling: Floats  # on the leeway of a bias and of a factor, which else would chase the factorization's free scale
    moments: Floats  # by attribute
    counters: Ints
    biases: int  # the leading coordinates
    work: Floats


def new_priors(rows: int, room: Room, k: int, biases: int) -> Priors:
    rows *= room.links > 0  # a side without attributes pays nothing
    return Priors(
        links=new_links(rows, room),
        effect=vectors(room.traits, k),
        centre=vectors(1, k),
        shift=vectors(rows, k),
        lead=np.zeros(rows, np.float32),
        weight=vectors(rows, k),
        pull=vectors(rows, k),
        totals=np.zeros((2, padded(k))),
        leeway=vectors(room.attributes, k),
        ceiling=np.zeros(2),
        moments=np.zeros((room.attributes, 5, padded(k))),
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
    weight, pull, shift = priors.weight[row], priors.pull[row], priors.shift[row]
    for a in range(len(shift)):
        priors.totals[0, a] += sign * weight[a]
        priors.totals[1, a] += sign * (pull[a] - weight[a] * shift[a])


@kernel
def note_weight(priors: Priors, row: int, k: int, system: Floats, prior: Floats) -> None:
    """The first half of a report, while the row's `system` holds its evidence alone."""
    _count(priors, row, -1.0)
    for a in range(k):
        firmness = FIRMNESS * system[a, a]
        priors.weight[row, a] = firmness * prior[0, a] / (firmness + prior[0, a]) * (prior[0, a] < FIXED)


@kernel
def note_pull(priors: Priors, row: int, k: int, solved: Floats, prior: Floats) -> None:
    """The second half: how hard its evidence pulls on its prior."""
    for a in range(k):
        pull = prior[0, a] * (solved[a] - prior[1, a]) * (prior[0, a] < FIXED)
        priors.pull[row, a] = pull + priors.weight[row, a] * priors.shift[row, a]
    _count(priors, row, 1.0)
    priors.counters[SAVED] += ROTATIONS * (priors.links.by_row.length[row] + 2)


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
        pull = pull2 = pull4 = weight = weight2 = mass = 0 * effect
        for slot in range(*span(links.by_trait, trait)):
            row, x = links.by_trait.other[slot], links.strength[links.by_trait.pair[slot]]
            w = x * load(priors.weight, row, column)
            r = x * load(priors.pull, row, column) - w * (load(priors.shift, row, column) + usual - x * effect)
            pull, pull2, pull4 = pull + r, pull2 + r * r, pull4 + r * r * r * r
            weight, weight2, mass = weight + x * w, weight2 + x * w * x * w, mass + w
        for at, lanes in enumerate((pull, pull2, pull4, weight, weight2, mass)):
            store(work, at, column, lanes)


@inline
def _count_agreement(sums: Floats, moments: Floats) -> None:
    """Over each two of a trait's rows: the products of their pulls, of their weights, and of their squared pulls."""
    for a in range(sums.shape[1]):
        weight, pull2 = sums[WEIGHT, a] + 1e-9, np.float64(sums[PULL2, a])
        moments[AGREEMENT, a] += (np.float64(sums[PULL, a]) ** 2 - pull2) / weight
        moments[POSSIBLE, a] += max(weight - sums[WEIGHT2, a] / weight, 0.0)
        moments[CHANCE, a] += 2 * max(pull2**2 - sums[PULL4, a], 1e-6 * pull2**2) / weight**2
        moments[ALL_PULL2, a] += pull2
        moments[ALL_WEIGHT, a] += weight


@kernel
def refit_trait(priors: Priors, trait: int, mean: Floats, met: Rows) -> None:
    """Solve for one effect and the intercept, given the other effects."""
    _gather(priors, trait)
    links, work, totals, attribute = priors.links, priors.work, priors.totals, priors.links.attribute[trait]
    _count_agreement(work, priors.moments[attribute])
    leeway, effect, moved = priors.leeway[attribute], priors.effect[trait], False
    for a in range(len(effect)):
        shared = work[MASS, a] ** 2 / (totals[0, a] + 1e-6)  # what the intercept would take over
        pull, weight = work[PULL, a] - shared * effect[a], max(work[WEIGHT, a] - shared, 0.0)
        work[STEP, a] = pull * leeway[a] / (weight * leeway[a] + 1) - effect[a]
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
def _set_leeway(priors: Priors, moments: Floats, leeway: Floats) -> None:
    sure, agreement, chance = False, 0.0, 0.0
    for a in range(len(leeway)):
        if a < priors.biases:
            sure |= moments[AGREEMENT, a] > SURE_OF_BIAS * math.sqrt(moments[CHANCE, a])
        else:  # errors are added as if the factors all went together
            agreement += moments[ALL_WEIGHT, a] * moments[AGREEMENT, a]
            chance += moments[ALL_WEIGHT, a] * math.sqrt(moments[CHANCE, a])
    sure |= agreement > SURE_OF_FACTORS * chance
    few = max(1.0, FEW_ROWS / (active_rows(priors.links.by_row) + 10))
    for a in range(len(leeway)):
        signal = max(moments[AGREEMENT, a], 0.0) / (moments[POSSIBLE, a] + 1e-6)
        noise = (moments[ALL_PULL2, a] + 1e-30) / (moments[ALL_WEIGHT, a] + 1e-30)
        leeway[a] = sure * min(signal / noise, few * priors.ceiling[int(a >= priors.biases)])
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
            for attribute in range(len(priors.leeway)):
                _set_leeway(priors, priors.moments[attribute], priors.leeway[attribute])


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
            priors.counters[SAVED] += FIRST_ROTATIONS * (given.cells.starts[n + 1] - given.cells.starts[n] + 2)
    revisit_traits(priors, mean, met)
