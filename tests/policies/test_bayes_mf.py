import numpy as np
import polars as pl
import pytest

import palate
from palate.policies import BayesMF
from palate.policies.bayes_mf import rating_model
from tests.support import STARS, Driver, dense, random_ratings


def prior_bias(side, born):
    bias, _, x, xx, cross, _ = side.moments
    return bias + (cross - bias * x) / (xx - x * x + 0.1) * (np.log1p(born / 100) - x)


def posterior(side, row, other, stars, seen, error):
    """One row's variational update, with the coordinate that is always 1 taken out by hand."""
    free = [side.bias, *range(2, 16)]
    Y, targets = other.mean[seen][:, free].astype(float), stars[seen] - 3 - other.mean[seen, 1 - side.bias]
    factor = error / max(side.moments[rating_model.FACTOR2], 1 / 5) * (1 + 0.15 * np.arange(14))
    precision = np.r_[error / side.moments[rating_model.SPREAD], factor]
    mean = np.r_[prior_bias(side, side.born[row]), side.seeds[side.born[row] % 256, 2:]]
    A = Y.T @ Y + np.diag(other.variance[seen][:, free].sum(0) + precision)
    return free, np.linalg.solve(A, Y.T @ targets + precision * mean), error / A.diagonal()


def test_a_rating_solves_the_posterior_of_its_user_and_then_its_item():
    driver, ratings = Driver(BayesMF(revisits=0)), random_ratings(150)
    for rating in ratings[:100]:
        driver.learn(*rating, bulk=True)
    driver.policy.fit(driver.learner.pinned, STARS)
    state = driver.state
    for n, (user, item, rating) in enumerate(ratings[100:], 101):
        items_before = state.items.posterior._replace(
            mean=state.items.posterior.mean.copy(), variance=state.items.posterior.variance.copy()
        )
        means, counts = dense(ratings[:n])
        if means[user, item] == dense(ratings[: n - 1])[0][user, item]:
            ratings[n - 1] = (user, item, rating := rating % 5 + 1)
            means, counts = dense(ratings[:n])
        driver.learn(user, item, rating)
        for side, row, other, stars, seen in (
            (state.users, user, items_before, means[user], counts[user] > 0),
            (state.items, item, state.users.posterior, means[:, item], counts[:, item] > 0),
        ):
            free, mean, variance = posterior(side, row, other, stars, seen, state.variances[0])
            np.testing.assert_allclose(side.posterior.mean[row, free], mean, atol=1e-4)
            np.testing.assert_allclose(side.posterior.variance[row, free], variance, rtol=1e-4)


def test_an_unrated_item_scores_its_mean_plus_optimism():
    driver = Driver(BayesMF(exploration=2))
    for user, item in np.ndindex(11, 12):
        driver.learn(user, item, 1 + (user * item) % 5)
    driver.learn(11, 0, 4)
    P, Q = driver.state.users.posterior, driver.state.items.posterior
    expected = 3 + Q.mean @ P.mean[11] + 2 * np.sqrt(Q.variance[:, 1])
    np.testing.assert_allclose(driver.score(11, range(1, 12)), expected[1:], atol=1e-5)


def test_optimism_stops_at_the_top_of_the_scale():
    driver = Driver(BayesMF())
    for user in range(1, 12):
        driver.learn(user, 1, 5)
    for _ in range(50):
        driver.learn(0, 0, 5)
        driver.learn(0, 3, 4)
    favourite, promising, unrated, second_best = driver.score(0, [0, 1, 2, 3])
    assert favourite > max(promising, unrated)
    assert second_best < min(promising, unrated)


@pytest.mark.parametrize("imported", [True, False])
def test_priors_and_variances_are_learned_from_the_data(imported):
    rng = np.random.default_rng(0)
    stars = 3.4 + rng.normal(0, 0.6, (600, 1)) + rng.normal(0, 0.2, 600) + rng.normal(0, 0.5, (600, 600))
    driver = Driver(BayesMF(), 600, 600, 40_000)
    for user, item in zip(*np.divmod(rng.choice(600 * 600, 40_000, replace=False), 600), strict=True):
        driver.learn(user, item, stars[user, item], bulk=imported)
    if imported:
        driver.policy.fit(driver.learner.pinned, STARS)
    spreads = driver.state.users.moments[rating_model.SPREAD], driver.state.items.moments[rating_model.SPREAD]
    np.testing.assert_allclose(
        np.sqrt([*spreads, driver.state.variances[rating_model.ERROR]]), [0.6, 0.2, 0.5], rtol=0.2
    )


@pytest.mark.parametrize("objective", ["rating", "click"])
def test_a_new_users_next_list_reflects_their_ratings(objective):
    rows = [
        (user, f"{genre}{n}", 5 if (genre == "x") == user % 2 else 1)
        for user in range(40)
        for genre in "xy"
        for n in range(8)
    ]
    engine = palate.Engine(objective=objective)
    engine.import_events(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    for user, genre, other in ("ada", "x", "y"), ("bob", "y", "x"):
        slate = engine.recommend(user, 2, candidates=["x0", "y0"])
        engine.feedback(slate.id, ratings={f"{genre}0": 5, f"{other}0": 1})
        assert {item[0] for item in engine.recommend(user, 5).items} == {genre}


@pytest.mark.slow
@pytest.mark.parametrize("rating", [0, 5, -1e8])
@pytest.mark.parametrize("objective", ["rating", "click"])
def test_constant_ratings_leave_scores_finite(rating, objective):
    engine = palate.Engine(objective=objective)
    for user, item in np.ndindex(60, 40):
        engine.record(user, item, rating)
    assert np.isfinite(engine.recommend("new", 40).scores).all()
