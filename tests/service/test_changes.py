"""Promote, stop and undo: across two replicas, and when the write fails."""

import contextlib
import resource

import pytest

import palate
from palate.errors import ConflictError
from palate.store.places import copy_store
from tests.servers import eventually
from tests.service.test_experiments import wait_until_running
from tests.support import sql

pytestmark = pytest.mark.slow
ARMS = [{}, {"where": {"genre": "western"}}]


def serving(client):
    """The arms of some users' lists, and whether those hold only westerns."""
    slates = [client.recommend(f"viewer-{n}", fields=["genre"]) for n in range(12)]
    genres = {fields["genre"] for slate in slates for fields in slate.fields}
    return {slate.arm for slate in slates}, genres == {"western"}


def test_what_one_replica_promotes_stops_or_undoes_the_other_serves_and_a_stale_change_is_refused(shop, url, serve):
    copy_store(shop, url)
    one, other = (serve(store=url).client for _ in range(2))
    one.start_experiment(ARMS, name="first", placement="home")
    eventually(lambda: serving(other) == ({"A", "B"}, False))
    other.promote("B", name="first")
    assert (serving(one), one.experiment()["promoted"]) == (({None}, True), "B")

    promotion = other.history()["change"][0]
    undoing = one.undo(promotion)
    assert serving(other) == ({None}, False)
    with pytest.raises(ConflictError, match=f"undone already. To bring it back, undo {undoing}"):
        other.undo(promotion)

    other.start_experiment(["auto", "top-clicked"], name="second")
    eventually(lambda: serving(one)[0] == {"A", "B"})
    for stale in lambda: one.stop_experiment("first"), lambda: one.promote("B", name="first"):
        with pytest.raises(ConflictError, match="is over"):
            stale()
    assert other.experiment()["status"] == "running"
    one.stop_experiment("second")
    assert (serving(other), other.experiment()["status"]) == (({None}, False), "stopped")

    other.promote("B")
    eventually(lambda: one.stats()["policy"] == "top-clicked")
    one.undo(one.history()["change"][0])
    eventually(lambda: other.stats()["policy"] == "auto")
    assert one.history().equals(other.history())


@contextlib.contextmanager
def full_disk(server):
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2000, most))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))


@contextlib.contextmanager
def full_database(url, kind):
    """PostgreSQL refuses only records of one kind, so those before it in the transaction are written."""
    sql(url, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'")
    when = f"BEFORE INSERT ON log FOR EACH ROW WHEN (NEW.kind = '{kind}')"
    sql(url, f"CREATE TRIGGER refuse {when} EXECUTE FUNCTION refuse()")
    yield
    sql(url, "DROP FUNCTION refuse CASCADE")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_failed_write_changes_nothing_and_the_same_call_then_works(shop, place, serve):
    copy_store(shop, store := place("live"))
    server = serve(store=store)
    client = server.client

    def state():
        """All but the records that `serving` itself adds."""
        changes = sql(store, "SELECT * FROM log WHERE kind NOT IN ('slate', 'exposure') ORDER BY 1")
        return changes, client.history().rows(), client.placements(), client.configure(), serving(client)

    def fails_and_then_works(path, body, last_record):
        before = state()
        with full_database(store, last_record) if isinstance(store, str) else full_disk(server):
            refused = server.call("POST", path, body)
            assert (refused.status, refused.headers.get("Retry-After")) == (503, "1")
            assert "Try again" in refused.json()["error"]
            assert serving(client) == before[-1]
        assert state() == before
        assert server.call("POST", path, body).status == 200

    client.start_experiment(ARMS, placement="home")
    wait_until_running(client)
    fails_and_then_works("/v1/experiment/promote", {"arm": "B"}, "experiment")
    assert serving(client) == ({None}, True)

    fails_and_then_works("/v1/undo", {"change": client.history()["change"][0]}, "change")
    assert serving(client) == ({None}, False)

    client.start_experiment(["auto", "top-clicked"])
    wait_until_running(client)
    fails_and_then_works("/v1/experiment/stop", {}, "experiment")
    assert serving(client) == ({None}, False)

    fails_and_then_works("/v1/experiment/promote", {"arm": "B"}, "experiment")  # which has to relearn
    eventually(lambda: client.stats()["policy"] == "top-clicked")
    assert client.history()["kind"].to_list()[:3] == ["promotion", "undo", "promotion"]
    assert palate.check(store)["ok"]
