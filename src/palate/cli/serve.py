"""`palate serve`."""

import os
from typing import Annotated

import typer

from palate.cli.store_argument import Store
from palate.data.limits import MAX_DAYS
from palate.settings import number

MAX_QUEUE, MAX_CONNECTIONS = 512, 2048
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free one.")]


def run(
    store: Store,
    host: Annotated[str, typer.Option(metavar="H", help="Any but loopback needs keys.")] = "127.0.0.1",
    port: Port = 8000,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="A site whose pages may call. Repeatable.")
    ] = None,
    keep_days: Annotated[float | None, typer.Option(metavar="N", help="Expire slates older than this.")] = None,
    snapshot_seconds: Annotated[float, typer.Option(metavar="N", help="Between snapshots.")] = 60,
    max_queue: Annotated[int, typer.Option(min=1, metavar="N", help="Waiting requests; more get 429.")] = MAX_QUEUE,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log every request.")] = False,
    max_connections: Annotated[int, typer.Option(min=1, metavar="N", help="Open at once.")] = MAX_CONNECTIONS,
) -> None:
    """Serve a store over HTTP, with a dashboard. The store is made if it is new.

    Keys come from `PALATE_SITE_KEY` and `PALATE_ADMIN_KEY`. With `PALATE_TOKEN_SECRET`, the site key needs a
    user's token to speak for them.
    """
    from palate.service import server
    from palate.service.access import Access
    from palate.service.gate import Gate
    from palate.service.monitor import start_logging
    from palate.service.worker import Worker

    site_key, admin_key, secret = (
        os.getenv(f"PALATE_{name}", "") for name in ("SITE_KEY", "ADMIN_KEY", "TOKEN_SECRET")
    )
    access = Access(site_key, admin_key, allow_origin or [], secret)
    days = None if keep_days is None else number("--keep-days", keep_days, 0, MAX_DAYS)
    gate = Gate(Worker(store, number("--snapshot-seconds", snapshot_seconds, 0.01, 1e9), days), access, max_queue)
    with server.listen(host, port, access.keyed) as listener:
        print(f"Dashboard: {server.url_of(listener)}/\nAPI docs:  {server.url_of(listener)}/docs", flush=True)
        start_logging(access_log)
        server.run(server.make_app(gate), gate, listener, max_connections)
