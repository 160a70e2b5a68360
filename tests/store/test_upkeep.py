import json
import shutil
import stat

import polars as pl
import pytest

import palate
from palate.store.places import copy_store
from tests.release.formats import FOLDER
from tests.support import discard_snapshot, learned, sql

SECRET = "zq-secret-user"


@pytest.fixture
def shop(shop, place):
    copy_store(shop, place("stocked"))
    return place("stocked")


def fill(engine, films, user):
    own = films.head(30 if user else 0).with_columns(user=pl.lit(SECRET))
    engine.import_events(pl.concat([films, own]))
    slate = engine.recommend("ada", candidates=films["item"][:1])
    engine.feedback(slate.id, slate.items)
    if user:
        engine.feedback(engine.recommend(user).id)
        engine.record(user, "mug", id=f"{user}-1")


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_erased_user_was_never_there(on_disk, films, place, tmp_path, still_clock):
    with palate.Engine(place("shop") if on_disk else None) as engine, palate.Engine() as never:
        fill(engine, films, SECRET)
        fill(never, films, None)
        assert [engine.erase(SECRET), engine.erase(SECRET)] == [True, False]
        assert learned(engine) == learned(never)
        assert SECRET not in engine.events()["user"]
        assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("shop/*"))


@pytest.mark.slow
def test_another_process_drops_an_erased_user(shop):
    with palate.Engine(shop) as first, palate.Engine(shop) as second:
        first.erase("viewer-1")
        assert not second.user("viewer-1")["known"]
        assert learned(first) == learned(second)


@pytest.mark.slow
def test_expiry_keeps_what_was_learned_and_the_totals(shop):
    with palate.Engine(shop) as engine:
        slates = [engine.recommend("ada") for _ in range(3)]
        engine.feedback(slates[0].id, slates[0].items[:1])
        expected = learned(engine)
        assert [engine.expire(1), engine.expire(0), engine.expire(0)] == [0, 3, 0]
        with pytest.raises(palate.ExpiredSlateError):
            engine.feedback(slates[1].id)
    discard_snapshot(shop)
    with palate.Engine(shop) as engine:
        assert learned(engine) == expected
        assert sql(shop, "SELECT slates FROM expired") == [(3,)]
        assert engine.export_user("ada")["expired_slates"] == 3


@pytest.mark.slow
def test_a_whole_export_makes_the_same_store(shop, place, palate_cli, tmp_path):
    with palate.Engine(shop, rest=3) as engine:
        slate = engine.recommend("ada")
        assert palate_cli("export", shop, "--out", "all.palate").returncode == 0
        assert palate_cli("import", place("copy"), "all.palate").returncode == 0
        with palate.Engine(place("copy")) as copy:
            assert (copy.configure(), copy.items().rows()) == (engine.configure(), engine.items().rows())
            copy.feedback(slate.id)
    assert "not empty" in palate_cli("import", shop, "all.palate").stderr
    (tmp_path / "half").write_bytes((tmp_path / "all.palate").read_bytes()[:30_000])
    assert "Cannot restore" in palate_cli("import", "third", "half").stderr


def test_exported_text_stays_text_and_comes_back(palate_cli, tmp_path):
    with palate.Engine(tmp_path / "shop") as engine:
        engine.put_items([{"item": "=1+1", "@note": "+cmd", "price": -2.5, "available": True}, {"item": "007"}])
        engine.record("-ada", "007")
        items = engine.items()
    assert "attributes are not in it" in palate_cli("export", "shop", "--out", "e.csv").stderr
    palate_cli("export", "shop", "--out", "e.csv", "--items", "i.csv")
    assert json.loads(palate_cli("recommend", "shop", "--all", "--out", "l.csv", "--json").stdout)["users"] == 1
    assert (tmp_path / "i.csv").read_text().splitlines()[:2] == [
        "item,available,stock,'@note,price",
        "'=1+1,true,,'+cmd,-2.5",
    ]
    assert (tmp_path / "l.csv").read_text().splitlines()[1].startswith("'-ada,1,'=1+1,")
    palate_cli("import", "copy", "e.csv", "--items", "i.csv")
    with palate.Engine(tmp_path / "copy") as copy:
        assert copy.items().sort("item").equals(items.sort("item"))


def test_what_is_written_is_private_and_a_rewrite_keeps_a_chosen_mode(films, palate_cli, tmp_path):
    def modes(*patterns):
        return {stat.S_IMODE(path.stat().st_mode) for pattern in patterns for path in tmp_path.glob(pattern)}

    with palate.Engine(tmp_path / "private") as engine:
        engine.import_events(films)
        engine.backup(tmp_path / "all.palate")
        palate_cli("export", "private", "--out", "events.csv", "--slates", "slates.csv")
        assert len(list(tmp_path.glob("private/*"))) == 6
        assert (modes("private"), modes("private/*", "all.palate", "*.csv")) == ({0o700}, {0o600})
        for name in "private/log.sqlite", "all.palate", "events.csv":
            (tmp_path / name).chmod(0o640)
        engine.erase("viewer-1")
        engine.backup(tmp_path / "all.palate")
        palate_cli("export", "private", "--out", "events.csv")
    assert (tmp_path / "private/snapshot.bin").exists()
    assert modes("private/snapshot.bin", "all.palate", "events.csv") == {0o640}


def test_a_migration_closes_an_old_stores_files_to_others(tmp_path):
    shutil.copyfile(FOLDER / "store_2/store.palate", tmp_path / "log.sqlite")
    (tmp_path / "log.sqlite").chmod(0o644)
    with palate.Engine(tmp_path):
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
