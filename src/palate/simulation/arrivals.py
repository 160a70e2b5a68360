"""Who visits when, with whose tastes, and which items are there. It depends on the seed alone, not on the policy."""

import numpy as np

from palate.data.matrix import Matrix
from palate.kernels.arrays import Array, Floats, Ints
from palate.simulation.environment import Visits
from palate.simulation.ground_truth import GroundTruth

LONGEST_DELAY = 5  # times the mean


def arrivals_until_empty(truth: Matrix, rng: np.random.Generator, rates: Floats | None = None) -> Ints:
    """Users in proportion to their `rates`, by default their ratings, each until they have no rating left.

    That is the order of independent Poisson clocks, one a user, that stop after as many ticks as the user has ratings.
    """
    counts = np.diff(truth.starts)
    users = np.repeat(np.arange(len(counts)), counts)
    waits = np.concatenate([[0], rng.exponential(size=len(users)).cumsum()])
    return users[np.argsort((waits[1:] - waits[truth.starts[users]]) / (counts if rates is None else rates)[users])]


class Arrivals:
    """Each option draws from a stream of its own, so that turning one on leaves the others as they were."""

    def __init__(self, ground_truth: GroundTruth, rng: np.random.Generator) -> None:
        self._ground_truth, self._rng, self._step = ground_truth, rng, 0
        self._queue: Ints = np.zeros(0, np.int64)
        rules, users, items = ground_truth.rules, len(ground_truth.lengths), len(ground_truth.truth.items)
        self._world = world = rules.world
        arriving, leaving, self._drifting, self._faking, self._delaying = rng.spawn(5)
        self.opens, self.closes = np.zeros(items, np.int64), np.full(items, rules.steps)
        if world.power_law is not None or world.churns or rules.k == 1:
            self._queue = self._order_of_visits(arriving)
        if world.churns:
            self._come_and_go(leaving)
        self.before = np.append(np.arange(users), self._faking.integers(users, size=ground_truth.fakes))
        self.after, changing = self.before.copy(), self._drifting.permutation(users)[: round(world.drift * users)]
        self.after[changing] = np.roll(changing, 1)
        self.target = ground_truth.target(self._faking) if ground_truth.fakes else -1

    def _order_of_visits(self, rng: np.random.Generator) -> Ints:
        rules, lengths, rates = self._ground_truth.rules, self._ground_truth.lengths, None
        if self._world.power_law is not None:
            ranks = np.argsort(np.lexsort((rng.random(len(lengths)), -lengths)))
            rates = (ranks + 1.0) ** -self._world.power_law
        if rules.protocol == "no-replay":
            return arrivals_until_empty(self._ground_truth.truth, rng, rates)[: rules.steps]
        if rates is None and rules.k > 1:
            return np.resize(np.arange(len(lengths)), rules.steps)
        return rng.choice(len(lengths), rules.steps, p=None if rates is None else rates / rates.sum())

    def _come_and_go(self, rng: np.random.Generator) -> None:
        """Give each visit a time within its user's stay, and put the visits in that order."""
        users, calendar = self._queue, self._ground_truth.calendar
        times: Array
        first: Array
        last: Array
        if calendar:
            times = calendar.times[rng.integers(calendar.starts[users], calendar.starts[users + 1])]
            first, last = calendar.first, calendar.last
        else:
            stay = self._world.lifetime or 0.5
            comes, first = (rng.uniform(-stay, 1, n) for n in (len(self._ground_truth.lengths), len(self.opens)))
            times, last = rng.uniform(np.maximum(comes, 0)[users], np.minimum(comes + stay, 1)[users]), first + stay
        order = np.argsort(times, kind="stable")
        self._queue, times = users[order], times[order]
        self.opens, self.closes = times.searchsorted(first), times.searchsorted(last, "right")

    def fake_visits(self, steps: int) -> int:
        """How many fall among the first `steps` real ones. A fake profile visits as often as the average user."""
        return steps * self._ground_truth.fakes // len(self._ground_truth.lengths)

    def next(self, steps: int) -> Visits:
        """That many real visits, with the fake ones among them."""
        ground_truth, world, first = self._ground_truth, self._world, self._step
        if not len(self._queue):
            self._queue = self._rng.permutation(len(ground_truth.lengths))
        users, self._queue, self._step = self._queue[:steps], self._queue[steps:], first + steps
        clock = np.arange(first, self._step)
        if ground_truth.fakes:
            turns = np.arange(self.fake_visits(first), self.fake_visits(self._step))
            at = self._faking.integers(steps, size=len(turns))
            users = np.insert(users, at, len(ground_truth.lengths) + turns % ground_truth.fakes)
            clock = np.insert(clock, at, first + at)
        tastes, delays = self.before[users], np.zeros(len(users), np.int64)
        if world.drift:
            moments = (0.5 + world.drift_over * (self._drifting.random(len(users)) - 0.5)) * ground_truth.rules.steps
            tastes = np.where(clock >= moments, self.after[users], tastes)
        if world.delay:
            waits = self._delaying.exponential(world.delay, len(users))
            delays = np.minimum(waits, LONGEST_DELAY * world.delay).round().astype(np.int64)
        return Visits(users, tastes, clock, delays)
