import polars as pl
import pytest

import palate
from palate.data.features import infer_kind, row_traits, traits
from palate.data.tables import read_tables
from palate.data.text import words


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("city", ["New York", "Paris", "Rio de Janeiro"], "category"),
        ("genres", ["Action|Comedy", "Drama"], "list"),
        ("tags", [["a", "b"], ["c"]], "list"),
        ("shelf", ["DVD > Western", "Books"], "hierarchy"),
        ("price", [4, 5.5, 7], "number"),
        ("occupation", [0, 1, 7] * 10, "category"),
        ("item_group_id", [7000, 7001, 7002], "category"),
        ("brandId", [12, 40, 95], "category"),
        ("GTIN", [4006381333931, 4006381333948], "category"),
        ("paid", [12, 40, 95], "number"),
        ("mean", [12, 40, 95], "number"),
        ("organic", [True, False], "category"),
        ("blurb", ["A tale of two cities", "The old man and the sea"], "text"),
        ("blurb", ["東京の静かな夜", "海辺の町の物語"], "text"),
        ("Title", ["Up", "Jaws"], "text"),
        ("picture", ["https://shop.example/1.png"], "ignore"),
        ("stock", [3, 4], "ignore"),
    ],
)
def test_kinds_are_inferred(name, values, kind):
    assert infer_kind(name, values) == kind


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("list", "Action| Comedy|Action|", ["Action", "Comedy"]),
        ("hierarchy", "DVD>Western > Italian", ["DVD", "DVD > Western", "DVD > Western > Italian"]),
        ("number", 1995, ["1000 to 10000", "1000 to 2000", "1900 to 2000", "1990 to 2000"]),
        ("number", -0.3, ["-1 to -0.1", "-0.4 to -0.3", "-0.31 to -0.3", "-0.301 to -0.3"]),
        ("number", "n/a", []),
        ("number", "inf", []),
        ("text", "Toy Story (1995), a toy's", ["toy", "story", "1995", "a", "s"]),
        ("text", "", []),
        ("category", None, []),
        ("ignore", "a", []),
    ],
)
def test_a_value_has_the_traits_of_its_kind(kind, value, expected):
    assert traits(kind, value) == expected


def test_words_are_found_in_any_script():
    assert words("हिन्दी फ़िल्म, ВОЙНА") == ["हिन्दी", words("फ़िल्म")[0], "война"]
    assert words("東京夜DVD") == ["東", "京", "夜", "東京", "京夜", "dvd"]
    assert words("Cafe\N{COMBINING ACUTE ACCENT}") == words("CAFÉ")


def test_a_long_text_shares_its_strength():
    found = row_traits(
        {"blurb": " ".join(f"w{n}" for n in range(32)), "brand": "a"}, {"blurb": "text", "brand": "list"}
    )
    assert (found["blurb", "w0"], found["brand", "a"]) == (0.5, 1)


def test_a_kind_can_be_overridden_but_not_misspelled():
    users = [{"user": "ada", "zip": 75001}]
    assert read_tables(users, None, {"zip": "category"})[0].kinds == {"zip": "category"}
    with pytest.raises(palate.SettingError, match="Did you mean zip"):
        read_tables(users, None, {"zipp": "category"})
    with pytest.raises(palate.SettingError, match="Did you mean category"):
        read_tables(users, None, {"zip": "categorical"})


def test_context_columns_are_kept_through_reading_and_splitting(tmp_path):
    (path := tmp_path / "visits.csv").write_text("user,item,rating,Time,Place\nu,a,1,Weekend,\nv,b,2,Weekday,home\n")
    events = palate.read(path, context=["Time", "Place"])
    assert events.columns == ["user", "item", "rating", "context:Time", "context:Place"]
    assert events.row(0) == ("u", "a", 1, "Weekend", None)
    assert pl.concat(palate.split(events, "users", test=0.5)).sort("user").equals(palate.read(events, context="Place"))
    with pytest.raises(palate.DataError, match=r"no column 'Mood'.*--context-column"):
        palate.read(path, context="Mood")


@pytest.mark.parametrize("side", ["item", "user"])
def test_a_split_holds_out_whole_items_or_users(side, films):
    train, test = palate.split(films, f"{side}s", test=0.1)
    assert not set(train[side]) & set(test[side])
    assert (len(train) + len(test), test[side].n_unique()) == (len(films), round(0.1 * films[side].n_unique()))
    assert set(palate.split(films.reverse(), f"{side}s", test=0.1)[1][side]) == set(test[side])
