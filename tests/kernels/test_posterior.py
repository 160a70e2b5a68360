import numpy as np

from palate.kernels.jit import pin
from palate.kernels.links import FeatureCapacity
from palate.kernels.rows import new_rows
from palate.policies.bayes_mf import posterior
from palate.policies.bayes_mf.feature_priors import new_priors


def new_side(rows, k):
    return pin(posterior.new_posterior(rows, 100, k, new_priors(rows, FeatureCapacity(), k, 1)))


def test_amending_a_long_row_gives_what_numpy_gives_for_all_its_cells():
    rng, k = np.random.default_rng(0), 6
    side, other = new_side(1, k), new_side(54, k)
    work = pin(posterior.new_workspace(54, k))
    other.mean[:, :k], other.variance[:, :k] = rng.normal(size=(54, k)), rng.random((54, k))
    weights, targets = rng.random(54), rng.normal(size=54)
    work.weights[:], work.weighted_targets[:] = weights, weights * targets
    posterior.rebuild(side, 0, other, np.arange(50, dtype=np.uint32), work)
    for cell in range(50, 54):
        assert posterior.can_update(side, 0)
        work.weights[0], work.weighted_targets[0] = weights[cell], weights[cell] * targets[cell]
        posterior.rank_one_update(side, 0, other, cell, work)
    work.prior[0], work.prior[1] = 2, 0.5
    posterior.solve_posterior(side, new_rows(1, 1), 0, k, 0.7, work)

    Y = other.mean[:, :k]
    A = Y.T @ (weights[:, None] * Y) + np.diag(weights @ other.variance[:, :k] + 2)
    np.testing.assert_allclose(side.mean[0, :k], np.linalg.solve(A, Y.T @ (weights * targets) + 1), atol=1e-5)
    np.testing.assert_allclose(side.variance[0, :k], 0.7 / A.diagonal(), rtol=1e-5)
    posterior.rank_one_update(side, 0, other, 0, work)
    assert not posterior.can_update(side, 0), "a tenth of 50 cells has been added"


def test_a_short_row_keeps_no_matrix():
    side, other = new_side(1, 6), new_side(54, 6)
    posterior.rebuild(side, 0, other, np.arange(31, dtype=np.uint32), pin(posterior.new_workspace(54, 6)))
    assert not posterior.can_update(side, 0)
    assert side.counters[0] == 0
