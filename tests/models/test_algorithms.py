"""Each algorithm against its equations, written out in plain numpy."""

import itertools
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

import palate
from palate import models
from palate.kernels.lanes import vectors
from palate.kernels.sparse import sparse
from palate.models.algorithms import bpr, cofirank, nmf, sgd, svdpp, xclimf

RNG = np.random.default_rng(0)
USERS, ITEMS = 30, 20
SEEN = RNG.random((USERS, ITEMS)) < 0.5
STARS = RNG.integers(1, 6, SEEN.shape) * SEEN
MEAN, DEVIATION = STARS[SEEN].mean(), STARS[SEEN].std()
Z = (STARS - MEAN) / DEVIATION * SEEN
U, V = np.nonzero(SEEN)
EVENTS = pl.DataFrame({"user": U + 100, "item": V + 100, "rating": STARS[SEEN]})
CLICKS = EVENTS.drop("rating")
CELLS = sparse(np.searchsorted(U, np.arange(USERS + 1)), V, Z[SEEN], RNG.uniform(0.5, 1.5, len(U)))


def scores(model):
    return model._fitted.scores(np.arange(USERS, dtype=np.uint32))[:, :ITEMS]


def factors(model, k):
    return (model._fitted.parameters[name][:-1, :k].astype(float) for name in "PQ")


def random_rows(n, k=20):
    rows = vectors(n, k)
    rows[:, :k] = np.random.default_rng(n).normal(0, 0.3, (n, k))
    return rows


def ridge_biases(regularization):
    X = np.hstack([np.eye(USERS)[U], np.eye(ITEMS)[V]])
    b = np.linalg.solve(X.T @ X + regularization * np.eye(USERS + ITEMS), X.T @ Z[SEEN])
    return b[:USERS, None] + b[USERS:]


def test_bias_is_ridge_regression():
    np.testing.assert_allclose(scores(models.Bias(regularization=3).fit(EVENTS)), ridge_biases(3), atol=1e-3)
    assert models.Bias(user=False, item=False).fit(EVENTS).predict(100, 100) == pytest.approx(MEAN)
    item_means = models.Bias(mean=False, user=False, regularization=1e-3).fit(EVENTS).predict(100, range(100, 120))
    np.testing.assert_allclose(item_means, STARS.sum(0) / SEEN.sum(0), atol=1e-3)


def test_als_ends_where_its_gradient_is_zero():
    P, Q = factors(models.ALS(factors=3, regularization=0.1, ridge=0.5, epochs=300).fit(EVENTS), 5)
    errors = (Z - P @ Q.T) * SEEN
    for X, pull, n, bias in (P, errors @ Q, SEEN.sum(1), 0), (Q, errors.T @ P, SEEN.sum(0), 1):
        np.testing.assert_allclose(pull[:, 2:], (0.1 * n + 0.5)[:, None] * X[:, 2:], atol=2e-3)
        np.testing.assert_allclose(pull[:, bias], 4 * X[:, bias], atol=2e-3)
    assert np.abs(P[:, 2:]).max() > 0.1


def test_pmf_ends_at_its_posterior_mode():
    P, Q = factors(models.PMF(factors=3, regularization=2, epochs=300).fit(EVENTS), 3)
    np.testing.assert_allclose(((Z - P @ Q.T) * SEEN) @ Q, 2 * P, atol=2e-3)
    assert np.abs(P).max() > 0.1


def test_ials_ends_where_its_gradient_is_zero():
    counts = STARS[SEEN]
    model = models.IALS(factors=3, confidence=4, regularization=0.01, epochs=200).fit(CLICKS.with_columns(plays=counts))
    (P, Q), weights = factors(model, 3), 4 * np.log2(1 + STARS / np.median(counts))
    pull = (weights * (1 - P @ Q.T) - P @ Q.T).T @ P
    np.testing.assert_allclose(pull, 0.01 * (USERS + 1 + weights.sum(0))[:, None] * Q, atol=1e-3)


def test_ease_is_its_closed_form():
    inverse = np.linalg.inv(SEEN.T.astype(float) @ SEEN + 7 * np.eye(ITEMS))
    expected = SEEN @ (np.eye(ITEMS) - inverse / inverse.diagonal())
    np.testing.assert_allclose(scores(models.EASE(regularization=7).fit(CLICKS)), expected, atol=1e-5)


@pytest.mark.parametrize("k", [3, 12])
def test_svd_truncates_the_matrix_filled_with_zeros(k):
    left, values, right = np.linalg.svd(STARS)
    expected = (left[:, :k] * values[:k] @ right[:k] - MEAN) / DEVIATION
    np.testing.assert_allclose(scores(models.SVD(factors=k).fit(EVENTS)), expected, atol=1e-3)


@pytest.mark.parametrize("model", [models.UserKNN, models.ItemKNN])
@pytest.mark.parametrize(
    ("similarity", "rated"), [("pearson", True), ("cosine", True), ("cosine", False), ("jaccard", False)]
)
def test_neighbours_follow_their_formula(model, similarity, rated):
    baseline = ridge_biases(5) * rated
    flip = np.transpose if model is models.ItemKNN else np.asarray
    known, evidence = flip(SEEN) * 1.0, flip((Z - baseline) * SEEN if rated else SEEN * 1.0)
    x, shared = flip(STARS) if (similarity, rated) == ("cosine", True) else evidence, known @ known.T
    S = {
        "pearson": x @ x.T / np.sqrt((x**2 @ known.T) * (known @ x.T**2) + 1e-30) * (shared > 1),
        "cosine": x @ x.T / np.outer(*[np.linalg.norm(x, axis=1)] * 2),
        "jaccard": shared / (known.sum(1) + known.sum(1)[:, None] - shared),
    }[similarity] * (shared / (shared + 3) * (1 - np.eye(len(x))))
    count = 5 if rated else 40  # binary data has ties at any cut
    S = np.where((S > 0) & (np.argsort(np.argsort(-S)) < count), S, 0)
    expected = baseline + flip(S**2 @ evidence / (S**2 @ known + 0.1) if rated else S @ evidence)
    fitted = model(similarity=similarity, neighbours=count, shrinkage=3, damping=0.1).fit(EVENTS if rated else CLICKS)
    np.testing.assert_allclose(scores(fitted), expected, atol=1e-3)


def test_a_list_is_filled_by_popularity_where_neighbours_run_out():
    rows = [("ada", "a"), ("bob", "a"), ("bob", "b")] + [
        (f"{item}{n}", item) for item, users in zip("cdef", (4, 3, 2, 1), strict=True) for n in range(users)
    ]
    model = models.ItemKNN().fit(pl.DataFrame(rows, ["user", "item"], orient="row"))
    assert model.recommend("ada", 4)["item"].to_list() == [*"bcde"]


def test_sgd_takes_the_textbook_step():
    P, Q, masks = random_rows(USERS), random_rows(ITEMS), np.ones((3, 32), np.float32)
    masks[0], p, q = 0.1, P.astype(float), Q.astype(float)
    sgd.descend(P, Q, U.astype(np.uint32), *CELLS[1:], 0.05, masks)
    for u, i, r, w in zip(U, *CELLS[1:], strict=True):
        e = r - p[u] @ q[i]
        p[u], q[i] = p[u] + 0.05 * w * (e * q[i] - 0.1 * p[u]), q[i] + 0.05 * w * (e * p[u] - 0.1 * q[i])
    np.testing.assert_allclose(P @ Q.T, p @ q.T, atol=1e-4)


def test_svdpp_equals_a_step_on_every_y_for_each_rating():
    P, Q, Y, masks = random_rows(USERS), random_rows(ITEMS), random_rows(ITEMS + 1), np.ones((4, 32), np.float32)
    masks[0], (p, q, y) = 0, (X.astype(float) for X in (P, Q, Y))
    svdpp.descend(P, Q, Y, CELLS, np.arange(USERS), 0.02, masks, vectors(3, 20))
    for u, i, r, w in zip(U, *CELLS[1:], strict=True):
        rated = np.flatnonzero(SEEN[u])
        z = p[u] + y[rated].sum(0) / np.sqrt(len(rated))
        step = 0.02 * w * (r - z @ q[i])
        p[u], y[rated], q[i] = p[u] + step * q[i], y[rated] + step * q[i] / np.sqrt(len(rated)), q[i] + step * z
    for fast, plain in (P, p), (Q, q), (Y, y):
        np.testing.assert_allclose(fast, plain, atol=1e-4)


def test_bpr_takes_the_papers_step():
    P, Q, others = random_rows(USERS), random_rows(ITEMS), RNG.integers(ITEMS, size=len(U), dtype=np.uint32)
    P[:, 0] = 1
    p, q = P.astype(float), Q.astype(float)
    bpr.ascend(P, Q, CELLS, U.astype(np.uint32), CELLS.columns, others, 0.1, 0.2)
    for u, i, j in zip(U, V, others, strict=True):
        if not SEEN[u, j]:
            s = 0.1 * expit(p[u] @ (q[j] - q[i]))
            p[u], q[i], q[j] = 0.98 * p[u] + s * (q[i] - q[j]), 0.98 * q[i] + s * p[u], 0.98 * q[j] - s * p[u]
            p[u, 0] = 1
    np.testing.assert_allclose(P @ Q.T, p @ q.T, atol=1e-4)


@pytest.mark.parametrize("counts", [False, True])
def test_nmf_takes_the_multiplicative_step(counts):
    P, Q = np.abs(random_rows(USERS)), np.abs(random_rows(ITEMS))
    p, q = P[:, :20].astype(float), Q[:, :20].astype(float)
    if counts:
        expected = p * ((STARS / (p @ q.T)) @ q) / (q.sum(0) + 0.1 * p)
    else:
        expected = p * (STARS @ q + 0.1 * p.mean(0)) / ((p @ q.T * SEEN) @ q + 0.1 * p)
    cells, extra = sparse(CELLS.starts, V, STARS[SEEN]), vectors(2, 20)
    extra[int(counts)] = Q.sum(0) if counts else 0.1 * P.mean(0)
    nmf.multiply(P, Q, cells, extra, counts, 0.1, vectors(2, 20), 0, USERS)
    np.testing.assert_allclose(P[:, :20], expected, rtol=1e-4)


def test_xclimf_climbs_its_bound():
    f, r, slope = RNG.normal(size=7), RNG.random(7), np.zeros(7)
    xclimf.slopes(f, r, slope)
    numeric = approx_fprime(f, lambda f: r @ (np.log(expit(f)) + np.log(1 - r * expit(f - f[:, None])).sum(1)))
    np.testing.assert_allclose(slope, numeric, atol=1e-5)


def test_cofirank_has_the_gradient_of_all_pairs():
    f, slope = RNG.normal(size=len(U)), np.zeros(len(U), np.float32)
    cofirank.slopes(
        CELLS, cofirank.rating_levels(CELLS), f, slope, np.zeros((ITEMS + 1, 2)), np.zeros(ITEMS, np.uint32), 0, USERS
    )
    cost = np.maximum(0, CELLS.values[:, None] - CELLS.values) * (U[:, None] == U) * 2 / (SEEN.sum(1)[U] - 1)
    numeric = approx_fprime(f, lambda f: (cost * np.maximum(0, 1 - f[:, None] + f)).sum(), 1e-7)
    np.testing.assert_allclose(slope, numeric, atol=1e-4)


def test_bpmf_intervals_cover_their_share_of_new_ratings():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 80)) + rng.normal(0, 0.7, (200, 80))
    users, items = np.nonzero(rng.random(truth.shape) < 0.3)
    train, test = palate.split(pl.DataFrame({"user": users, "item": items, "rating": truth[users, items]}))
    model = models.BPMF(factors=5).fit(train)
    for level in 0.5, 0.9:
        ends = model.interval(test["user"], test["item"], level)
        assert test["rating"].is_between(ends["low"], ends["high"]).mean() == pytest.approx(level, abs=0.04)
    known, unknown = model.interval([0, "nobody"], 0).select(pl.col("high") - pl.col("low")).to_series()
    assert unknown > known


def machine_data(n=3000):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n, 12)) * (rng.random((n, 12)) < 0.4)
    w, v = rng.normal(size=12), rng.normal(0, 0.7, (12, 2))
    return X, 3 + X @ w + sum(v[j] @ v[k] * X[:, j] * X[:, k] for j, k in itertools.combinations(range(12), 2))


@pytest.mark.parametrize("solver", ["als", "sgd", "mcmc"])
def test_fm_recovers_pairwise_terms_and_ignores_rows_of_no_weight(solver, tmp_path):
    X, y = machine_data()
    spoiled = np.arange(2500) % 5 == 0
    model = models.FM(solver=solver, factors=17).fit_features(X[:2500], y[:2500] + 50 * spoiled, ~spoiled)
    model.save(tmp_path / "fm")
    assert palate.metrics.rmse(y[2500:], models.load(tmp_path / "fm").predict_features(X[2500:])) < 0.06 * y.std()


def test_fm_als_goes_on_from_a_warm_start_with_new_columns():
    X, y = machine_data()
    settings = {"solver": "als", "regularization": 1}
    steps = models.FM(epochs=1, **settings)
    for _ in range(3):
        steps.fit_features(X, y, warm_start=True)
    np.testing.assert_allclose(
        steps.predict_features(X), models.FM(epochs=3, **settings).fit_features(X, y).predict_features(X), atol=1e-2
    )
    wider = np.hstack([X, np.eye(len(X))[:, :1]])
    assert palate.metrics.rmse(y, steps.fit_features(wider, y, warm_start=True).predict_features(wider)) < 0.2 * y.std()
    with pytest.raises(palate.DataError, match="12 columns, and the model was fitted to 13"):
        steps.predict_features(X)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@pytest.mark.slow
def test_user_knn_keeps_only_the_top_neighbours():
    events = pl.DataFrame({"user": np.arange(200_000) // 2, "item": RNG.integers(2000, size=200_000)})
    assert peak_megabytes(lambda: models.UserKNN(neighbours=20, shrinkage=0).fit(events)) < 300


@pytest.mark.slow
def test_lists_are_scored_in_blocks():
    model = models.Popularity().fit(pl.DataFrame({"user": range(20_000), "item": range(20_000)}))
    assert peak_megabytes(lambda: model.recommend(k=10, threads=2)) < 100
