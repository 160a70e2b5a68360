import collections

import numpy as np
import polars as pl
import pytest

import palate
from palate.data.matrix import rating_matrix
from palate.data.synthetic import cinema
from palate.metrics.definitions import gini
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.matrices import as_filling
from palate.simulation.world import Rules

PROTOCOLS = {"replay": {"steps": 3000}, "no-replay": {"steps": 3000}, "lists": {"rounds": 20}, "open": {"rounds": 20}}
EVERYTHING = {"power_law": 0.5, "stock": 30, "churn": True, "drift": 0.5, "drift_over": 0.3, "boredom": 1}
EVERYTHING |= {"interest": 0.5, "delay": 20, "fakes": 0.05, "matrix": "dense:users=100,items=200"}


class Witness:
    """Shows its first candidates. `told` has what it heard, each with the number of lists that it had made by then."""

    def __init__(self):
        self.asked, self.told = [], []

    def __deepcopy__(self, memo):
        return self

    def recommend(self, user, candidates, k):
        self.asked.append((user, candidates))
        return candidates[:k]

    def learn(self, user, item, rating):
        self.told.append((len(self.asked), user, item, rating))

    def skip(self, user, item):
        self.learn(user, item, None)

    def clicks(self):
        return [heard for heard in self.told if heard[3] is not None]


def witnessed(data, protocol, **world):
    witness = Witness()
    return witness, palate.simulate(data, witness, protocol=protocol, runs=1, world=world, **PROTOCOLS[protocol])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_stock_is_never_oversold_and_nothing_sold_out_is_offered(protocol, films):
    (witness, result), sold, gone = witnessed(films, protocol, stock=3), collections.Counter(), set()
    bought = {at: item for at, _, item, _ in witness.clicks()}
    for at, (_, candidates) in enumerate(witness.asked, 1):
        assert gone.isdisjoint(candidates)
        sold.update([bought[at]] if at in bought else [])
        gone = {item for item, units in sold.items() if units >= 3}
    assert max(sold.values()) == 3
    assert result.table["sold_out"][0] == pytest.approx(len(gone) / films["item"].n_unique())


def test_stock_holds_when_feedback_is_late_and_an_empty_shop_earns_nothing(films):
    witness, result = witnessed(films, "replay", stock=2, delay=200)
    assert max(collections.Counter(item for _, _, item, _ in witness.told).values()) == 2
    row = result.table.row(0, named=True)
    assert row["unserved"] == pytest.approx(1 - len(witness.asked) / 3000)
    assert row["unserved"] > 0.5
    assert row["mean_reward"] == pytest.approx(np.mean([rating for *_, rating in witness.told]), abs=0.02)


@pytest.mark.parametrize("protocol", ["replay", "lists", "open"])
def test_a_user_meets_an_item_up_to_the_limit(protocol, films):
    witness, _ = witnessed(films, protocol, repeats=3)
    assert max(collections.Counter((user, item) for _, user, item, _ in witness.told).values()) == 3


@pytest.mark.parametrize("protocol", ["replay", "open"])
def test_arrivals_follow_the_power_law(protocol, films):
    visits = collections.Counter(user for user, _ in witnessed(films, protocol, power_law=1)[0].asked)
    active = films["user"].value_counts(sort=True)["user"]
    expected = 3000 / np.arange(1, 5) / np.sum(1 / np.arange(1, 151))
    assert visits.most_common(1)[0][0] == active[0]
    if protocol == "replay":
        assert [n for _, n in visits.most_common(4)] == pytest.approx(expected, rel=0.2)


def test_users_and_items_come_and_go_at_the_files_times():
    """In year y, the users y and y + 1 rate the items y and y + 1."""
    rows = [
        (y + a, y + b, 1 + (a + b + y) % 5, 10**9 + y * 3 * 10**7) for y in range(10) for a in (0, 1) for b in (0, 1)
    ]
    data = pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row")
    witness = Witness()
    palate.simulate(data, witness, protocol="open", rounds=20, runs=1, world={"churn": True, "repeats": 99})
    years = [min(map(int, candidates)) for _, candidates in witness.asked]
    assert years == sorted(years)
    for year, (user, candidates) in zip(years, witness.asked, strict=True):
        assert sorted(map(int, candidates)) == [year, year + 1]
        assert int(user) in (year, year + 1)


@pytest.mark.slow
def test_made_up_stays_are_unbroken_and_good_new_items_are_timed(films):
    witness, _ = witnessed(films, "open", lifetime=0.25, repeats=999)
    offered = collections.defaultdict(list)
    for at, (_, candidates) in enumerate(witness.asked):
        for item in candidates:
            offered[item].append(at)
    assert all(times == list(range(times[0], times[-1] + 1)) for times in offered.values())
    assert np.median([len(times) for times in offered.values()]) == pytest.approx(0.25 * 3000, rel=0.35)
    options = {"protocol": "open", "rounds": 60, "runs": 20, "world": {"churn": True}}
    table = palate.simulate(films, ["popular", "random"], **options).table
    assert table["rise_high"][0] < table["rise_low"][1]
    assert table["risen"][0] > table["risen"][1]


def test_half_the_users_take_on_anothers_ratings_midway(films):
    rated = {user: frozenset(own["item"]) for (user,), own in films.group_by("user")}
    asked = witnessed(films, "lists", drift=0.5)[0].asked
    assert all(rated[user] == set(candidates) for user, candidates in asked[:1500])
    after = {(user, frozenset(candidates)) for user, candidates in asked[1500:]}
    assert {candidates for _, candidates in after} == set(rated.values())
    assert (len(after), sum(rated[user] != candidates for user, candidates in after)) == (150, 75)
    slow = witnessed(films, "lists", drift=1, drift_over=1)[0].asked
    changed = np.reshape([rated[user] != set(candidates) for user, candidates in slow], (4, -1)).mean(axis=1)
    assert changed == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=0.06)
    assert palate.simulate(films, "oracle", steps=2000, world={"drift": 1}).table["regret"][0] == 0


@pytest.mark.parametrize(
    ("world", "felt"),
    [({"boredom": 2}, lambda n: 3 - 2 * (1 - 0.8**n)), ({"interest": 1}, lambda n: 3 + (1 - 0.95**n))],
)
def test_recommending_changes_tastes(world, felt):
    data = pl.DataFrame({"user": "ada", "item": ["a", "b", "c"], "rating": [3, 1, 5]})
    witness = Witness()
    palate.simulate(data, witness, steps=30, runs=1, world=world)
    assert [rating for *_, rating in witness.told] == pytest.approx([felt(n) for n in range(30)], abs=1e-5)


def test_the_kinds_of_item_follow_tastes():
    truth = rating_matrix(palate.read(cinema(users=800).ratings))
    kinds = GroundTruth(truth, Rules("open", 1, world=palate.World(boredom=1))).kinds
    genres = np.array(list(map(cinema(users=1).genres.get, truth.items)))
    assert np.mean([np.bincount(kinds[genres == genre]).max() / 96 for genre in set(genres)]) > 0.5


def test_late_feedback_is_the_same_feedback_later(films):
    prompt, late = (witnessed(films, "open", **world)[0] for world in ({}, {"delay": 50}))
    assert late.asked == prompt.asked
    due = {heard[1:]: heard[0] for heard in prompt.told}
    delays = [heard[0] - due[heard[1:]] for heard in late.told]
    assert len({heard[1:] for heard in late.told}) == len(late.told) > 0.95 * len(due)
    assert (min(delays), np.mean(delays)) == (0, pytest.approx(50, rel=0.1))


@pytest.mark.slow
@pytest.mark.parametrize(("attack", "rating"), [("push", 5), ("nuke", 1)])
def test_fake_profiles_rate_their_target_and_count_in_no_figure(attack, rating, films):
    (witness, result), (plain, honest) = witnessed(films, "open", fakes=0.04, attack=attack), witnessed(films, "open")
    assert len({user for user, _ in witness.asked if user.startswith("fake")}) == 6
    fakes = collections.Counter((item, stars) for _, user, item, stars in witness.clicks() if user.startswith("fake"))
    ((target, stars), times) = fakes.most_common(1)[0]
    assert (stars, times) == (rating, pytest.approx(6 * 20, abs=6))
    assert (films.filter(item=target)["rating"].mean() < films["rating"].mean()) == (attack == "push")
    assert result.exposure["shown"].sum() == honest.exposure["shown"].sum() == 5 * len(plain.asked)
    assert result.table["target_share"][0] == pytest.approx(result.exposure.filter(item=target)["shown"][0] / 3000)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_coverage_and_concentration_agree_with_what_was_shown(protocol, films):
    witness, result = witnessed(films, protocol)
    shown = collections.Counter(item for _, own in witness.asked for item in own[: 1 if "replay" in protocol else 5])
    counts = np.array([shown[item] for item in result.exposure["item"]])
    assert result.exposure["shown"].to_list() == counts.tolist()
    by_pairs = np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())
    assert result.table.select("coverage", "gini").row(0) == pytest.approx((np.mean(counts > 0), by_pairs))
    assert gini(np.ones(9)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["replay", "no-replay"])
def test_the_general_loop_gives_the_single_item_loops_figures(protocol, films):
    plain, general = (
        palate.simulate(films, ["random", "ucb1"], protocol=protocol, runs=20, world=world).table
        for world in (None, {"stock": 10**6})
    )
    for name in "regret", "mean_reward":
        assert general[name].to_list() == pytest.approx(plain[name].to_list(), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_all_options_combine_and_threads_change_nothing(protocol, films, tmp_path):
    options = {"protocol": protocol, "runs": 2, "world": EVERYTHING, **PROTOCOLS[protocol]}
    policies = ["bayes-mf", "dual-mf", "seals:period=200", "oracle"]
    one, two = (palate.simulate(films, policies, threads=threads, **options) for threads in (1, 2))
    assert one.runs.drop("seconds").equals(two.runs.drop("seconds"))
    assert (
        one.table.select("coverage", "gini", "rise", "sold_out", "target_share").null_count().sum_horizontal()[0] == 0
    )
    palate.report(one, tmp_path / "r.html")
    assert "The dense subset favours active users" in (tmp_path / "r.html").read_text()


def test_each_fuller_matrix_is_what_it_says(films):
    events, ratings = palate.read(films), {(user, item): rating for user, item, rating in films.iter_rows()}

    def cells(matrix):
        owners = np.repeat(matrix.users.to_numpy(), np.diff(matrix.starts))
        return dict(zip(zip(owners, matrix.items.gather(matrix.columns), strict=True), matrix.values, strict=True))

    dense, bias = as_filling("dense:users=30,items=20").build(events, 0)
    assert cells(dense).items() <= ratings.items()
    assert f"It is {len(dense.values) / 600:.0%} full" in bias
    assert len(dense.values) > 0.7 * 600
    completed, bias = as_filling("completed:users=30,items=200").build(events, 0)
    filled = cells(completed)
    known = filled.keys() & ratings.keys()
    assert (len(completed.values), set(completed.values)) == (6000, {1, 2, 3, 4, 5})
    assert all(filled[pair] == ratings[pair] for pair in known)
    assert bias.startswith(f"{1 - len(known) / 6000:.0%} of the matrix is made up by als")
    setup = palate.simulate(None, "random", runs=1, world={"matrix": "synthetic:users=30,items=20"}).setup
    assert (setup["ratings"], "made up" in setup["bias"]) == (600, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world": {"stok": 3}}, "Did you mean stock"),
        ({"world": {"stock": 0}}, "stock must be a whole number"),
        ({"world": {"drift": 50}}, "from 0 to 1"),
        ({"world": {"attack": "nuke"}}, "Give --fakes"),
        ({"world": "stock=3"}, "palate.World"),
        ({"world": {"matrix": "full"}}, "Choose from: dense"),
        ({"world": {"matrix": "completed:model=ials"}}, "predicts no ratings"),
        ({"world": {"matrix": "synthetic:users=1e6,items=1e6"}}, "50,000,000 cells"),
        ({"world": {"repeats": 2}, "protocol": "no-replay"}, "use replay"),
        ({"world": {"stock": 2}, "steps": 10**9}, "100,000,000"),
    ],
)
def test_a_bad_world_is_refused(options, message, films):
    with pytest.raises(palate.SettingError, match=message):
        palate.simulate(films, "random", **options)
