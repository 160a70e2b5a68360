"""`palate demo`."""

import itertools
import secrets
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import palate
from palate.cli.output import AsJson, check_output, print_json, print_table
from palate.cli.serve import KEEP_ALIVE_SECONDS, MAX_CONNECTIONS, MAX_QUEUE, Port
from palate.cli.simulate import print_result
from palate.progress import progress_bar

if TYPE_CHECKING:
    from palate.data.synthetic import Cinema

POLICIES = ("bayes-mf", "top-clicked", "dual-mf", "random")


def run(
    report: Annotated[Path, typer.Option(metavar="FILE.html", help="Where the charts go.")] = Path("palate-demo.html"),
    serve: Annotated[bool, typer.Option("--serve", help="Open a storefront and its dashboard instead.")] = False,
    port: Port = 8000,
    as_json: AsJson = False,
) -> None:
    """Backtest and simulate a few policies on made-up films, then watch one viewer's list learn."""
    from palate.data.synthetic import cinema

    world = cinema()
    if serve:
        _serve(world, port)
        return
    check_output(report)
    if not as_json:
        _backtest(world)
        print("\n2. Four policies start from nothing, and learn from each click and skip.\n", flush=True)
    result = palate.simulate(world.ratings, POLICIES, protocol="open", rounds=20, runs=4)
    palate.report(result, report, "Four policies on made-up film ratings")
    if as_json:
        print_json(result.table.to_dicts())
        return
    print_result(result)
    print("\nEach viewer gets a list of five a round. ERR@5 also rewards putting the best first.")
    print(f"Charts: {report.resolve().as_uri()}")
    with progress_bar("Importing the other viewers", None):
        loved, rows = _visits(world)
    print(f"\n3. A live store. Ada is new. She clicks {loved}, and skips the rest.\n")
    print_table(["List", "Film", "Genre", "Score", "Ada"], rows, text_columns=3)
    print("\n4. Now try your own file of users, items and times:\n")
    print("   palate inspect events.csv")
    print("   palate backtest events.csv --report report.html")
    print("   palate import shop events.csv && palate recommend shop --user ID")
    print("\n   Or click around a storefront that learns: palate demo --serve")


def _backtest(world: "Cinema") -> None:
    from palate.data.synthetic import viewings
    from palate.reports.backtest_tables import CAVEAT, backtest_tables

    print("1. Would it beat the best sellers? A made-up log of viewings, replayed in order of time.\n", flush=True)
    print_table(*backtest_tables(palate.backtest(viewings(world)))[0])
    print(f"\n{CAVEAT}")


def _serve(world: "Cinema", port: int) -> None:
    from palate.service import server, shop
    from palate.service.access import Access
    from palate.service.gate import Gate
    from palate.service.monitor import start_logging
    from palate.service.worker import Worker

    with server.listen("127.0.0.1", port, keyed=False) as listener, tempfile.TemporaryDirectory() as store:
        with progress_bar("Stocking the shelves", None):
            shop.stock_shelves(store, world)
        gate = Gate(Worker(store), Access(secret=secrets.token_hex(32)), MAX_QUEUE)
        url, closing = server.url_of(listener), threading.Event()
        app = server.make_app(gate, shop=True)
        shop.add_shop(app, gate)
        print(f"Storefront: {url}/shop\nDashboard:  {url}/\nCtrl-C stops it, and nothing is kept.", flush=True)
        start_logging(access_log=False)
        threading.Thread(target=shop.browse, args=[url, world.genres, closing], daemon=True).start()
        try:
            server.run(app, gate, listener, MAX_CONNECTIONS, KEEP_ALIVE_SECONDS)
        finally:
            closing.set()


def _visits(world: "Cinema") -> tuple[str, list[list[str]]]:
    """Three lists for a new viewer, who turns out to love the genre that the first has least of."""
    loved, rows = "", []
    with palate.Engine() as engine:
        engine.import_events(world.ratings)
        for visit in "first", "second", "third":
            slate = engine.recommend("ada", k=5)
            genres = [world.genres[film] for film in slate.items]
            loved = loved or min(genres, key=genres.count)
            clicked = [film for film in slate.items if world.genres[film] == loved]
            engine.feedback(slate.id, clicked=clicked)
            for label, film, score in itertools.zip_longest([visit], slate.items, slate.scores):
                rows.append([label or "", film, world.genres[film], f"{score:.2f}", "clicks" * (film in clicked)])
            rows.append([])
    return loved, rows[:-1]
