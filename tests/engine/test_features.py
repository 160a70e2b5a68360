"""Attributes, context, reasons, variety and onboarding in a live store."""

import numpy as np
import polars as pl
import pytest

import palate
from palate.data.synthetic import GENRES, cinema
from palate.kernels.arrays import cosines
from palate.ranking import job
from palate.ranking.similarity import similarity
from palate.ranking.terms import Term
from tests.support import learned, logged

WORLD = cinema(users=500, pickiness=1.5)
FANS = {genre: [user for user, own in WORLD.favourites.items() if own == genre][:8] for genre in GENRES}
objectives = pytest.mark.parametrize("objective", ["click", "rating"])


def stocked(tables_first=False, **settings):
    engine = palate.Engine(**settings)
    steps = [lambda: engine.import_events(WORLD.ratings), lambda: engine.put_items(WORLD.tables["items"])]
    for step in [*steps, lambda: engine.put_users(WORLD.tables["users"])][:: -1 if tables_first else 1]:
        step()
    return engine


@pytest.fixture(scope="module")
def engine():
    return stocked()


@pytest.mark.slow
@objectives
@pytest.mark.parametrize("tables_first", [True, False])
def test_new_items_and_users_are_placed_by_their_attributes(objective, tables_first):
    engine = stocked(tables_first, objective=objective)
    engine.put_items([{"item": genre, "genre": genre} for genre in GENRES])
    engine.put_users([{"user": genre, "favourite": genre} for genre in GENRES])
    firsts = [engine.recommend(fan, 1, candidates=GENRES).items == [genre] for genre in GENRES for fan in FANS[genre]]
    slates = {genre: engine.recommend(genre, 10) for genre in GENRES}
    assert np.mean(firsts) > 0.6
    assert np.mean([WORLD.genres.get(film) == genre for genre, own in slates.items() for film in own.items]) > 0.6
    assert all(slate.personalised for slate in slates.values())
    assert {WORLD.genres[film] for film in engine.similar("horror", 5)["item"]} == {"horror"}


@pytest.mark.slow
def test_an_items_own_evidence_takes_over():
    def appeal(genre):
        return np.mean([engine.recommend(fan, candidates=["mislabelled"]).scores[0] for fan in FANS[genre]])

    engine = stocked()
    engine.put_items([{"item": "mislabelled", "genre": "horror"}])
    assert appeal("horror") > appeal("western")
    for user, genre in WORLD.favourites.items():
        if user not in FANS[genre]:
            slate = engine.recommend(user, candidates=["mislabelled"])
            engine.feedback(slate.id, clicked=slate.items * (genre == "western"))
    assert appeal("western") > appeal("horror")


@pytest.mark.slow
def test_attributes_help_a_policy_that_starts_from_nothing_and_useless_ones_do_no_harm():
    def click_rate(**tables):
        return palate.simulate(WORLD.ratings, protocol="open", rounds=8, runs=6, **tables).table["click_rate"][0]

    rng = np.random.default_rng(0)
    useless = {
        side: [row | dict.fromkeys(list(row)[1:], f"x{rng.integers(6)}") for row in rows]
        for side, rows in WORLD.tables.items()
    }
    none = click_rate()
    assert click_rate(**WORLD.tables) > none + 0.03
    assert click_rate(**useless) > none - 0.015


def test_a_store_without_events_finds_similar_items_by_their_attributes():
    engine = palate.Engine()
    engine.put_items(
        [{"item": "a", "title": "緑の茶碗"}, {"item": "b", "title": "Red mug"}, {"item": "c", "title": "青い茶碗"}]
    )
    engine.put_items([{"item": "d", "title": ""}, {"item": "e"}])
    assert engine.similar("a", 1)["item"].to_list() == engine.recommend(k=1, context={"item": "a"}).items == ["c"]
    assert len(engine.similar("e")) == 4


def test_kinds_are_shown_follow_the_data_and_can_be_chosen():
    engine = palate.Engine()
    engine.put_items([{"item": 0, "shelf": "DVD", "size": 1}])
    engine.put_items([{"item": n, "shelf": "DVD > Western", "size": n, "stock": 1} for n in range(1, 9)])
    assert dict(engine.features()[["attribute", "kind"]].rows()) == {
        "shelf": "hierarchy",
        "size": "number",
        "stock": "ignore",
    }
    engine.configure(kinds={"size": "category"})
    assert engine.features().filter(attribute="size").row(0)[2:5] == ("category", 9, 8)
    with pytest.raises(palate.SettingError, match="Unknown kind"):
        engine.configure(kinds={"size": "big"})


def visit(engine, rng, matters=True, k=2):
    """Phones click only the even items, and desks only the odd ones. Returns whether the first item was right."""
    device = int(rng.integers(2))
    slate = engine.recommend(k=k, context={"device": ["phone", "desk"][device], "hour": int(rng.integers(24))})
    wanted = [item for item in slate.items if int(item) % 2 == (device if matters else 0)]
    if engine._transactions.replica.current().state.settings.objective == "rating":
        engine.feedback(slate.id, ratings={item: 5 if item in wanted else 1 for item in slate.items})
    else:
        engine.feedback(slate.id, clicked=[item for item in wanted if rng.random() < 0.6][:1])
    return slate.items[0] in wanted


@objectives
def test_context_shapes_the_list(objective, still_clock):
    engine, rng = palate.Engine(objective=objective, scale=(1, 5)), np.random.default_rng(0)
    engine.put_items([{"item": n} for n in range(10)])
    assert np.mean([visit(engine, rng) for _ in range(1500)][-300:]) > 0.9
    for _ in range(100):  # an item that is shown in only one context owes nothing to it
        visit(engine, rng, k=10)
    why = [engine.recommend(k=5, context={"device": own}, explain=True).reasons for own in ("phone", "desk")]
    assert "context" in [reason["kind"] for slate in why for reasons in slate for reason in reasons]
    assert engine.recommend(k=10, context={"device": "fridge"}).scores == engine.recommend(k=10).scores


def test_a_context_that_makes_no_difference_changes_little():
    engine, rng = palate.Engine(), np.random.default_rng(0)
    engine.put_items([{"item": n} for n in range(10)])
    assert np.mean([visit(engine, rng, matters=False) for _ in range(1500)][-300:]) > 0.97
    plain, phone = (engine.recommend(k=3, context=context).scores for context in (None, {"device": "phone", "hour": 9}))
    np.testing.assert_allclose(phone, plain, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("keep_snapshot", [True, False])
def test_a_restart_keeps_attributes_and_contexts_even_after_slates_expire(keep_snapshot, tmp_path, still_clock):
    def serve(engine, first):
        rng = np.random.default_rng(first)
        for n in range(first, first + 150):
            engine.put_items([{"item": n % 40, "side": f"s{n % 2}", "size": n // 3, "note": "w " * (n // 30) + str(n)}])
            visit(engine, rng)

    steady = palate.Engine(tmp_path / "steady")
    serve(steady, 0)
    with palate.Engine(tmp_path) as engine:
        serve(engine, 0)
        assert engine.expire(0) == steady.expire(0) == 150
    if not keep_snapshot:
        (tmp_path / "snapshot.bin").unlink()
    with palate.Engine(tmp_path) as engine:
        serve(engine, 150)
        serve(steady, 150)
        assert learned(engine) == learned(steady)
        assert engine.features().equals(steady.features())


def test_erasing_a_user_erases_their_attributes(tmp_path):
    with palate.Engine(tmp_path) as engine:
        engine.put_users([{"user": "ada", "town": "Marylebone"}, {"user": "bob", "town": "Leeds"}])
        assert engine.erase("ada")
        assert engine.users().rows() == [("bob", "Leeds")]
    assert not any(b"Marylebone" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.slow
def test_the_viewed_item_draws_the_list_to_it_and_is_left_out(engine):
    film = engine.recommend(k=1, where={"genre": "western"}).items[0]
    slate = engine.recommend(FANS["comedy"][0], 5, context={"item": [film, "unknown"]}, explain=True)
    assert film not in slate.items
    assert [WORLD.genres[item] for item in slate.items].count("western") >= 2
    assert [film] in [reason["items"] for reasons in slate.reasons for reason in reasons if reason["kind"] == "viewed"]


@objectives
def test_the_terms_add_up_to_the_score_and_change_nothing(objective):
    engine = stocked(True, objective=objective, policy="bayes-mf:exploration=0")
    engine.put_users([{"user": "new", "favourite": "crime"}])
    state, before = engine._transactions.replica.current().state, learned(engine)
    for user in "viewer-1", "new", "nobody":
        slate = engine.recommend(user, 5, explain=True)
        rows = state.users.row(user), state.items.rows(slate.items)
        parts = state.learner.attribute(state.scale, *rows)
        np.testing.assert_allclose(parts.expected, slate.scores, atol=1e-3)
        if objective == "click":  # in the other, dislikes have terms too, and are not named
            sums = parts.popular + parts.past.sum(axis=1) + [sum(own.values()) for own in parts.user_traits]
            np.testing.assert_allclose(sums, slate.scores, atol=0.02)
    assert learned(engine) == before


@objectives
def test_removing_the_named_item_lowers_the_score_more_than_removing_another(objective):
    def store(without):
        engine = palate.Engine(policy="bayes-mf:exploration=0", objective=objective)
        engine.import_events(WORLD.ratings.filter(~pl.format("{}/{}", "user", "item").is_in(without)))
        return engine

    whole, users, rng = store(["none"]), list(WORLD.favourites)[:30], np.random.default_rng(0)
    slates = {user: whole.recommend(user, 1, explain=True) for user in users}
    named = [f"{user}/{r['items'][0]}" for user, s in slates.items() for r in s.reasons[0] if r["kind"] == "history"]
    other = [f"{user}/{rng.choice(WORLD.ratings.filter(user=user)['item'])}" for user in users]
    falls = [
        np.mean([s.scores[0] - engine.recommend(user, candidates=s.items).scores[0] for user, s in slates.items()])
        for engine in (store(named), store(other))
    ]
    assert falls[0] > 2 * abs(falls[1])


def test_each_kind_of_reason_is_given_where_it_holds():
    def kinds(user, **options):
        return {reason["kind"]: reason for reason in engine.recommend(user, 1, explain=True, **options).reasons[0]}

    engine = stocked()
    engine.put_items([{"item": "new", "genre": "horror"}])
    engine.put_users([{"user": "ada", "favourite": "horror"}])
    assert next(iter(kinds("nobody"))) == "popular"
    assert kinds("ada")["profile"]["value"] == "horror"
    assert kinds(FANS["horror"][0], candidates=["new"])["attribute"]["text"].startswith("Shares the genre “horror”")
    assert "exploration" in kinds("nobody", candidates=["never seen"])
    assert "exploration" not in kinds("viewer-1")
    assert set(kinds("viewer-1")["history"]["items"]) <= set(WORLD.ratings.filter(user="viewer-1")["item"])
    assert engine.recommend("ada").reasons is None
    engine.configure(explore=1)
    assert list(kinds("ada")) == ["exploration"]
    engine.configure(explore=0, policy="top-clicked")
    assert list(kinds("viewer-1")) == ["popular"]


def test_diversity_mixes_the_genres_and_keeps_the_best_first(engine):
    lists = [[engine.recommend(fan, 6, diversity=d).items for fan in FANS["crime"]] for d in (0, 0.8)]
    plain, mixed = (np.mean([len({WORLD.genres[film] for film in own}) for own in each]) for each in lists)
    assert mixed > plain + 1.5
    assert [own[0] for own in lists[0]] == [own[0] for own in lists[1]]


def test_a_cap_keeps_the_best_of_each_value(engine):
    user, counts = FANS["crime"][0], dict.fromkeys(GENRES, 0)
    expected = []
    for film in engine.recommend(user, 1000).items:
        counts[WORLD.genres[film]] += 1
        expected += [film] * (counts[WORLD.genres[film]] <= 2)
    slate = engine.recommend(user, 20, cap={"genre": 2})
    assert (slate.items, logged(engine, slate)[0].propensities) == (expected, [1.0] * 12)
    with pytest.raises(palate.DataError, match="Did you mean genre"):
        engine.recommend(user, cap={"genr": 2})
    with pytest.raises(palate.SettingError, match="k is at most 100"):
        engine.recommend(user, 101, diversity=0.5)


def test_a_random_list_obeys_caps_on_lists_of_values_and_logs_only_its_first_propensity():
    engine = palate.Engine(explore=1)
    engine.put_items([{"item": "a", "tag": "x|y"}, {"item": "b", "tag": "y"}, {"item": "c"}, {"item": "d"}])
    slates = [engine.recommend(cap={"tag": 1}) for _ in range(20)]
    assert {"".join(sorted(slate.items)) for slate in slates} == {"acd", "bcd"}
    assert logged(engine, slates[0])[0].propensities == [0.25, None, None]


@pytest.mark.slow
@objectives
def test_onboarding_asks_about_well_known_items_of_different_kinds(objective):
    engine, audience = stocked(objective=objective), dict(WORLD.ratings["item"].value_counts().rows())
    asked = engine.onboard(k=5)["item"]
    assert len({WORLD.genres[film] for film in asked}) >= 4
    assert min(audience[film] for film in asked) > 2 * np.median(list(audience.values()))
    engine.record("ada", asked[0], 5)
    assert WORLD.genres[engine.onboard("ada", 1)["item"][0]] != WORLD.genres[asked[0]]
    assert {WORLD.genres[film] for film in engine.onboard(where={"genre": "crime"}, exclude=asked)["item"]} == {"crime"}


@pytest.mark.parametrize("policy", ["bayes-mf", "ucb1"])
def test_onboarding_works_in_a_store_with_little_or_nothing(policy):
    engine = palate.Engine(policy=policy)
    assert engine.onboard().is_empty()
    for user, item in "ux", "vx", "vy":
        engine.record(user, item, 5)
    assert sorted(engine.onboard(candidates=["x", "y", "unknown"])["item"]) == ["x", "y"]
    assert engine.onboard("u")["item"].to_list() == ["y"]


@pytest.mark.parametrize("policy", ["bayes-mf", "seals:period=100", "dual-mf"])
def test_similarity_is_the_cosine_of_the_embeddings(policy):
    engine = palate.Engine(policy=policy)
    engine.import_events(WORLD.ratings.head(3000))
    state = engine._transactions.replica.current().state
    (vectors, skipped), n = state.learner.item_embeddings(), len(state.items) + 1
    np.testing.assert_allclose(similarity(state, 3, np.arange(n)), cosines(vectors[:n, skipped:], 3), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"diversity": 0.5}, {"diversity": 0.5, "cap": {"genre": 1}}])
def test_a_varied_lists_propensities_match_the_frequencies(options):
    engine, films = stocked(explore=0.4), list(WORLD.genres)[:5]
    slates = [logged(engine, engine.recommend("ada", 2, candidates=films, **options))[0] for _ in range(3000)]
    for position in (0,) if "cap" in options else (0, 1):
        chances = {slate.items[position]: slate.propensities[position] for slate in slates}
        assert sorted(chances.values()) == pytest.approx([0.08] * 4 + [0.68])
        shown = [slate.items[position] for slate in slates]
        assert chances == pytest.approx({item: shown.count(item) / 3000 for item in chances}, abs=0.025)


@pytest.mark.parametrize("diversity", [0.2, 0.9])
def test_diversity_is_maximal_marginal_relevance(diversity, engine):
    state, plain = engine._transactions.replica.current().state, engine.recommend("viewer-1", 1000)
    scores, chosen = np.log(plain.scores), []
    vectors = state.learner.item_embeddings()[0][state.items.rows(plain.items), 1:]
    merit, nearest = (1 - diversity) * scores / (scores[0] - scores[59]), np.zeros(len(scores))
    for _ in range(6):
        chosen.append((merit - diversity * nearest).argmax())
        merit[chosen[-1]], nearest = -np.inf, np.maximum(nearest, cosines(vectors, chosen[-1]))
    assert engine.recommend("viewer-1", 6, diversity=diversity).items == [plain.items[at] for at in chosen]


def test_a_new_term_is_one_function_and_one_line(engine, monkeypatch):
    def term(state, request, time):
        return Term("context", lambda rows: 9.0 * (rows == state.items.row(last)))

    last = engine.recommend("ada", 1000).items[-1]
    monkeypatch.setattr(job, "TERMS", (*job.TERMS, term))
    slate = engine.recommend("ada", 1, explain=True)
    assert (slate.items, slate.reasons[0][0]["weight"], engine.recommend("ada", 1).items) == ([last], 9, [last])
