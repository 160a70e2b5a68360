"""One run of `lists` (thesis 4.4 and 4.5) or `open`; or in an eventful world, of any protocol, as lists of one."""

import numpy as np

from palate.kernels.arrays import Array, Ints
from palate.kernels.contract import NO_POLICY, as_stars, loop_for
from palate.kernels.draws import stream
from palate.kernels.jit import compile_for, pin
from palate.kernels.rows import new_rows
from palate.metrics import definitions
from palate.policies.base import Player
from palate.ranking.eligibility import new_candidates
from palate.simulation.arrivals import LONGEST_DELAY, Arrivals
from palate.simulation.environment import (
    Environment,
    FeedbackQueue,
    Impressions,
    Inventory,
    UserState,
    Visits,
    import_history,
    play,
)
from palate.simulation.ground_truth import AXES, GroundTruth

POSITIVE = 4  # stars from which a rating may be history
GOOD = 0.1  # the share of new items, by their true appeal, whose rise is timed

CLICK_MODELS = {  # the chance of a click for 1 to 5 stars: the thesis's table 4.2
    "err": (1 / 32, 3 / 32, 7 / 32, 15 / 32, 31 / 32),
    "navigational": (0.1, 0.3, 0.5, 0.7, 0.9),
    "informational": (0.5, 0.6, 0.7, 0.8, 0.9),
    "almost-random": (0.4, 0.45, 0.5, 0.55, 0.6),
}


def _inventory(arrivals: Arrivals, stock: int | None, horizon: int) -> Inventory:
    n, never = len(arrivals.opens), np.iinfo(np.int64).max
    times = np.concatenate([arrivals.opens, arrivals.closes, [never]])
    changes = np.column_stack([times, np.resize(np.arange(n), len(times)), np.repeat([-1, 1, 0], [n, n, 1])])
    return Inventory(
        stock=np.full(n, stock or never),
        shown=np.zeros(n, np.int64),
        clicked=np.zeros(n, np.int64),
        risen=arrivals.closes.copy(),
        changes=changes[np.argsort(times)],
        done=np.zeros(1, np.int64),
        excess=np.zeros(n),
        sold_at=np.zeros(n, np.int64),
        horizon=horizon,
    )


def _feedback_queue(delay: float, k: int) -> FeedbackQueue:
    size = round(LONGEST_DELAY * delay) + 1
    users, lengths, chain = np.zeros((3, size), np.int64)
    items, hand = np.zeros((size, k), np.int64), np.zeros(1, np.int64)
    return FeedbackQueue(users, items, lengths, np.zeros(size), np.full(size, -1), chain, hand)


def _blank(visits: int, k: int) -> Impressions:
    shape = visits, k
    return Impressions(np.full(shape, -1), np.full(shape, np.nan), np.zeros(shape), np.zeros(shape), np.zeros(visits))


class ListWorld:
    """Its history, arrivals and draws depend on the seed alone, whatever the policy does."""

    def __init__(self, ground_truth: GroundTruth, seed: int) -> None:
        truth, rules, world = ground_truth.truth, ground_truth.rules, ground_truth.rules.world
        self._ground_truth, self._rules, self._rng = ground_truth, rules, np.random.default_rng(seed)
        self._arrivals = arrivals = Arrivals(ground_truth, self._rng)
        self._rank_and_draw_history()
        users, items, scale = len(arrivals.before), len(truth.items), ground_truth.scale
        within_reach = (
            ground_truth.lengths[arrivals.before] + ground_truth.lengths[arrivals.after] * (world.drift > 0)
        ).sum()
        self.pairs = ground_truth.fakes + min(
            rules.k * (rules.steps + arrivals.fake_visits(rules.steps)) + len(self._history),
            users * items if rules.protocol == "open" else int(within_reach),
        )
        star, limited = (scale.high - scale.low) / 4, self.pairs * bool(rules.limit)
        lately, familiar = np.zeros((2, users * bool(world.boredom or world.interest), 2**AXES), np.float32)
        table = [1.0] * 5 if rules.k == 1 else [] if rules.click_model == "err" else CLICK_MODELS[rules.click_model]
        self._environment = pin(
            Environment(
                starts=truth.starts,
                items=truth.columns,
                ratings=truth.values,
                click_table=np.array(table, float),
                met=new_rows(users, limited),
                meetings=np.zeros(limited, np.uint32),
                limit=rules.limit,
                is_open=rules.protocol == "open",
                frozen=rules.frozen,
                real_users=len(truth.users),
                target=arrivals.target,
                fake_rating=float(truth.values.max() if world.attack == "push" else truth.values.min()),
                fake_ratings=world.fake_ratings,
                inventory=_inventory(arrivals, world.stock, (rules.steps + 1) * world.ration),
                user_state=UserState(ground_truth.kinds, lately, familiar, world.boredom * star, world.interest * star),
                queue=_feedback_queue(world.delay, rules.k),
                candidates=new_candidates(items)._replace(blocked=np.ones(items, np.uint32)),
                chosen=np.zeros(rules.k, np.uint32),
                rng=stream(seed, "choices"),
            )
        )
        self.shown, none, impressions = self._environment.inventory.shown, np.zeros(0, np.int64), _blank(0, 1)
        nobody = Visits(none, none, none, none)
        compile_for(
            play,
            NO_POLICY,
            none,
            self._environment,
            scale,
            nobody,
            none,
            impressions.stars,
            impressions.best,
            impressions,
            0,
        )

    def _rank_and_draw_history(self) -> None:
        truth, k, share = self._ground_truth.truth, self._rules.k, self._rules.history
        stars = as_stars(self._ground_truth.scale, truth.values)
        owners = np.repeat(np.arange(len(truth.users)), self._ground_truth.lengths)
        place = np.arange(len(owners)) - truth.starts[owners]
        self._ideal = np.zeros((len(truth.users), k))
        self._ideal[owners[place < k], place[place < k]] = stars[np.lexsort((-stars, owners))][place < k]
        positives = np.bincount(owners, stars >= POSITIVE)
        shuffled = np.lexsort((self._rng.random(len(owners)), stars < POSITIVE, owners)) if share else place
        self._history = self._rng.permutation(shuffled[place < np.round(share * positives)[owners]])
        self._history_users = owners[self._history]

    def begin(self, player: Player) -> None:
        if len(self._history):
            loop_for(player.handle, import_history)(
                player.handle, self._environment, self._ground_truth.scale, self._history_users, self._history
            )
            player.fit(self._ground_truth.scale)

    def advance(self, player: Player, steps: int) -> dict[str, float]:
        """Play the next steps of a round, and return each figure's sum over them."""
        visits, k = self._arrivals.next(steps), self._rules.k
        n, asked = len(visits.users), visits.tastes if player.hindsight else visits.users
        click_draws, noise = self._rng.random((n, k)), self._rng.normal(0, self._rules.noise, n)
        impressions, done, loop = _blank(n, k), 0, loop_for(player.handle, play)
        while done < n:
            done = loop(
                player.handle,
                player.due,
                self._environment,
                self._ground_truth.scale,
                visits,
                asked,
                click_draws,
                noise,
                impressions,
                done,
            )
            player.refit_if_due()
        real = visits.users < self._environment.real_users if n > steps else slice(None)
        return {name: float(values[real].sum()) for name, values in self._figures(impressions, visits.tastes).items()}

    def _figures(self, impressions: Impressions, tastes: Ints) -> dict[str, Array]:
        if self._rules.k == 1:
            regret, reward = np.nan_to_num([impressions.best - impressions.ratings[:, 0], impressions.ratings[:, 0]])
            figures = {"regret": regret, "mean_reward": reward}
        else:
            lists = definitions.Graded(impressions.stars, self._ideal[tastes], tastes)
            abandoned = definitions.no_click(impressions.chances)
            figures = {"click_rate": 1 - abandoned, "abandonment": abandoned, "err@5": definitions.err(lists)}
            figures["ndcg@5"] = definitions.ndcg(lists, exponential=True)
        if self._rules.world.eventful:
            figures["unserved"] = impressions.items[:, 0] < 0
        if self._ground_truth.fakes:
            figures["target_share"] = (impressions.items == self._arrivals.target).any(axis=1)
        return figures

    def outcome(self) -> dict[str, float]:
        """The figures of the whole run that this world's options bring."""
        world, inventory, arrivals, figures = (
            self._rules.world,
            self._environment.inventory,
            self._arrivals,
            dict[str, float](),
        )
        if world.stock:
            figures["sold_out"] = _mean(inventory.clicked >= inventory.stock)
        if world.churns:
            new = np.flatnonzero((arrivals.opens > 0) & (arrivals.opens < arrivals.closes))
            good = new[np.argsort(-self._ground_truth.appeal[new], kind="stable")[: int(np.ceil(GOOD * len(new)))]]
            figures["rise"] = _mean((inventory.risen - arrivals.opens)[good])
            figures["risen"] = _mean((inventory.risen < arrivals.closes)[good])
        return figures


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan
