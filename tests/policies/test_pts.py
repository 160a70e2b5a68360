import numpy as np
import pytest
from scipy import stats

from palate.kernels.contract import new_interaction
from palate.policies import PTS, pts
from tests.support import STARS, Driver, dense, random_ratings


def taught(n):
    driver, ratings = Driver(PTS(factors=3, particles=6, prior=0.3)), random_ratings(n)
    for rating in ratings:
        driver.learn(*rating)
    return driver, *dense(ratings)


def user_posterior(V, means, counts):
    covariance = np.linalg.inv(V.T @ (counts[:, None] * V) / 0.5 + np.eye(3) / 0.3)
    return covariance @ (V.T @ (counts * means) / 0.5 + [3**0.5 / 0.3, 0, 0]), covariance


def test_a_particle_is_weighed_by_its_predictive_density():
    driver, means, counts = taught(100)
    expected = driver.state.weight.copy()
    for particle in range(6):
        V = driver.state.V[particle::6, :3].astype(float)
        mean, covariance = user_posterior(V, means[2], counts[2])
        expected[particle] *= stats.norm.pdf(4, mean @ V[5], np.sqrt(0.5 + V[5] @ covariance @ V[5]))
    pts.reweigh(driver.learner.pinned, new_interaction(STARS, 2, 5, 2, 4.0))
    np.testing.assert_allclose(driver.state.weight, expected / expected.sum(), rtol=1e-3)


def test_scores_are_draws_from_the_mixture_of_posteriors():
    driver, means, counts = taught(100)
    V = [driver.state.V[particle::6, :3].astype(float) for particle in range(6)]
    expected = driver.state.weight @ [v @ user_posterior(v, means[2], counts[2])[0] for v in V]
    draws = [driver.score(2, range(12), seed) for seed in range(4000)]
    np.testing.assert_allclose(np.mean(draws, axis=0), expected, atol=0.06)


@pytest.mark.parametrize("steps", [40, pts.JOURNAL + 500])
def test_copying_by_the_journal_copies_the_whole_particle(steps):
    driver = Driver(PTS(factors=3, particles=6), users=300, items=300, pairs=steps + 100)
    rng = np.random.default_rng(0)
    for step, rating in enumerate(random_ratings(steps + 100, 300, 300)):
        driver.learn(*rating)
        if step >= steps:
            source, target = rng.choice(6, 2, replace=False)
            pts.copy_particle(driver.learner.pinned, source, target)
            for factors in driver.state.U, driver.state.V:
                np.testing.assert_array_equal(factors[source::6], factors[target::6])


def test_resampling_gives_offspring_in_proportion_to_weight():
    driver, *_ = taught(50)
    before = driver.state.U.reshape(12, 6, -1).copy()
    driver.state.weight[:] = [0, 4 / 6, 0, 0, 2 / 6, 0]
    pts.resample(driver.learner.pinned)
    after = driver.state.U.reshape(12, 6, -1)
    assert [sum((after[:, p] == before[:, parent]).all() for p in range(6)) for parent in (1, 4)] == [4, 2]
