import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from palate.kernels.lanes import vectors
from palate.kernels.scan import Query, Wish, outline_of, scan


@given(st.integers(0, 10**6), st.integers(1, 3000), st.sampled_from([3, 32, 40]), st.sampled_from([0, 2]))
def test_each_shortlist_is_what_a_full_sort_would_keep(seed, items, factors, tail):
    rng, Q = np.random.default_rng(seed), vectors(items + 5, factors)
    Q[:, :factors] = rng.normal(size=(items + 5, factors)) * rng.lognormal(0, tail, (items + 5, 1))
    Q[::7] = Q[0]  # ties
    outline, queries = outline_of(Q, 1), []
    outline.doubt[1::3], outline.boost[2::5] = rng.random(2), 0.5
    outline.extremes[:, 2:5] = *outline.doubt[1], 0.5
    for n in range(4):
        allowed = rng.random(items + 5) < 0.5 if n % 2 else None
        wish = Wish(0, int(rng.integers(1, 30)), allowed, np.flatnonzero(rng.random(items) < 0.1))
        queries.append(Query(wish, Q[rng.integers(items)].copy(), *rng.random(3) * (n > 1)))
    for (wish, p, activity, taste, inflation, _), found in zip(queries, scan(Q, outline, items, queries), strict=True):
        rows = np.setdiff1d(
            np.arange(items) if wish.allowed is None else np.flatnonzero(wish.allowed[:items]), wish.barred
        )
        low = Q[rows].astype(float) @ p + np.sqrt(outline.doubt[rows] @ [activity, taste])
        high, last = low + np.maximum(low, 0) * inflation * outline.boost[rows], np.sort(low)[-wish.k :][:1].sum()
        assert set(rows[high >= last]) <= set(found) <= set(rows[high >= last - 1e-3 * (1 + abs(last))])


def test_too_many_ties_give_up_unless_any_will_do():
    Q, wish = vectors(10_000, 4), Wish(0, 3, None, np.zeros(0, int))
    every, some = scan(Q, outline_of(Q, 0), 10_000, [Query(wish, Q[0]), Query(wish, Q[0], ties=False)])
    assert (every, some.tolist()) == (None, [0, 1, 2])
