import pytest

import palate

ITEMS = [
    {"item": "a", "genre": "Comedy|Drama", "price": 5, "since": "2024-01-05", "new": True},
    {"item": "b", "genre": ["Drama"], "price": 20.5, "since": "2024-11-01"},
    {"item": "c", "genre": "Comedy", "price": "20", "stock": 2},
    {"item": "d"},
]


@pytest.fixture
def engine():
    with palate.Engine(explore=0.5) as engine:
        engine.put_items(ITEMS)
        yield engine


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, "abcd"),
        ({"genre": "Comedy"}, "ac"),
        ({"genre": {"in": ["Drama", "Noir"]}}, "ab"),
        ({"genre": {"in": []}}, ""),
        ({"genre": {"ne": "Comedy"}}, "bd"),
        ({"price": {"lte": 20}}, "ac"),
        ({"price": {"gt": 5, "lt": 20.5}}, "c"),
        ({"price": 20.0}, "c"),
        ({"since": {"gte": "2024-06"}}, "b"),
        ({"new": True, "genre": "Drama"}, "a"),
    ],
)
def test_where(engine, where, expected):
    assert sorted(engine.recommend(where=where).items) == list(expected)


def test_filters_combine_and_follow_changes(engine):
    def offered():
        return sorted(engine.recommend(candidates=["a", "b", "c", "z"], exclude=["a"], where={"genre": "Comedy"}).items)

    assert offered() == ["c"]
    engine.put_items([{"item": "b", "genre": "Comedy"}, {"item": "c", "genre": None}])
    assert offered() == ["b"]
    assert engine.item("b")["attributes"]["price"] == 20.5


def test_hidden_and_sold_out_items_leave_every_list(engine):
    engine.put_items([{"item": "b", "available": False}])
    for _ in "12":
        engine.record("ada", "c", kind="purchase", id="order-1")
    assert engine.item("c")["attributes"]["stock"] == 1
    engine.record("bob", "c", kind="purchase")
    assert {item for _ in range(20) for item in engine.recommend(candidates=list("abcd")).items} == {"a", "d"}
    assert engine.similar("a")["item"].to_list() == ["d"]
    assert set(engine.recommend_all()["item"]) == {"a", "d"}
    engine.erase("bob")
    assert engine.stats()["available"] == 2
    engine.put_items([{"item": "b", "available": True}, {"item": "c", "stock": 1}])
    assert sorted(engine.recommend().items) == list("abcd")


def test_a_bad_row_changes_nothing(engine):
    with pytest.raises(palate.DataError, match="stock"):
        engine.put_items([{"item": "e"}, {"item": "f", "stock": "many"}])
    assert engine.stats()["items"] == 4
