import collections

import numpy as np
import polars as pl
import pytest
from scipy import stats

import palate
from palate.data.matrix import rating_matrix
from palate.kernels.contract import Handle
from palate.policies.base import Task
from palate.policies.registry import as_policy
from palate.simulation.arrivals import arrivals_until_empty
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.single_item_world import SingleItemWorld
from palate.simulation.world import Rules


class Recorder:
    """Always picks one end of the candidates, and keeps what it saw where copies of it can be heard."""

    def __init__(self, pick=0):
        self.pick, self.steps = pick, []

    def __deepcopy__(self, memo):
        return self

    def start(self, scale, seed):
        self.scale = scale

    def recommend(self, user, candidates, k):
        self.candidates = candidates
        return [candidates[self.pick]]

    def learn(self, user, item, rating):
        self.steps.append((user, self.candidates, item, rating))


@pytest.mark.parametrize("protocol", ["replay", "no-replay"])
def test_the_loop_agrees_with_a_plain_one(protocol, films):
    recorder, steps = Recorder(), len(films)
    result = palate.simulate(films, recorder, protocol=protocol, steps=steps, runs=1)
    pools = collections.defaultdict(dict)
    for user, item, rating in films.iter_rows():
        pools[user][item] = rating
    regrets = []
    for user, candidates, item, rating in recorder.steps:
        assert candidates == sorted(pools[user])
        assert rating == pools[user][item]
        regrets.append(max(pools[user].values()) - rating)
        if protocol == "no-replay":
            del pools[user][item]
    assert recorder.scale == (1, 5)
    assert result.table["mean_reward"][0] == pytest.approx(np.mean([step[3] for step in recorder.steps]))
    np.testing.assert_allclose(result.curves["regret"], np.cumsum(regrets)[result.curves["step"] - 1])
    assert result.table.select("steps", "regret", "regret_low").row(0) == (steps, sum(regrets), None)


@pytest.mark.parametrize("protocol", ["replay", "no-replay"])
def test_every_policy_meets_the_same_arrivals(protocol, films):
    first, last = Recorder(0), Recorder(-1)
    result = palate.simulate(films, [first, last], protocol=protocol, steps=500, runs=2)
    assert [step[0] for step in first.steps] == [step[0] for step in last.steps]
    assert result.table["policy"].to_list() == ["Recorder", "Recorder (2)"]


def test_no_replay_users_arrive_in_proportion_to_their_ratings():
    truth = rating_matrix(palate.read(pl.DataFrame({"user": [0, 1, 1, 1], "item": [0, 0, 1, 2], "rating": 1})))
    rng = np.random.default_rng(0)
    places = [arrivals_until_empty(truth, rng).tolist().index(0) for _ in range(8000)]
    np.testing.assert_allclose(np.bincount(places) / 8000, [1 / 4, 3 / 16, 9 / 64, 27 / 64], atol=0.015)


def test_noise_reaches_the_policy_but_not_the_regret(films):
    quiet, noisy = Recorder(), Recorder()
    tables = [
        palate.simulate(films, policy, steps=4000, runs=1, noise=noise).table
        for policy, noise in ((quiet, 0), (noisy, 0.5))
    ]
    assert tables[0]["regret"][0] == tables[1]["regret"][0]
    assert np.std([a[3] - b[3] for a, b in zip(quiet.steps, noisy.steps, strict=True)]) == pytest.approx(0.5, 0.05)


def test_intervals_are_students_over_runs(films):
    result = palate.simulate(films, ["random", "oracle"], steps=500, runs=6)
    interval = stats.ttest_1samp(result.runs.filter(policy="random")["regret"], 0).confidence_interval()
    assert result.table.select("regret_low", "regret_high").rows() == [pytest.approx(interval), (0, 0)]


def test_popular_knows_the_item_means():
    data = pl.DataFrame({"user": [1, 1, 2, 3], "item": [*"abaa"], "rating": [5, 4, 1, 1]})
    recorder = Recorder()
    result = palate.simulate(data, ["popular", recorder], steps=100, runs=1)
    assert result.table["regret"][0] == sum(step[0] == "1" for step in recorder.steps)


@pytest.mark.slow
@pytest.mark.parametrize("good", [0, 99])
def test_ties_favour_neither_the_first_nor_the_last_id(good):
    data = pl.DataFrame({"user": 1, "item": range(100), "rating": [float(item == good) for item in range(100)]})
    reward = palate.simulate(data, "greedy", steps=1, runs=1000).table["mean_reward"][0]
    assert 0.001 < reward < 0.025


@pytest.mark.parametrize("spec", ["bayes-mf", "seals:alpha=100,period=50", "ucb1", "pts:factors=4,particles=5"])
def test_the_engine_learns_what_the_simulator_learns(spec, films):
    policy, truth = as_policy(spec).aimed_at("rating"), rating_matrix(films)
    learner, events = policy.learner(Task(len(truth.users), len(truth.items), 2000, seed=3)), []
    ground_truth = GroundTruth(truth, Rules("no-replay", 2000))
    SingleItemWorld(ground_truth, 3).advance(learner, 2000)

    # The same run again through the plain loop, to hear its events.
    def overhear(state, seen):
        events.append((truth.users[int(seen.user)], truth.items[int(seen.item)], seen.rating))
        policy.learn(state, seen._replace(user=int(seen.user), item=int(seen.item)))

    twin = policy.learner(Task(len(truth.users), len(truth.items), 2000, seed=3))
    twin.handle = Handle(twin.pinned, policy.score, twin.pinned, overhear, False)
    SingleItemWorld(ground_truth, 3).advance(twin, 2000)
    engine = palate.Engine(policy=policy, seed=3, scale=(1, 5))
    for user, item, rating in events:
        engine.feedback(engine.recommend(user, 1, candidates=[item]).id, ratings={item: rating})

    live = engine._transactions.replica.current().state
    users = [truth.users.index_of(user) for user in live.users.ids]
    items = [truth.items.index_of(item) for item in live.items.ids]
    for side, rows, part in {
        "bayes-mf": [
            (0, users, lambda s: s.users.posterior.mean),
            (1, items, lambda s: s.items.posterior.variance),
            (1, items, lambda s: s.items.posterior.mean),
        ],
        "seals": [(0, users, lambda s: s.U), (1, items, lambda s: s.V)],
        "ucb1": [(1, items, lambda s: s.arms.total), (1, items, lambda s: s.arms.pulls)],
        "pts": [(0, users, lambda s: s.U.reshape(-1, 5 * 16)), (1, items, lambda s: s.V.reshape(-1, 5 * 16))],
    }[policy.name]:
        assert part(learner.state).any()
        np.testing.assert_array_equal(
            part(live.learner.state)[: len((live.users, live.items)[side])], part(learner.state)[rows]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "noreplay"}, "Did you mean no-replay"),
        ({"protocol": "no-replay", "steps": 10**8}, "each of the .* ratings once"),
        ({"steps": 0}, "steps must be"),
        ({"runs": 10**6}, "runs must be"),
        ({"noise": float("nan")}, "noise must be"),
        ({"policies": []}, "at least one"),
        ({"policies": [Recorder]}, "not a policy"),
    ],
)
def test_bad_options_are_named(options, message, films):
    with pytest.raises(palate.SettingError, match=message):
        palate.simulate(films, **options)


def test_data_without_ratings_is_refused(films):
    with pytest.raises(palate.DataError, match="no ratings"):
        palate.simulate(films.drop("rating"))


def test_a_custom_policy_must_choose_a_candidate(films):
    policy = Recorder()
    policy.recommend = lambda user, candidates, k: ["nothing"]
    with pytest.raises(palate.DataError, match=r"Recorder.recommend returned \['nothing'\]"):
        palate.simulate(films, policy)
