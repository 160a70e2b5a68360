import collections
import json

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.off_policy import by_position, errors, simulated_log, small_shop, true_value, visit
from palate.data.impressions import read_impressions
from palate.engine import operations, recording
from palate.evaluation.off_policy.logs import FileLog
from palate.policies import Random
from palate.ranking.request import Request

LOG = simulated_log(0)[0]
quiet = pytest.mark.filterwarnings("ignore:Poor overlap")


def estimate(log, policy="random", **options):
    return palate.off_policy(log, policy, **options).table.row(0, named=True)


def test_open_bandit_gives_the_published_pipelines_figures_and_a_warning(real_data, palate_cli):
    run = palate_cli("off-policy", real_data / "open-bandit/bts-all.csv.gz", "--policy", "random", "--json")
    (found,) = json.loads(run.stdout)
    assert (found["ips"], found["snips"]) == pytest.approx((0.0023596, 0.0023337), abs=5e-8)
    assert found["dr_low"] < 0.0038 < found["dr_high"]  # what the uniform policy earned live
    assert "Poor overlap" in run.stderr


@pytest.mark.slow
def test_estimates_are_unbiased_and_their_intervals_cover():
    found = errors(200)
    for name in "ips", "dr":
        bias, error, covered = found[name]
        assert abs(bias) < 2 * error
        assert 0.9 <= covered <= 0.99
    assert found["replay"][2] >= 0.9


@quiet
def test_a_learning_policy_agrees_with_plain_loops():
    """`top-clicked`, with its ties spread evenly, and Li's replay on a uniform log."""
    rng = np.random.default_rng(1)
    items = rng.integers(5, size=3000)
    clicks = rng.random(3000) < 0.1 + 0.1 * items

    def chances(hears):
        counts, found = np.zeros((5, 2)), []
        for n, (item, click) in enumerate(zip(items, clicks, strict=True)):
            scores = (counts[:, 1] + 1) / (counts.sum(axis=1) + 6)
            found.append((scores[item] == scores.max()) / (scores == scores.max()).sum())
            counts[item, int(click)] += hears(n, found[-1])
        return np.array(found)

    weights, luck = chances(lambda n, chance: True) / 0.2, np.random.default_rng([0, 1]).random(3000)
    kept = chances(lambda n, chance: chance > luck[n]) > luck
    log = pl.DataFrame({"item": items, "click": clicks, "propensity": 0.2})
    found = estimate(log, "top-clicked")
    expected = {"ips": np.mean(weights * clicks), "snips": np.average(clicks, weights=weights)}
    expected |= {"ess": weights.sum() ** 2 / (weights @ weights), "replay": clicks[kept].mean(), "replayed": kept.sum()}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert estimate(log, "top-clicked", freeze=True)["ips"] == pytest.approx(clicks.mean())
    assert estimate(log, "epsilon-greedy:epsilon=0.1")["replay"] > 0.4


def test_the_reward_model_is_cross_fitted_and_the_direct_method_is_its_mean():
    rows = read_impressions(LOG)
    log = FileLog(rows, 5, 0)
    shown, model = log.shown, log.model
    held = model.folds[rows["slate"].cast(int).to_numpy()] == 0
    flipped = FileLog(rows.with_columns(click=np.where(held, shown.rewards[::-1], shown.rewards)), 5, 0).model
    np.testing.assert_allclose(flipped.predicted[held], model.predicted[held], atol=2e-3)  # the penalty moves a little
    assert np.abs(flipped.predicted - model.predicted)[~held].max() > 0.02
    cells = rows.with_columns(q=model.predicted, fold=np.repeat(model.folds, 2)).filter(fold=1, user="2")
    by_item = cells.group_by("item", "position").agg(pl.mean("q"))
    own = (model.folds == 1) & (shown.features[:, 0] == 2)
    first = by_item.filter(position=0)["q"].mean()
    assert len(by_item.filter(position=0)) == 10
    gap = model.weights[1, 2] - model.weights[1, 1]
    assert log.walk(Random(), None).direct[own] == pytest.approx(2 * first + gap)


@pytest.mark.slow
def test_a_served_stores_log_finds_another_policys_value(films, serve, palate_cli, tmp_path):
    history, appeal = small_shop(films, 8)
    with palate.Engine(tmp_path / "shop", repeats="always", rest=0, explore=0.1) as engine:
        engine.import_events(history)
    other = palate.Engine(policy="popularity", repeats="always", rest=0)
    other.import_events(history)
    visit(serve().client, appeal, 12_000, 2, by_position)
    run = palate_cli("off-policy", "shop", "--policy", "popularity", "--freeze", "--json")
    (found,), truth = json.loads(run.stdout), true_value(other, appeal, 2, by_position)
    assert found["ips_low"] < truth < found["ips_high"]
    assert found["dr_low"] < truth < found["dr_high"] < found["logged"]
    assert run.stderr == ""


@quiet
@pytest.mark.parametrize("policy", ["bayes-mf", "top-clicked"])
def test_the_logging_policy_is_rebuilt_exactly_at_every_list(policy, films, tmp_path):
    """With filters, contexts, a changing catalogue, late feedback, and several lists in one commit."""
    rng, users, waiting = np.random.default_rng(0), films["user"].unique().sort()[:15], collections.deque()
    with palate.Engine(tmp_path, policy=policy) as engine:
        engine.import_events(films.head(2000))
        items = engine.items()["item"].to_list()
        for n in range(150):
            request = [
                {"k": 3},
                {"k": 2, "candidates": [*items[n : n + 9], "new"]},
                {"k": 4, "context": {"hour": n % 2}},
            ]
            steps = [operations.recommend(user, Request(**request[n % 3])) for user in rng.choice(users, 2)]
            if len(waiting) > 3:
                slate = waiting.popleft()
                steps.insert(0, recording.feedback(slate.id, slate.items[n % 3 :][:1], None, None))
            waiting += engine._transactions.commit_all(steps)[-2:]
            engine.put_items([{"item": waiting[-1].items[0], "available": n % 5 > 0}])
        found = estimate(engine, policy)
    assert (found["mean_weight"], found["max_weight"]) == pytest.approx((1, 1))
    assert found["ips"] == pytest.approx(found["logged"]) == pytest.approx(147 / 300, abs=0.17)


def served(lists, engine=None, **settings):
    engine = engine or palate.Engine(repeats="always", rest=0, **settings)
    engine.put_items([{"item": item} for item in "abcd"])
    for n in range(lists):
        slate = engine.recommend(n % 7, 1)
        if slate.items == ["a"] or n % 4 == 0:
            engine.feedback(slate.id, ratings={slate.items[0]: 5 if slate.items == ["a"] else 1})
    return engine


def test_unknown_propensities_are_refused_and_explore_cures_them():
    engine = served(50, policy="thompson")
    with pytest.raises(palate.DataError, match=r"50 lists have unknown propensities: thompson.*--explore 0.1"):
        estimate(engine)
    engine.configure(explore=0.3)
    served(3000, engine)
    with pytest.raises(palate.DataError, match="the 3,000 lists after them") as refusal:
        estimate(engine)
    since = str(refusal.value).split()[-1].rstrip(".")
    for reward, truth in ("click", (1 + 3 / 4) / 4), ("rating", (5 + 3 / 4) / 4):
        found = estimate(engine, since=since, reward=reward)
        assert found["ips_low"] < truth < found["ips_high"] < found["logged"]


def test_a_log_that_never_explored_gets_unclipped_estimates_and_a_warning():
    engine = served(0, policy="top-clicked")
    engine.record("founder", "a")
    with pytest.warns(palate.PalateWarning, match=r"Poor overlap.*average 0.25.*explore"):
        found = estimate(served(200, engine))
    assert (found["ips"], found["snips"], found["poor_overlap"]) == (0.25, 1, True)


@quiet
def test_expired_and_capped_lists_are_left_out_and_unanswered_ones_earn_nothing(tmp_path):
    with palate.Engine(tmp_path, policy="random", repeats="always", rest=0) as engine:
        served(40, engine).expire(0)
        with pytest.raises(palate.DataError, match="no lists"):
            estimate(tmp_path)
        slates = [engine.recommend("ada", 2) for _ in range(4)]
        engine.feedback(slates[0].id, slates[0].items[1:])
        engine.recommend("ada", 2, diversity=0.5)  # a random list, whose propensities are known
        engine.put_items([{"item": item, "brand": item} for item in slates[0].items])
        engine.recommend("ada", 2, cap={"brand": 1})  # those past its first place are not
    with pytest.warns(palate.PalateWarning, match="Left out 1 lists"):
        assert [estimate(tmp_path, positions=n)["ips"] for n in (1, 2)] == [0, 0.2]


@pytest.mark.parametrize("value", ["0", "1.2", "", "-0.1", "nan", "often"])
def test_a_bad_propensity_is_refused_with_its_line(value, tmp_path):
    (tmp_path / "log.csv").write_text(f"item_id,click,propensity_score\na,0,0.5\nb,1,1\nb,0,{value}\na,1,0.5\n")
    with pytest.raises(palate.DataError, match="line 4: the propensity"):
        estimate(tmp_path / "log.csv")


def test_a_log_as_people_save_it_gives_the_same(tmp_path):
    names = {"slate": "Request ID", "user": "customer_id", "item": "SKU", "position": "Rank", "click": "Clicked"}
    saved = LOG.with_columns(pl.col("position") + 1, click=pl.when("click").then(pl.lit("Yes")).otherwise(pl.lit("NO")))
    text = saved.rename(names | {"propensity": "chance"}).reverse().sort("Request ID").write_csv(separator=";")
    (tmp_path / "log.csv").write_text(text.replace(".", ","), "utf-16", newline="\r\n")
    with pytest.raises(palate.DataError, match=r"no column looks like the propensity.*--propensity-column"):
        estimate(tmp_path / "log.csv")
    found, clean = estimate(tmp_path / "log.csv", propensity="chance"), estimate(LOG)
    assert [found[key] for key in ("ips", "dr", "dm")] == pytest.approx([clean[key] for key in ("ips", "dr", "dm")])


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (LOG, {"policy": "oracle"}),
        (LOG, {"positions": 0}),
        (LOG, {"reward": "rating"}),
        (LOG, {"since": "2024-01-01"}),
        (LOG, {"rating": "click"}),
        (LOG.head(0), {}),
        (LOG.with_columns(position=0.5), {}),
        (LOG.with_columns(position=0), {}),
        (".", {}),
    ],
)
def test_what_cannot_be_estimated_is_refused(log, options):
    with pytest.raises(palate.PalateError):
        estimate(log, **options)
