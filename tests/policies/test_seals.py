import numpy as np
import pytest

from palate.policies import Greedy, SeALS
from tests.support import Driver, dense, random_ratings


def als_wr(ratings, known, Y, regularization):
    """Algorithm 6, for one side."""
    return np.array(
        [
            np.linalg.solve(
                Y[seen].T @ Y[seen] + regularization * seen.sum() * np.eye(Y.shape[1]), Y[seen].T @ row[seen]
            )
            for row, seen in zip(ratings, known, strict=True)
        ]
    )


@pytest.mark.parametrize("factors", [3, 20])
def test_each_period_ends_with_one_pass_of_als_wr(factors):
    driver, ratings = Driver(SeALS(factors=factors, period=150, alpha=30)), random_ratings(150)
    for rating in ratings[:-1]:
        driver.learn(*rating)
    assert not driver.state.U.any()
    V = driver.state.V[:, :factors].astype(float)
    driver.learn(*ratings[-1])

    means, counts = dense(ratings)
    U = als_wr(means, counts > 0, V, 0.15)
    V = als_wr(means.T, counts.T > 0, U, 0.15)
    np.testing.assert_allclose([driver.score(user, range(12)) for user in range(12)], U @ V.T, atol=1e-3)
    assert driver.epsilon == pytest.approx(30 / 151)


def test_a_mini_batch_updates_its_share_of_the_rows():
    driver = Driver(SeALS(period=150, share=0.25))
    for rating in random_ratings(150):
        driver.learn(*rating)
    assert driver.state.U.any(axis=1).sum() == 3


def test_greedy_never_explores():
    driver = Driver(Greedy())
    driver.score(0, [0])
    assert driver.epsilon == 0
