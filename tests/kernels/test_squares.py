import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from palate.kernels import batched_cholesky, conjugate, least_squares
from palate.kernels.draws import stream
from palate.kernels.lanes import vectors
from palate.kernels.sparse import sparse
from palate.kernels.threads import workers


def problem(k, n, seed):
    """A system filled by the kernels, and the same A and b from numpy."""
    rng = np.random.default_rng(seed)
    y = vectors(50, k)
    y[:, :k] = rng.normal(size=(50, k))
    rows = rng.integers(50, size=n).astype(np.uint32)
    weights, targets = rng.random(n, np.float32), rng.normal(size=n).astype(np.float32)
    precision, mean = rng.uniform(1, 3, k), rng.normal(size=k)
    system = least_squares.new_system(k)
    least_squares.accumulate(system, y, rows, weights, weights * targets)
    for a in range(k):
        least_squares.add_prior(system, a, precision[a], mean[a])
    Y = y[rows, :k].astype(float)
    return (
        system,
        Y.T @ (weights[:, None] * Y) + np.diag(precision),
        Y.T @ (weights * targets) + precision * mean,
    )


@given(st.integers(1, 70), st.integers(0, 200), st.integers(0, 99))
def test_solve_agrees_with_numpy(k, n, seed):
    system, A, b = problem(k, n, seed)
    x = vectors(1, k)[0]
    least_squares.solve(system, k, x)
    np.testing.assert_allclose(x[:k], np.linalg.solve(A, b), atol=2e-4)
    assert not x[k:].any()


@given(st.integers(1, 70))
def test_dot_agrees_with_numpy(k):
    a = vectors(2, k)
    a[:, :k] = np.random.default_rng(k).normal(size=(2, k))
    assert least_squares.dot(a, 0, a, 1) == pytest.approx(a[0] @ a[1], abs=1e-5)


def test_a_fixed_coordinate_stays_at_its_mean_and_the_rest_adapt():
    system, A, b = problem(5, 40, 0)
    least_squares.add_prior(system, 1, least_squares.FIXED, 1.0)
    x, free = vectors(1, 5)[0], [0, 2, 3, 4]
    least_squares.solve(system, 5, x)
    assert x[1] == 1
    np.testing.assert_allclose(x[free], np.linalg.solve(A[np.ix_(free, free)], (b - A[:, 1])[free]), atol=1e-5)


def test_variance_along_agrees_with_numpy():
    system, A, _ = problem(20, 30, 1)
    y, work = vectors(2, 20)
    y[:20] = np.arange(20) / 10
    least_squares.eliminate(system, 20, work)
    assert least_squares.variance_along(system, 20, y, work) == pytest.approx(y[:20] @ np.linalg.solve(A, y[:20]), 1e-4)


def test_samples_have_the_posterior_mean_and_covariance():
    system, A, b = problem(3, 4, 2)
    draws, rng = vectors(20_000, 3), stream(0)
    for draw in draws:
        least_squares.sample(system.copy(), 3, draw, rng)
    np.testing.assert_allclose(draws[:, :3].mean(0), np.linalg.solve(A, b), atol=0.02)
    np.testing.assert_allclose(np.cov(draws[:, :3].T), np.linalg.inv(A), atol=0.015)


@pytest.mark.parametrize("k", [3, 16, 17, 32, 33])
def test_dots_agrees_with_numpy(k):
    a, rows, out = vectors(5, k), np.array([4, 0, 2]), np.zeros(3)
    a[:, :k] = np.random.default_rng(k).normal(size=(5, k))
    least_squares.dots(a, 1, a, rows, out)
    assert out == pytest.approx(a[rows] @ a[1], abs=1e-5)


@given(st.integers(1, 20), st.integers(1, 16))
def test_systems_solved_abreast_are_each_solved(k, count):
    rng, batch, X, expected = np.random.default_rng(k), batched_cholesky.new_batch(k), vectors(count, k), []
    for lane in range(count):
        Y, system = rng.normal(size=(k + 3, k)), least_squares.new_system(k)
        system[:k, :k], system[-1, :k] = Y.T @ Y, Y[0]
        batched_cholesky.enter(batch, lane, system, k, 0.5)
        expected.append(np.linalg.solve(Y.T @ Y + 0.5 * np.eye(k), Y[0]))
    batched_cholesky.solve_batch(batch, k, X, np.arange(count, dtype=np.uint32)[::-1].copy())
    np.testing.assert_allclose(X[::-1, :k], expected, atol=1e-4)


@given(st.integers(1, 40), st.integers(0, 30))
def test_conjugate_gradients_take_the_best_point_that_their_steps_span(k, cells):
    rng, X, Y = np.random.default_rng(k), vectors(1, k), vectors(30, k)
    X[:, :k], Y[:, :k], w = rng.normal(size=(1, k)), rng.normal(size=(30, k)), rng.uniform(1, 5, cells)
    x, y = X[0, :k].astype(float), Y[:, :k].astype(float)
    A, b = y.T @ y + y[:cells].T * w @ y[:cells] + 7 * np.eye(k), w @ y[:cells]
    span = np.linalg.qr(
        np.transpose([np.linalg.matrix_power(A / 99, n) @ (b - A @ x) for n in range(conjugate.STEPS)])
    )[0]
    with workers(1) as spread:
        conjugate.improve_rows(X, Y, sparse(np.array([0, cells]), np.arange(cells), w, w), np.array([7.0]), spread)
    np.testing.assert_allclose(X[0, :k], x + span @ np.linalg.solve(span.T @ A @ span, span.T @ (b - A @ x)), atol=1e-3)
