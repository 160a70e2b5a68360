import numpy as np

from palate.kernels.jit import pin
from palate.kernels.lanes import vectors
from palate.kernels.links import shared_traits
from palate.kernels.rows import new_rows
from palate.policies.bayes_mf import feature_priors
from palate.policies.feature_vocabulary import Vocabulary

N, K = 400, 3
RNG = np.random.default_rng(0)
ROWS = {row: {"colour": f"c{RNG.integers(5)}", "tags": f"t{RNG.integers(6)}|t{RNG.integers(6)}"} for row in range(N)}


def described():
    vocabulary = Vocabulary()
    given = vocabulary.describe(ROWS, {"colour": "category", "tags": "list"})
    state, mean, met = (
        pin(feature_priors.new_priors(N, vocabulary.capacity(2 * len(given.attribute)), K, 1)),
        vectors(N, K),
        new_rows(N, 1),
    )
    X = np.zeros((N, len(vocabulary.traits)))
    for row in range(N):
        feature_priors.redescribe(state, given, row, mean, met)
        X[row, given.cells.columns[slice(*given.cells.starts[row : row + 2])]] = 1
    return vocabulary, state, mean, met, X


def learned(reports, weights):
    vocabulary, state, mean, met, X = described()
    state.weight[:, :K], state.weighted_target[:, :K], state.most_variance[:] = weights, weights * reports, 0.05
    state.totals[:, :K] = weights.sum(axis=0), (weights * reports).sum(axis=0)
    state.counters[feature_priors.SAVED] = 10**6
    feature_priors.revisit_traits(state, mean, met)
    return vocabulary, state, mean, met, X


def test_the_effects_are_a_weighted_ridge_regression_with_a_free_intercept():
    X, weights = described()[-1], np.random.default_rng(1).uniform(0.5, 2, (N, K))
    reports = 3 + X @ RNG.normal(size=(X.shape[1], K)) + RNG.normal(0, 0.3, (N, K))
    _, state, mean, _, _ = learned(reports, weights)
    for a in range(K):
        Z, ridge = np.column_stack([X, np.ones(N)]), np.append(1 / state.prior_variance[state.links.attribute, a], 0)
        effects = np.linalg.solve((Z.T * weights[:, a]) @ Z + np.diag(ridge), Z.T @ (weights * reports)[:, a])[:-1]
        np.testing.assert_allclose(state.effect[:, a], effects, atol=2e-3)
        np.testing.assert_allclose(mean[:, a], X @ effects - (X @ effects).mean(), atol=5e-3)


def test_traits_that_say_nothing_mostly_get_no_effect_at_all():
    noise = (np.random.default_rng(seed).normal(3, 1, (N, K)) for seed in range(20))
    assert sum(learned(reports, np.ones((N, K)))[1].effect.any() for reports in noise) <= 5


def test_a_changed_row_takes_its_new_traits_and_loses_the_old():
    X = described()[-1]
    vocabulary, state, mean, met, _ = learned(X @ RNG.normal(size=(X.shape[1], K)), np.ones((N, K)))
    feature_priors.redescribe(
        state, vocabulary.describe({0: ROWS[1]}, {"colour": "category", "tags": "list"}), 0, mean, met
    )
    assert mean[1].any()
    np.testing.assert_allclose(mean[0], mean[1], atol=1e-4)


def test_shared_traits_are_a_tfidf_cosine():
    _, state, _, _, X = described()
    V, found = X * np.log((1 + N) / X.sum(axis=0)), np.zeros(N)
    shared_traits(state.links, 7, found)
    np.testing.assert_allclose(found, V @ V[7] / np.linalg.norm(V, axis=1) / np.linalg.norm(V[7]), atol=1e-6)
