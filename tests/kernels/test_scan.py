import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from palate.kernels import directions
from palate.kernels.lanes import vectors
from palate.kernels.scan import TopK, VectorQuery, scan, score_bounds_of


@given(st.integers(0, 10**6), st.integers(1, 3000), st.sampled_from([3, 32, 40]), st.sampled_from([0, 2]))
def test_each_result_is_what_a_full_sort_would_keep(seed, items, factors, tail):
    rng, Q = np.random.default_rng(seed), vectors(items + 5, factors)
    Q[:, :factors] = rng.normal(size=(items + 5, factors)) * rng.lognormal(0, tail, (items + 5, 1))
    Q[::7] = Q[0]  # ties
    bounds, queries, gains = score_bounds_of(Q, 1), [], rng.random(items + 5, np.float32)
    bounds.variance[1::3], bounds.boost[2::5] = rng.random(2), 0.5
    bounds.extremes[:, 2:5] = *bounds.variance[1], 0.5
    for n in range(6):
        allowed = rng.random(items + 5) < 0.5 if n % 2 else None
        shifts = (rng.normal(size=items).astype(np.float32), 0.1) if n > 3 else ()
        top = TopK(int(rng.integers(1, 30)), allowed, np.flatnonzero(rng.random(items) < 0.1), *shifts)
        *weights, inflation, gain = rng.random(4) * (n > 1)
        queries.append(VectorQuery(top, Q[rng.integers(items)].copy(), weights, inflation, gain * (n % 2)))
    for (top, p, weights, inflation, gain, _), found in zip(
        queries, scan(Q, bounds, items, queries, gains), strict=True
    ):
        rows = np.setdiff1d(
            np.arange(items) if top.allowed is None else np.flatnonzero(top.allowed[:items]), top.barred
        )
        score = (Q[rows].astype(float) @ p + np.sqrt(bounds.variance[rows] @ weights)) * (1 + gain * gains[rows])
        shift = 0 if top.shifts is None else top.shifts[rows]
        high = score + np.maximum(score, 0) * inflation * bounds.boost[rows] + shift + top.error
        last = np.sort(score + shift - top.error)[-top.k :][:1].sum()
        assert set(rows[high >= last]) <= set(found) <= set(rows[high >= last - 1e-3 * (1 + abs(last))])


def test_too_many_ties_give_up_unless_any_will_do():
    Q, top = vectors(10_000, 4), TopK(3, None, np.zeros(0, int))
    every, some = scan(Q, score_bounds_of(Q, 0), 10_000, [VectorQuery(top, Q[0]), VectorQuery(top, Q[0], ties=False)])
    assert (every, some.tolist()) == (None, [0, 1, 2])


def test_estimated_cosines_are_within_their_stated_error():
    rng, Q, table = np.random.default_rng(0), vectors(100, 32), directions.new_directions(100, 32)
    Q[1:], vector = rng.normal(size=(99, 32)) * rng.lognormal(0, 3, (99, 1)), np.r_[0, rng.normal(size=31)]
    norms = np.linalg.norm(Q[:, 1:], axis=1)
    for item, norm in enumerate(norms):
        directions.set_direction(table, Q, item, norm)
    estimates, error = directions.estimate_products(table, vector, 100)
    assert error / 5 < np.abs(estimates - Q @ vector / (norms + 1e-30)).max() <= error < 0.03 * np.linalg.norm(vector)
