"""`palate import`."""

import shlex
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, chosen_kinds, print_features, read_given, takes_tables
from palate.cli.flags import flags_of, with_flags
from palate.cli.output import AsJson, print_json
from palate.cli.reading import FILES, Reading, print_reading, reads_events
from palate.cli.spark import SparkMaster
from palate.cli.store_argument import Store, open_existing
from palate.errors import SettingError, StoreError, unknown, without_password
from palate.settings import parse_pairs
from palate.store.settings import AUTO, StoreSettings

_REPEATS = {
    "never": "Its users seldom come back to an item, so their lists leave out what they have had (--repeats never).",
    "always": "Its users often come back to an item, so their lists may hold what they have had (--repeats always).",
}


def _known_ids(store: str, events: Any) -> Any:
    """Those of the events that are being imported, or else of the store's."""
    import polars as pl

    from palate.engine.engine import ids_of

    if events is not None:
        return events.ids
    with suppress(StoreError), open_existing(store) as engine:
        return {side: pl.Series(ids_of(engine, side), dtype=pl.String) for side in ("user", "item")}
    return None


def _attribute(wanted: str, names: list[str]) -> str:
    """By its name, or in a file without a header, by its number."""
    if not (found := [name for name in (wanted, f"column{wanted}") if name in names]):
        raise unknown("attribute", wanted, dict.fromkeys(names))
    return found[0]


@reads_events
@takes_tables
@with_flags("settings", "The store's settings", flags_of(StoreSettings))
def run(
    store: Store,
    file: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=f"Past events, or a backup. {FILES}")
    ] = None,
    *,
    scale: Annotated[tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The rating scale.")] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="KIND=W", help="Such as `purchase=3`. Repeatable.")
    ] = None,
    meaning: Annotated[
        list[str] | None, typer.Option(metavar="KIND=MEANING", help="Such as `share=like`. Repeatable.")
    ] = None,
    skip_known: Annotated[
        bool, typer.Option("--skip-known", help="Leave out rows that the store already has.")
    ] = False,
    title_column: Annotated[str | None, typer.Option(metavar="NAME", help="The attribute that names an item.")] = None,
    spark: SparkMaster = None,
    as_json: AsJson = False,
    settings: dict[str, Any],
    reading: Reading,
    tables: Tables,
) -> None:
    """Learn from past events, take in attributes, and set a store's settings. The store is made if it is new."""
    from palate.data.description import Description
    from palate.data.features import check_kinds
    from palate.data.meanings import check_meanings
    from palate.data.read import Reader
    from palate.engine.engine import describe_kinds
    from palate.engine.spool import Spool
    from palate.store.backup import is_backup, restore

    if settings.get("rest", "").isdecimal():
        settings["rest"] = int(settings["rest"])
    weights = parse_pairs(",".join(weight), "purchase=3") if weight else None
    if spark and (skip_known or len(file or ()) > 1):
        raise SettingError("--spark takes one folder of Parquet, as a store's first import, and so no --skip-known.")
    meanings = check_meanings(parse_pairs(",".join(meaning or ()), "share=like"))
    with ExitStack() as stack:
        # Files are read first, so that a bad one makes no store.
        kinds, restored = check_kinds(chosen_kinds(tables)), bool(file and len(file) == 1 and is_backup(file[0]))
        (reader := Reader(file, **reading)).description = description = Description()
        events = None if not file or restored or spark else stack.enter_context(Spool.of(reader))
        given = read_given(tables, reading, _known_ids(store, events) if tables else None, kinds=False)
        if file and restored:
            restore(file[0], store)
        with palate.Engine(store, scale=scale, weights=weights, **settings) as engine:
            if title_column:
                names = [*given["items"].kinds, *engine.features().filter(side="item")["attribute"]]
                engine.configure(title=_attribute(title_column, names))
            if meanings:
                engine.configure(meanings=(engine.configure()["meanings"] or {}) | meanings)
            if kinds:
                check_kinds(kinds, [*given["users"].kinds, *given["items"].kinds, *engine.features()["attribute"]])
                engine.configure(kinds=(engine.configure()["kinds"] or {}) | kinds)
            engine.put_items(given["items"])  # first, so that the events show what the attributes are worth
            imported = 0 if events is None else engine.import_events(events, skip_known=skip_known)
            meant = describe_kinds(engine, events.kinds) if events else []
            if spark and file and not restored:
                with palate.Spark(spark) as cluster:
                    imported = cluster.import_events(store, file[0], **reading)
            if "policy" in settings and not file:
                engine.refit()
            engine.put_users(given["users"])
            is_automatic = engine.configure()["repeats"] == AUTO
            stats, features = engine.stats(), engine.features() if tables else None
    imported = stats["events"] if restored else imported
    if as_json:
        print_json(
            {"imported": imported}
            | stats
            | (description.as_json() | {"kinds": meant} if meant else {})
            | ({} if features is None else {"features": features.to_dicts()})
        )
        return
    cause = "were already there" if skip_known else "had ids that were already there"
    left_out = events.events - imported if events is not None else 0
    known = f" ({left_out:,} more {cause}, or were erased)" if left_out > 0 else ""
    described = " and ".join(f"{len(table.rows):,} {side}" for side, table in given.items() if table)
    print(f"Imported {imported:,} events{known}{described and f', and the attributes of {described}'}.")
    print("The store holds {events:,} events by {users:,} users on {items:,} items, and uses {policy}.".format(**stats))
    if events is not None and is_automatic:
        print(_REPEATS[stats["repeats"]])
    if meant:
        print()
        print_reading(description, meant)
    if features is not None:
        print()
        print_features(features)
    if events is not None and events.events:
        print(f"Next: {shlex.join(['palate', 'recommend', without_password(store), '--user', events.ids['user'][0]])}")
