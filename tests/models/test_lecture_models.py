"""RankALS, TFMAP, learned neighbours, the tensor, and the further options of older models."""

import functools
import itertools

import numpy as np
import polars as pl
import pytest
import scipy.optimize
import scipy.sparse

import palate
from palate.data.synthetic import cinema
from palate.kernels.neighbours import overlaps
from palate.kernels.sparse import as_scipy, sparse, transpose
from palate.models import NMF, TFMAP, CoFiRank, Content, LearnedKNN, RankALS, Tensor
from palate.models.algorithms import cofirank, nmf, tensor, tfmap, xclimf
from palate.models.algorithms.learned_knn import descend
from palate.models.hashing import by_hashing
from palate.models.neighbour_model import part

TRAIN, TEST = palate.split(cinema(users=400, pickiness=0.3).ratings)
sigmoid = scipy.special.expit


def test_rank_als_ends_where_its_loss_is_flat():
    had = np.random.default_rng(0).random((12, 9)) < 0.4
    had[np.arange(12), np.arange(12) % 9] = True
    users, items = np.nonzero(had)
    events = pl.DataFrame({"user": [f"{user:02}" for user in users], "item": items})
    fitted = RankALS(factors=2, regularization=0.01, epochs=200).fit(events)._fitted.parameters
    P, Q, had = fitted["P"][:12, :2].astype(float), fitted["Q"][:, :2].astype(float), np.pad(had, ((0, 0), (0, 1)))

    def users_loss(p, own):
        errors = Q @ p - own
        return ((errors[own, None] - errors) ** 2).mean() + 0.02 * p @ p

    for p, own in zip(P, had, strict=True):
        np.testing.assert_allclose(scipy.optimize.minimize(users_loss, p, (own,)).x, p, atol=5e-3)


def test_tfmap_has_the_gradient_of_its_average_precision():
    def precision(f):
        above = sigmoid(f - f[:3, None]) * (1 - np.eye(3, 7))
        return np.mean((1 + above[:, :3].sum(axis=1)) / (1 + above[:, [0, 1, 2, 4, 5, 6]].sum(axis=1)))

    scores = np.random.default_rng(0).normal(size=(1, 7))
    tfmap.slopes(scores, np.array([3]), 4, found := np.zeros((1, 7), np.float32))
    np.testing.assert_allclose(found[0], scipy.optimize.approx_fprime(scores[0], precision), atol=1e-5)


def test_xclimfs_rivals_have_their_gradient():
    f, r = np.random.default_rng(0).normal(size=5), np.array([1.0, 0.5])
    xclimf.rival_slopes(f, r, found := np.zeros(5))
    numeric = scipy.optimize.approx_fprime(f, lambda f: r @ np.log(sigmoid(f[:2, None] - f[2:])).sum(axis=1))
    np.testing.assert_allclose(found, numeric, atol=1e-5)


def by_weather(n=6000):
    """Half of the users want warm items in the rain, and the other half in the sun."""
    rng = np.random.default_rng(0)
    user, item, rainy = rng.integers(60, size=n), rng.integers(40, size=n), rng.integers(2, size=n)
    rating = 2 + 2 * ((user + item + rainy) % 2) + rng.normal(0, 0.3, n)
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating, "weather": np.array(["sun", "rain"])[rainy]})
    return palate.read(rows, context="weather")


def test_tfmap_follows_the_context():
    model = TFMAP().fit(by_weather(3000).filter(pl.col("rating") > 3).drop("rating"))
    for weather, rainy in ("sun", 0), ("rain", 1):
        lists = model.recommend(k=5, context={"weather": weather})
        assert ((lists["user"].cast(int) + lists["item"].cast(int) + rainy) % 2).mean() > 0.85


def test_the_tensor_learns_what_needs_all_three_modes():
    models = ["tensor", "tensor:context=none", "fm", "tensor:ridge=100000"]
    own, *others = palate.evaluate(models, [palate.split(by_weather())], "rmse").table["rmse"]
    assert own < 0.45 < 0.9 < min(others)


def test_the_tensor_follows_time():
    events = by_weather().with_columns(time=pl.datetime(2020 + (pl.col("context:weather") == "rain").cast(int), 1, 1))
    model = Tensor(drift=1, context="none").fit(events)
    then, now = (model.predict(0, 0, {"time": day}) for day in ("2020-01-01", "2021-01-01"))
    assert (then, now, model.predict(0, 0)) == pytest.approx((2, 4, 4), abs=0.4)


def test_the_tensors_contexts_solve_their_ridge_regression():
    rng = np.random.default_rng(0)
    features, products, targets = rng.random((40, 3)), rng.normal(size=(40, 2)), rng.normal(size=40)
    C, errors, design = np.zeros((3, 2)), targets.copy(), np.einsum("nl,nk->nlk", features, products).reshape(40, 6)
    for _ in range(200):
        tensor.solve_contexts(C, scipy.sparse.csc_array(features), products, np.ones(40), errors, 2.0)
    np.testing.assert_allclose(C.ravel(), np.linalg.solve(design.T @ design + 2 * np.eye(6), design.T @ targets))


def test_learned_neighbours_are_korens_descent():
    """With one user there is no order of users to draw, and no correlation, so a graph is given."""
    r, x = np.array([1.0, -0.5, 0.3]), np.array([[0.4, -0.2, 0.1], [0.6, 0.6, 0.6]])
    ratings, evidence = sparse([0, 3], np.arange(3), r), sparse([0, 3], np.arange(3), x[0], x[1])
    graph = sparse([0, 2, 4, 6], [1, 2, 0, 2, 0, 1], np.full(6, 0.2), np.zeros(6))
    W, others, (bu, bi) = np.array([0.2, 0])[:, None, None] * (1 - np.eye(3)), 1 - np.eye(3), (0.0, np.zeros(3))
    descend(
        ratings,
        evidence,
        graph,
        np.zeros(1),
        np.zeros(3),
        np.array([0]),
        0.1,
        0.5,
        np.zeros((2, 3), "f4"),
        np.zeros(3, "u8"),
    )
    for i in range(3):
        error = r[i] - bu - bi[i] - (W[:, i] * x).sum()
        W[:, i], bu = 0.95 * W[:, i] + 0.1 * error * x * others[i], bu + 0.1 * error / 30
    np.testing.assert_allclose([graph.values, graph.weights], W[:, others > 0], atol=1e-6)


def test_learned_neighbours_predict_by_their_equation():
    fitted = LearnedKNN(regularization=0.01).fit(TRAIN)._fitted
    own, n = fitted.parameters, len(fitted.items) + 1
    left, right = part(own, "left"), part(own, "right")
    sums = sum(as_scipy(left, n, a)[[3]] @ as_scipy(right, n, b) for a, b in zip(left[2:], right[2:], strict=True))
    expected = own["user_bias"][3] + own["item_bias"] + sums.toarray()[0]
    np.testing.assert_allclose(fitted.scores(np.array([3], np.uint32))[0], expected, atol=1e-5)


def test_cofiranks_ndcg_slopes_are_those_of_the_worst_order():
    gains, c, discounts = np.array([31.0, 1, 7, 3]), np.arange(1, 5) ** -0.25, 1 / np.log2(np.arange(2, 6))
    ideal = np.array([0, 2, 3, 1])

    def bound(f):
        orders = map(list, itertools.permutations(range(4)))
        return max(1 - gains[o] @ discounts / (gains[ideal] @ discounts) + c @ (f[o] - f[ideal]) for o in orders)

    f = np.random.default_rng(0).normal(size=4)
    np.testing.assert_allclose(cofirank.ndcg_slopes(f, gains), scipy.optimize.approx_fprime(f, bound), atol=1e-5)


def test_each_of_cofiranks_losses_has_its_effect():
    """With too few factors for everything, the loss of NDCG spends more of them on the top."""
    found = {}
    for loss in "ordinal", "ndcg", "squared":
        model = CoFiRank(loss=loss, factors=2, regularization=1).fit(TRAIN)
        rows = TRAIN.with_columns(score=model.predict(TRAIN["user"], TRAIN["item"]))
        best, worst = (rows.filter(pl.col("rating") >= 4), rows.filter(pl.col("rating") <= 3))
        top, bottom = (
            own.group_by("user").agg(c=pl.corr("rating", "score"))["c"].drop_nans().mean() for own in (best, worst)
        )
        standard = (rows["rating"] - rows["rating"].mean()) / rows["rating"].std()
        found[loss] = top / bottom, ((standard - rows["score"]) ** 2).mean()
    assert found["ndcg"][0] > found["ordinal"][0]
    assert found["squared"][1] < min(found["ordinal"][1], found["ndcg"][1])


def test_hoyers_projection_is_the_nearest_vector_that_is_so_sparse():
    x = np.random.default_rng(0).random(8)
    constraints = [
        {"type": "eq", "fun": lambda v: nmf.sparseness_of(v[:, None])[0] - 0.6},
        {"type": "eq", "fun": lambda v: v @ v - x @ x},
    ]
    nearest = scipy.optimize.minimize(lambda v: (v - x) @ (v - x), x, bounds=[(0, None)] * 8, constraints=constraints)
    np.testing.assert_allclose(nmf.with_sparseness(x[:, None], 0.6)[:, 0], nearest.x, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("rated", [True, False])
def test_sparse_aspects_have_few_items_and_one_genre(rated):
    genres, events = cinema(users=1).genres, TRAIN if rated else TRAIN.filter(pl.col("rating") >= 4).drop("rating")
    plain, model = (NMF(factors=8, sparseness=own).fit(events) for own in (0, 0.7))
    before, after = (nmf.sparseness_of(own._fitted.parameters["Q"][:-1, :8]) for own in (plain, model))
    assert before.min() < 0.6 < 0.69 < after.min()
    aspects = model.aspects(5).with_columns(genre=pl.col("item").replace_strict(genres))
    assert aspects["rank"].to_list() == [1, 2, 3, 4, 5] * 8
    assert aspects.group_by("aspect").agg(pl.col("genre").unique_counts().max())["genre"].mean() > 3


def test_hashing_meets_the_near_rows_and_sums_as_the_exact_search_does():
    rng = np.random.default_rng(0)
    had = rng.random((400, 200)) < np.where(np.arange(400)[:, None] % 20 == np.arange(200) // 10, 0.8, 0.01)
    rows = sparse(np.append(0, had.sum(axis=1).cumsum()), np.nonzero(had)[1], rng.random(had.sum()))
    exact, hashed = functools.partial(overlaps, rows, transpose(rows, 200)), by_hashing(rows, 200, 40, 20, 0)
    found = []
    for row in range(20):
        (a, b), met = np.zeros((2, 400, 4), np.float32), np.zeros(400, np.uint32)
        exact(row, a, met)
        others = met[: hashed(row, b, met)]
        np.testing.assert_allclose(b[others], a[others], rtol=1e-5)
        found.append((others % 20 == row).sum())
    assert np.mean(found) > 19


def test_an_item_is_found_by_a_word_that_only_its_reviews_hold():
    reviews = [
        ("a", "mug", 5, "Sturdy, fine mug"),
        ("b", "pot", 1, "Sturdy? It leaks"),
        ("c", "pot", 5, "It is fine"),
    ]
    events = pl.DataFrame([*reviews, ("c", "cup", 4, None)], ["user", "item", "rating", "text"], orient="row")
    for tables in {}, {"items": [{"item": item, "colour": "red"} for item in ("cup", "mug", "pot")]}:
        model = Content(reviews="text").fit(events, **tables)
        assert model.search("sturdy").filter(pl.col("score") > 0)["item"].to_list() == ["mug", "pot"]
        assert model.words("mug", 1).row(0)[:2] == ("text", "mug")
        assert model.words("nothing").is_empty()


def liked(events):
    return [tuple(own.filter(pl.col("rating") >= 4).drop("rating") for own in palate.split(events))]


def test_the_rankings_reach_their_floors_on_ml_100k(real_data):
    names = ["popularity", "ials", "rank-als", "tfmap", "xclimf"]
    popular, ials, *others = palate.evaluate(names, liked(real_data / "ml-100k/u.data"), "ndcg@10").table["ndcg@10"]
    assert min(others) > popular
    assert others[0] > 0.9 * ials


def test_context_helps_the_tensor_on_depaulmovie(real_data):
    events = palate.read(real_data / "depaulmovie/ratings.txt", context=["Time", "Location", "Companion"])
    without, given = palate.evaluate(["tensor:context=none", "tensor"], palate.split(events, "k-fold"), "rmse").table[
        "rmse"
    ]
    assert given < without


def test_propensities_help_the_sampler_on_coat(real_data):
    train, test = real_data / "coat/self-selected.csv", real_data / "coat/random.csv"
    plain, weighted = (
        palate.evaluate("fm", test, "rmse", train=train, weighted=own).table["rmse"][0] for own in (False, True)
    )
    assert weighted < plain


def test_aspects_match_what_a_user_writes_about_to_what_an_item_is_praised_for(tmp_path):
    """Each user writes about one aspect, and each item is good in one. Every item's reviews hold every word."""
    rng, aspects, rows = np.random.default_rng(0), ["battery", "screen", "price", "sound"], []
    for user in range(120):
        for item in rng.choice(40, 12, replace=False).tolist():
            stars = 5 if item % 4 == user % 4 else 2
            rows.append((user, item, stars, f"I really looked at the {aspects[user % 4]} and quickly decided."))
    events = pl.DataFrame(rows, ["user", "item", "rating", "text"], orient="row")
    Content(reviews="text", aspects=5).fit(events).save(tmp_path / "model")
    model = palate.models.load(tmp_path / "model")
    best = model.recommend(range(120), 3).with_columns(pl.col("user", "item").cast(int))
    assert (best["user"] % 4 == best["item"] % 4).mean() > 0.95
    assert model.reasons(1, 5)["text"].to_list() == ["Praised for its screen, which you write about"]
    assert model.reasons(1, 6).is_empty()
    assert model.reasons("stranger", "unknown").is_empty()
