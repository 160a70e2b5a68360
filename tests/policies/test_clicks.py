import numpy as np
import polars as pl
import pytest
from scipy import stats

import palate
from palate.data.matrix import rating_matrix
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED
from palate.policies import BayesMF, CascadeTS, CoRating, DualMF, SVDPlusMinus, TopClicked
from palate.policies.base import Learner, Task
from palate.policies.bayes_mf import click, click_likelihood
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.list_world import CLICK_MODELS, ListWorld
from palate.simulation.world import Rules
from tests.support import STARS, Driver, learned, logged

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, (12, 12))
CLICKS, SKIPS = RNG.poisson(0.7, (2, 12, 12))


def shown(policy, **options):
    driver = Driver(policy, **options)
    for user, item in np.ndindex(12, 12):
        for outcome in [CLICKED] * CLICKS[user, item] + [SKIPPED] * SKIPS[user, item]:
            driver.learn(user, item, RATINGS[user, item] if outcome == CLICKED else np.nan, outcome=outcome)
    return driver


def test_click_counters_follow_their_beta_posterior():
    a, b = CLICKS.sum(0) + 1, SKIPS.sum(0) + 5
    np.testing.assert_allclose(shown(TopClicked()).score(0, range(12)), a / (a + b), rtol=1e-6)
    driver = shown(CascadeTS(prior_skips=5))
    assert (
        stats.kstest([driver.score(0, [3], seed)[0] for seed in range(3000)], stats.beta(a[3], b[3]).cdf).pvalue > 0.01
    )


RATE, EITHER, RATED = (CLICKS + 0.5) / (CLICKS + SKIPS + 1), CLICKS + SKIPS > 0, CLICKS > 0


@pytest.mark.parametrize(
    ("policy", "terms"),
    [
        (DualMF, [(2 * RATED, RATINGS), (EITHER, np.log2(1 + 32 * RATE))]),
        (CoRating, [(5 * RATED, RATINGS), (EITHER, 1 + 4 * RATE)]),
        (SVDPlusMinus, [(RATED, RATINGS)]),
    ],
)
def test_the_thesis_policies_minimise_their_objectives(policy, terms):
    driver = shown(policy(factors=3, regularization=0.5))
    driver.policy.refit(driver.state, passes=500)
    U, V, Y = (table[:, :4].astype(float) for table in (driver.state.users, driver.state.items, driver.state.traces))
    C = ((CLICKS - SKIPS) / (CLICKS + SKIPS).sum(1, keepdims=True))[:, : len(Y)]
    implicit, scores = C @ Y, np.array([driver.score(user, range(12)) for user in range(12)])
    tastes = U + implicit
    np.testing.assert_allclose(
        scores, driver.policy.level + tastes[:, :1] + V[:, 0] + tastes[:, 1:] @ V[:, 1:].T, atol=1e-4
    )
    constant = (U * implicit + (implicit**2 - C**2 @ Y**2) / 2)[:, 1:].sum(1, keepdims=True)
    errors = sum(weight * (target - scores - constant) for weight, target in terms)
    np.testing.assert_allclose(errors.T @ np.c_[np.ones(12), tastes[:, 1:]], 0.5 * V, atol=0.02)


def test_skips_move_a_hidden_rating_by_bayes_rule():
    counts, levels = click_likelihood.new_click_counts(), np.arange(1, 6)
    prior, chance = stats.norm.pdf(levels, 3.8, 0.9), counts.clicked / counts.shown
    before, after = (
        stats.rv_discrete(values=(levels, p / p.sum())) for p in (prior, prior * chance * (1 - chance) ** 3)
    )
    expected = after.mean() - before.mean(), after.var() / before.var()
    assert click_likelihood.hidden_rating(counts, 3.8, 0.81, 1.0, 3.0) == pytest.approx(expected)


@pytest.mark.parametrize("click_model", CLICK_MODELS)
def test_the_click_model_is_inferred_for_the_ratings_that_get_shown(click_model, films):
    truth = rating_matrix(films)
    world = ListWorld(GroundTruth(truth, Rules("lists", 30_000, click_model=click_model)), 0)
    learner = Learner(BayesMF(), Task(150, len(truth.items), world.pairs, 0))
    for _ in range(200):
        world.advance(learner, 150)
    counts = learner.state.click_model
    np.testing.assert_allclose((counts.clicked / counts.shown)[3:], CLICK_MODELS[click_model][3:], atol=0.07)


def test_a_click_objective_row_solves_its_normal_equations():
    driver, used = shown(BayesMF(factors=3), objective="click"), RNG.random((12, 12)) < 0.3
    for user, item in zip(*np.nonzero(used), strict=True):
        driver.learn(user, item, np.nan, bulk=True, outcome=OUTSIDE)
    driver.learner.fit(STARS)
    state = driver.learner.pinned
    P, Q = (side.posterior.mean[:, :4].astype(float) for side in (state.users, state.items))
    click.refit_row(state, STARS, state.users, state.items, 2)

    g, fullness, h = (Q @ P[2]).clip(0, 0.5), np.sqrt(used.mean() / 0.02), used[2].sum()
    precision, zero = 1.5 / (g * (1 - g) + 0.07), 3.5 * fullness * h / (h + 0.15 * 12)
    liking = np.where(RATED[2], ((RATINGS[2] - 1.5) / 2.5).clip(0, 1), 1)
    as_history = 10 * used[2] + 10 * RATED[2]
    weights = precision * (CLICKS + SKIPS)[2] / (1 + 4 * h / (h + 0.15 * 12)) + as_history + zero
    pulls = precision * CLICKS[2] * (0.5 + (2.0 ** RATINGS[2] - 1) / 64) + as_history * liking
    prior = np.r_[6, [20 + 0.2 * (EITHER & ~used)[2].sum() + 0.009 * fullness * (10 * h + 12 * zero)] * 3]
    expected = np.linalg.solve(Q.T @ (weights[:, None] * Q) + np.diag(prior), Q.T @ pulls + [6, 0, 0, 0])
    np.testing.assert_allclose(state.users.posterior.mean[2, :4], expected, atol=1e-4)


def test_the_gramian_is_exact_after_every_event():
    driver, rng = Driver(BayesMF(factors=3), objective="click"), np.random.default_rng(1)
    for outcome in rng.choice([OUTSIDE, CLICKED, SKIPPED], 200):
        driver.learn(*rng.integers(12, size=2), np.nan, outcome=outcome)
        for side in driver.state.users, driver.state.items:
            X = side.posterior.mean[:, :4].astype(float)
            np.testing.assert_allclose(side.gram[:, :4], X.T @ (side.counted[:, None] * X), atol=1e-9)


@pytest.mark.parametrize(("place", "position"), [("top", 0), ("bottom", 2)])
def test_where_an_untried_item_is_explored(place, position):
    driver = Driver(
        BayesMF(explore_at=place, exploration=5 if place == "bottom" else 1.25), 300, 12, 3000, objective="click"
    )
    for user, item in np.ndindex(300, 4):
        driver.learn(user, item, np.nan, outcome=CLICKED if user % 10 < (5, 4, 2, 2)[item] else SKIPPED)
    assert np.argsort(-driver.score(299, range(5), k=3))[:3].tolist().index(4) == position


def tiny_store(**settings):
    """Three dozen users of two tastes, with clicks alone."""
    rng = np.random.default_rng(0)
    rows = [(user, f"{'xy'[user % 2]}{item}") for user in range(36) for item in rng.choice(12, 5, replace=False)]
    engine = palate.Engine(**settings)
    engine.import_events(pl.DataFrame(rows, ["user", "item"], orient="row"))
    return engine


def test_a_tiny_store_of_clicks_is_personal_before_any_feedback():
    engine = tiny_store()
    assert np.mean([item[0] == "xy"[user % 2] for user in range(36) for item in engine.recommend(user, 4).items]) > 0.95


@pytest.mark.parametrize("taste", "xy")
def test_a_new_users_second_list_reflects_their_first_click(taste):
    engine = tiny_store()
    engine.feedback(engine.recommend("ada", 1, candidates=[f"{taste}0"]).id, clicked=[f"{taste}0"])
    assert {item[0] for item in engine.recommend("ada", 3).items} == {taste}


@pytest.mark.parametrize("policy", ["bayes-mf", "top-clicked"])
def test_similar_items(policy):
    engine = tiny_store(policy=policy)
    similar = engine.similar("x0", 4, exclude=["x1"])["item"].to_list()
    assert {item[0] for item in similar} == {"x"}
    assert not {"x0", "x1"} & set(similar)
    assert engine.similar("unknown", 3)["score"].to_list() == [0] * 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_late_item_gets_a_trial_and_rises_only_if_it_is_good(films, seed):
    engine, rng, shows = palate.Engine(), np.random.default_rng(seed), []
    engine.import_events(films)
    catalogue = [*films["item"].unique().sort(), "good", "poor"]
    for visitor in range(1500):
        slate = engine.recommend(visitor, 5, candidates=catalogue)
        chances = [{"good": 0.6, "poor": 0.01}.get(item, 0.25) for item in slate.items]
        engine.feedback(
            slate.id, clicked=[item for item, p in zip(slate.items, chances, strict=True) if rng.random() < p][:1]
        )
        shows.append(["good" in slate.items, "poor" in slate.items])
    assert np.any(shows, axis=0).all()
    assert np.mean(shows[-300:], axis=0) == pytest.approx([1, 0], abs=0.05)


def test_kinds_have_weights_and_a_low_rating_is_no_endorsement():
    rows = [(user, *event) for user in range(20) for event in (("bought", "purchase", None), ("viewed", "view", None))]
    rows += [(user, item, "rating", rating) for user in range(20) for item, rating in (("loved", 5), ("hated", 1))]
    engine = palate.Engine(weights={"purchase": 4, "view": 0.1})
    engine.import_events(pl.DataFrame(rows, ["user", "item", "kind", "rating"], orient="row"))
    assert engine.recommend("stranger").items == ["bought", "loved", "viewed", "hated"]


@pytest.mark.parametrize(
    ("policy", "counted"),
    [
        ("top-clicked", ["items.clicks", "items.skips"]),
        ("bayes-mf", ["pairs"]),
        ("dual-mf", ["tallies.clicks", "tallies.skips"]),
    ],
)
def test_late_and_repeated_feedback_counts_as_if_it_had_come_at_once(policy, counted):
    def after(*reports):
        engine = tiny_store(policy=policy)
        slate = engine.recommend("ada", 2)
        for report in reports:
            engine.feedback(slate.id, **report(slate.items[1]))
        return [learned(engine)[f"policy.{name}"] for name in counted]

    nothing, click, rating = (
        (lambda item: {}),
        (lambda item: {"clicked": [item]}),
        (lambda item: {"ratings": {item: 5}}),
    )
    assert after(nothing, click, click, rating, nothing, rating) == after(rating) != after(nothing)


def test_a_reserved_share_of_random_lists_is_in_the_propensities():
    engine = tiny_store(explore=0.3)
    slates = [logged(engine, engine.recommend("ada", 2, candidates=["x0", "x1", "y0"]))[0] for _ in range(5000)]
    for position in 0, 1:
        chances = {slate.items[position]: slate.propensities[position] for slate in slates}
        assert sorted(chances.values()) == pytest.approx([0.1, 0.1, 0.8])
        assert chances == pytest.approx(
            {item: np.mean([s.items[position] == item for s in slates]) for item in chances}, abs=0.02
        )
