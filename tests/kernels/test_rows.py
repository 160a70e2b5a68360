from hypothesis import given
from hypothesis import strategies as st

from palate.kernels import rows
from palate.kernels.jit import pin


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=200))
def test_ratings_agree_with_a_dict_at_exactly_full_capacity(cells):
    numbers = {cell: n for n, cell in enumerate(dict.fromkeys(cells))}
    ratings = rows.new_ratings(4, 41, len(numbers))
    assert [rows.pair_of(pin(ratings), *cell) for cell in cells] == [numbers[cell] for cell in cells]
    for side, flip in (ratings.by_user, 1), (ratings.by_item, -1):
        stored = {
            (row, side.other[slot])[::flip]: side.pair[slot]
            for row, (start, length) in enumerate(zip(side.start, side.length, strict=True))
            for slot in range(start, start + length)
        }
        assert stored == numbers


def test_repeats_are_averaged_and_a_revision_replaces_them():
    ratings = pin(rows.new_ratings(1, 1, 1))
    for rating in 1.0, 2.0, 6.0:
        rows.rate(ratings, 0, rating, False)
    assert (ratings.mean[0], ratings.times[0]) == (3, 3)
    rows.rate(ratings, 0, 5.0, True)
    assert (ratings.mean[0], ratings.times[0]) == (5, 1)
