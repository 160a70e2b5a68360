import numpy as np
import polars as pl
import pytest

import palate

RNG = np.random.default_rng(0)
REPEATS = pl.DataFrame(
    {"user": RNG.integers(9, size=300), "item": RNG.integers(30, size=300), "time": RNG.permutation(300)}
)


def pairs(events):
    return set(events.select("user", "item").rows())


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
@pytest.mark.parametrize("method", ["random", "time", "last-n", "given-n"])
def test_no_pair_is_on_both_sides_and_none_is_lost(method):
    train, test = palate.split(REPEATS, method, test=0.5, n=3)
    assert not pairs(train) & pairs(test)
    assert pairs(train) | pairs(test) == pairs(palate.read(REPEATS))
    assert method == "time" or len(train) + len(test) == 300


def test_the_random_split_is_numpys_draw_in_file_order(films):
    assert palate.split(films, seed=3)[1].equals(films.filter(np.random.default_rng(3).random(len(films)) < 0.2))


def test_each_row_is_tested_in_one_fold():
    folds = palate.split(REPEATS, "k-fold", folds=4)
    assert sorted(time for _, test in folds for time in test["time"]) == sorted(palate.read(REPEATS)["time"])
    assert not any(pairs(train) & pairs(test) for train, test in folds)


def test_time_cuts_at_one_moment_and_last_n_for_each_user():
    events = pl.DataFrame({"user": [*"uuuuvvvvw"], "item": range(9), "time": [1, 2, 3, 4, 101, 102, 103, 104, 50]})
    assert palate.split(events, "time", test=0.45)[1]["user"].to_list() == [*"vvvv"]
    assert palate.split(events.reverse(), "last-n", n=2)[1]["item"].to_list() == [*"7632"]
    assert sorted(palate.split(events, "given-n", n=3)[0]["user"]) == [*"uuuvvvw"]


def test_time_says_what_it_leaves_out():
    with pytest.warns(palate.PalateWarning, match="Left out 1 later"):
        palate.split(pl.DataFrame({"user": 1, "item": [*"abac"], "time": range(4)}), "time", test=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "time"}, "needs a time"), ({"test": 0}, "no test rows"), ({"method": "kfold"}, "k-fold")],
)
def test_an_impossible_split_is_named(options, message, films):
    with pytest.raises(palate.PalateError, match=message):
        palate.split(films, **options)
