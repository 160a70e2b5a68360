import itertools
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import psycopg
import pytest

import palate
from palate.engine.state import learning
from palate.store import snapshot
from palate.store.places import copy_store, open_log
from tests.databases import PASSWORD, Postgres
from tests.servers import eventually
from tests.support import learned, log_of, sql


def write(name, clients, done, stop):
    """Each call goes to the next replica, and is tried again until one acknowledges it."""
    turns = itertools.cycle(range(len(clients)))

    def acknowledged(verb, *arguments, **options):
        def attempt():
            try:
                return [getattr(clients[next(turns)], verb)(*arguments, **options)]
            except palate.StoreError:
                return None

        return eventually(attempt)[0]

    for user in (f"web-{name}-{n}" for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count())):
        slate = eventually(lambda user=user: (own := acknowledged("recommend", user, 3)).id and own)
        acknowledged("feedback", slate.id, slate.items[1:2])
        acknowledged("record", user, "mug", id=user)
        done.append(user)


@pytest.mark.slow
def test_three_replicas_outlive_a_kill_and_a_crash_of_the_database(shop, url, postgres, serve, palate_cli, tmp_path):
    assert palate_cli("copy", shop, url).returncode == 0
    servers = [serve("--snapshot-seconds", 0.5, store=url) for _ in range(3)]
    done, stop = [], threading.Event()

    def work_for_a_while():
        enough = len(done) + 150
        eventually(lambda: len(done) > enough)

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, n, [server.client for server in servers], done, stop) for n in range(6)]
        try:
            work_for_a_while()
            servers[0].kill()
            work_for_a_while()
            postgres.crash()
            try:
                eventually(lambda: servers[1].call("GET", "/healthz").json()["status"] == "unreachable")
            finally:
                postgres.start()
            work_for_a_while()
        finally:
            stop.set()
    assert [writer.exception() for writer in writers] == [None] * 6
    ((count, last),) = sql(url, "SELECT count(*), max(seq) FROM log")
    assert count == last

    copy_store(url, tmp_path / "replay")  # without the snapshot, which a replica wrote
    with palate.Engine(tmp_path / "replay") as replay, palate.Engine(url) as from_snapshot:
        counts = replay.events().filter(pl.col("user").str.starts_with("web"))["user"].value_counts()
        assert dict(counts.rows()) == dict.fromkeys(done, 2)
        for server, user in itertools.product(servers[1:], done):
            assert server.client.user(user) == replay.user(user)
        assert learned(from_snapshot) == learned(replay)
    with log_of(url) as log, log.open_snapshot() as file:
        assert snapshot.read(file)[0]["anchor"][0] > last / 2
    assert not any(PASSWORD in server.log.read_text() for server in servers)
    assert "Cannot use postgresql://127.0.0.1" in servers[1].log.read_text()


def test_a_new_replica_starts_from_the_shared_snapshot(url, films, monkeypatch):
    with palate.Engine(url) as first:
        first.import_events(films)
        monkeypatch.setattr(learning, "apply", None)
        with palate.Engine(url) as second:
            assert learned(second) == learned(first)


def test_a_replica_forgets_what_a_restored_database_lacks(url):
    with palate.Engine(url) as engine:
        engine.record("ada", "tea")
        engine.record("bob", "tea")
        sql(url, "DELETE FROM log WHERE seq = 3")
        sql(url, f"SELECT pg_terminate_backend({engine._transactions.log._connection.db.info.backend_pid}, 5000)")
        with palate.Engine(url) as other:
            other.record("cy", "tea")
            assert learned(engine) == learned(other)


def test_a_copy_there_and_back_keeps_everything(shop, url, tmp_path):
    with palate.Engine(shop) as engine:
        engine.recommend("ada")
        engine.expire(0)
        engine.record("ada", "50% of '?'", id="once")
        engine.feedback(engine.recommend("ada", where={"genre": {"ne": "%s"}}).id)
    assert copy_store(shop, url) == copy_store(url, tmp_path / "back")
    with log_of(shop) as first, log_of(tmp_path / "back") as second:
        assert repr([*first.read(0, first.last(), True)]) == repr([*second.read(0, second.last(), True)])
    for table in "expired", "event_ids":
        assert sql(shop, f"SELECT * FROM {table}") == sql(tmp_path / "back", f"SELECT * FROM {table}") != []
    with pytest.raises(palate.StoreError, match="not empty"):
        copy_store(shop, url)


def test_commands_take_a_url_and_never_show_its_password(url, films, palate_cli, tmp_path):
    films.write_csv(tmp_path / "films.csv")
    runs = [palate_cli("recommend", url, "--user", "ada"), palate_cli("import", url, "films.csv")]
    runs += [palate_cli("recommend", url, "--user", "ada"), palate_cli("off-policy", url, "--policy", "random")]
    runs += [palate_cli("import", "shop", url)]
    assert [run.returncode for run in runs] == [2, 0, 0, 0, 2]
    assert "There is no store" in runs[0].stderr
    assert not any(PASSWORD in run.stdout + run.stderr for run in runs)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://palate:{secret}@{place}/postgres",
        "postgresql://palate@{place}/postgres?password={secret}",
        "postgresql://palate:%zz{secret}@{place}/postgres",
        "postgresql://palate:a@{secret}@{place}/postgres",
        "postgresql://palate:a/{secret}@{place}/postgres",
        "postgresql://palate:{secret}?a@{place}/postgres",
        "postgresql://palate:{secret}@{place}/postgres?schema=a%22b",
        "postgresql://palate:{secret}@{place}/postgres?colour=red",
        "postgresql:/palate:{secret}@{place}/postgres",
        "postgre://palate:{secret}@{place}/postgres",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(address, postgres):
    secret = "wrong" + "-password"
    with pytest.raises(palate.StoreError) as refusal:
        palate.Engine(address.format(secret=secret, place=f"127.0.0.1:{postgres.port}"))
    assert secret not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "keywords", ["host=127.0.0.1 password=zq", "password = zq dbname=shop", "Server=db;Password=zq"]
)
def test_a_connection_string_makes_no_folder(keywords, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(palate.StoreError, match="postgresql://") as refusal:
        palate.Engine(keywords)
    assert ("zq" in str(refusal.value), list(tmp_path.iterdir())) == (False, [])


@pytest.mark.slow
def test_two_replicas_run_one_experiment(shop, url, serve):
    copy_store(shop, url)
    clients = [serve(store=url).client for _ in range(2)]
    clients[0].start_experiment(["bayes-mf", "top-clicked"], bandit=True)
    eventually(lambda: all(client.experiment()["status"] == "running" for client in clients))
    arms = {}
    for user in range(400):
        slate = clients[user % 2].recommend(user, 2)
        clients[1 - user % 2].feedback(slate.id, slate.items[: user % 5 < (4 if slate.arm == "B" else 1)])
        arms[user] = slate.arm
    result = clients[0].experiment()
    assert result == clients[1].experiment()
    assert [(arm["users"], arm["dropped"]) for arm in result["arms"]] == [
        (list(arms.values()).count(arm), arm == "A") for arm in "AB"
    ]
    assert clients[1].promote()["promoted"] == "B"
    assert [client.stats()["policy"] for client in clients] == ["top-clicked"] * 2


@pytest.mark.slow
def test_a_replica_follows_the_primary_through_an_outage_a_freeze_and_a_failover(serve):
    def health():
        return server.call("GET", "/healthz").status

    def writes(id):
        return server.call("POST", "/v1/events", {"events": [{"user": "ada", "item": id, "id": id}]}).status == 200

    with closing(Postgres()) as primary, closing(Postgres(standby_of=primary)) as standby:
        hosts = ",".join(f"127.0.0.1:{own.port}" for own in (primary, standby))
        server = serve(store=f"postgresql://palate:{PASSWORD}@{hosts}/postgres")
        assert writes("first")
        primary.crash()
        eventually(lambda: health() == 503, 30)
        assert b"palate_ready 0.0" in server.call("GET", "/metrics").data
        primary.start()
        eventually(lambda: writes("after the outage") and health() == 200, 30)
        eventually(lambda: sql(standby.url, "SELECT count(*) FROM event_ids") == [(2,)], 30)
        with primary.frozen():
            began = time.monotonic()
            assert not writes("while frozen")
            assert (time.monotonic() - began < 30, health()) == (True, 503)
            standby.promote()
            eventually(lambda: writes("after the failover") and health() == 200, 60)
        assert server.client.user("ada")["events"] == 3


def test_a_database_with_a_publication_takes_a_store(films):
    with closing(Postgres()) as server:
        with psycopg.connect(server.url) as database:
            database.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        with palate.Engine(server.url) as engine:
            engine.import_events(films)
            engine.recommend("viewer-2")
            assert (engine.expire(0), engine.erase("viewer-1")) == (1, True)
            engine._transactions.log.probe()
            assert engine._transactions.log.last_scrubbed() == engine._transactions.log.last_erasure()


def test_no_piece_of_a_snapshot_grows_with_the_store(url):
    saved = {"users": [f"user-{n}" for n in range(400_000)]}
    with closing(open_log(url)) as log:
        log.save_snapshot(snapshot.pieces_of(saved, {}))
        assert sql(url, "SELECT max(length(piece)) FROM snapshot") == [(2**20,)]
        with log.open_snapshot() as file:
            assert snapshot.read(file) == (saved, {})


def test_a_long_reader_keeps_its_keys_and_holds_up_nobody(url):
    with palate.Engine(url) as engine, log_of(url) as reader:
        for user in "ada", "bob":
            engine.record(user, "tea")
        log = engine._transactions.log
        with reader.reading():
            last = reader.last()
            assert engine.erase("ada")
            engine.record("cy", "tea")
            assert [entry.record.user for entry in reader.read(1, last)] == ["ada", "bob"]
            assert reader.last_scrubbed() == 0
        eventually(lambda: reader.last_scrubbed() == reader.last_erasure() > 0, 30)
        assert (log.damage, engine.events()["user"].to_list()) == (None, ["bob", "cy"])
