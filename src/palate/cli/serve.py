"""`palate serve`."""

from typing import Annotated

import typer

from palate.cli.store_argument import Store
from palate.data.limits import MAX_DAYS
from palate.settings import number

MAX_QUEUE, MAX_CONNECTIONS = 512, 2048
KEEP_ALIVE_SECONDS = 620  # above the 600 of the most patient common balancers, which must be the side that closes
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
    create: Annotated[bool, typer.Option("--create", help="Make the store if there is none.")] = False,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="A proxy or its network, whose X-Forwarded-For is believed. Repeatable."),
    ] = None,
    keep_alive: Annotated[
        int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="For which an idle connection is kept.")
    ] = KEEP_ALIVE_SECONDS,
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes. Give each a core.")] = 1,
) -> None:
    """Serve a store over HTTP, with a dashboard.

    Keys come from `PALATE_SITE_KEY` for browsers, `PALATE_SERVER_KEY` for your back end, and `PALATE_ADMIN_KEY`.
    A browser speaks for a user only with their token, which is signed with `PALATE_TOKEN_SECRET`.
    """
    from palate.service import server
    from palate.service.access import Access
    from palate.service.callers import networks_of
    from palate.service.monitor import start_logging
    from palate.service.supervisor import supervise
    from palate.service.team import Team
    from palate.store.places import open_log

    access = Access.from_environment(allow_origin or [])
    options = server.Options(
        store,
        access,
        number("--snapshot-seconds", snapshot_seconds, 0.01, 1e9),
        None if keep_days is None else number("--keep-days", keep_days, 0, MAX_DAYS),
        max_queue,
        networks_of(proxy or []),
        max_connections,
        keep_alive,
        access_log,
    )
    with server.listen(host, port, access.keyed) as listener:
        open_log(store, create).close()
        url = server.url_of(listener)
        listeners = server.one_each(listener, workers)
        print(f"Dashboard: {url}/\nAPI docs:  {url}/docs", flush=True)
        if workers == 1:
            options.serve(listener, Team())
        else:
            start_logging(access_log)
            raise typer.Exit(supervise(options.serve, listeners))
