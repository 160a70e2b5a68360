"""`palate import`."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, chosen_kinds, print_features, read_given, takes_tables
from palate.cli.common_flags import MeaningPairs, SparkMaster, WeightPairs, meanings_of, weights_of
from palate.cli.dry_run import about_attributes, about_events, effects_of, existing_or_empty, report
from palate.cli.flags import flags_of, with_flags
from palate.cli.output import AsJson, print_json
from palate.cli.reading import FILES, Reading, print_reading, reads_events
from palate.cli.store_argument import Store, yield_to_servers
from palate.errors import SettingError, unknown, without_password
from palate.store.settings import AUTO, StoreSettings

_REPEATS = {
    "never": "Its users seldom come back to an item, so their lists leave out what they have had (--repeats never).",
    "always": "Its users often come back to an item, so their lists may hold what they have had (--repeats always).",
}


def _known_ids(engine: "palate.Engine", events: Any) -> Any:
    """Those of the events that are being imported, or else of the store's."""
    import polars as pl

    from palate.engine.engine import ids_of

    if events is not None:
        return events.ids
    return {side: pl.Series(ids_of(engine, side), dtype=pl.String) for side in ("user", "item")}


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
    weight: WeightPairs = None,
    meaning: MeaningPairs = None,
    ontology: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of terms, with is_a and same_as.")
    ] = None,
    skip_known: Annotated[
        bool, typer.Option("--skip-known/--no-skip-known", help="Leave out rows that the store already has.")
    ] = True,
    replace: Annotated[
        bool, typer.Option("--replace", help="--items is the whole catalogue: any other item becomes unavailable.")
    ] = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Even if --replace removes many items.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    title_column: Annotated[str | None, typer.Option(metavar="NAME", help="The attribute that names an item.")] = None,
    spark: SparkMaster = None,
    as_json: AsJson = False,
    settings: dict[str, Any],
    reading: Reading,
    tables: Tables,
) -> None:
    """Learn from past events, take in attributes, and set a store's settings. The store is made if it is new."""
    yield_to_servers()  # before any library starts its threads
    from palate.data.attribute_files import read_ontology
    from palate.data.description import Description
    from palate.data.features import check_kinds
    from palate.data.meanings import Meanings, check_meanings
    from palate.data.ontology import check_ontology
    from palate.data.read import Reader
    from palate.engine.changes import feeds, importing
    from palate.engine.checks import check_settings
    from palate.engine.engine import transactions_of
    from palate.engine.spool import Spool
    from palate.store.backup import is_backup, restore

    if settings.get("rest", "").isdecimal():
        settings["rest"] = int(settings["rest"])
    weights = weights_of(weight)
    settings = check_settings(scale=scale, weights=weights, **settings)
    meanings = check_meanings(meanings_of(meaning) or {})
    kinds, restored = check_kinds(chosen_kinds(tables)), bool(file and len(file) == 1 and is_backup(file[0]))
    if spark and len(file or ()) > 1:
        raise SettingError("--spark takes one folder of Parquet, as a store's first import.")
    if replace and "items" not in tables:
        raise SettingError("--replace needs the feed, as --items FILE.")
    if dry_run and (spark or restored):
        raise SettingError("--dry-run takes files of events or attributes, and neither a backup nor --spark.")
    with ExitStack() as stack:
        # All that can be refused comes first, so that it makes no store and changes none.
        (reader := Reader(file, **reading)).description = description = Description()
        events = None if not file or restored or spark else stack.enter_context(Spool.of(reader))
        terms = read_ontology(ontology) if ontology else []
        check_ontology(terms)
        if file and restored:
            restore(file[0], store)
        with existing_or_empty(store, settings.get("policy")) as engine:
            given = read_given(tables, reading, _known_ids(engine, events) if tables else None, kinds=False)
            stored = engine.configure()
            settings |= {"meanings": (stored["meanings"] or {}) | meanings} if meanings else {}
            settings |= {"kinds": (stored["kinds"] or {}) | kinds} if kinds else {}
            if title_column:
                names = [*given["items"].kinds, *engine.features().filter(side="item")["attribute"]]
                settings["title"] = _attribute(title_column, names)
            if kinds:
                check_kinds(kinds, [*given["users"].kinds, *given["items"].kinds, *engine.features()["attribute"]])
            meant = Meanings(*((stored | settings)[name] for name in ("meanings", "weights")))
            effects = effects_of(engine, given, replace)
            if dry_run:
                outcome = importing.foresee(transactions_of(engine), events, skip_known, meant) if events else None
                changed = {name: value for name, value in settings.items() if stored[name] != value}
                report(outcome, effects, changed, replace, as_json)
                return
        if events:
            importing.refuse_if_not_understood(meant, events)
        if "items" in effects and not confirm:
            feeds.check_removal(effects["items"])
        with palate.Engine(store, **settings) as engine:
            if ontology:
                engine.put_ontology(terms)
            # Items come first, so that the events show what their attributes are worth.
            engine.put_items(given["items"], replace=replace, confirm=confirm)
            outcome = importing.import_events(transactions_of(engine), events, True, skip_known) if events else None
            imported = outcome.new if outcome else engine.stats()["events"] * restored
            if spark and file and not restored:
                with palate.Spark(spark) as cluster:
                    imported = cluster.import_events(store, file[0], **reading)
            if "policy" in settings and not file:
                engine.refit()
            engine.put_users(given["users"])
            is_automatic = engine.configure()["repeats"] == AUTO
            stats, features = engine.stats(), engine.features() if tables else None
    described = meant.describe(events.kinds) if events else []
    if as_json:
        print_json(
            {"imported": imported}
            | ({"known": outcome.known, "corrected": outcome.corrected} if outcome else {})
            | ({"removed": effects["items"].removed} if replace and "items" in effects else {})
            | stats
            | (description.as_json() | {"kinds": described} if described else {})
            | ({} if features is None else {"features": features.to_dicts()})
        )
        return
    rows = " and ".join(f"{len(table.rows):,} {side}" for side, table in given.items() if table)
    counted = about_events(outcome) if outcome else f"{imported:,} events"
    taken = [counted] * bool(file) + [f"the attributes of {rows}"] * bool(rows) + ["the ontology"] * bool(ontology)
    if taken:
        print(f"Imported {', and '.join(taken)}.")
    if replace and "items" in effects:
        print(f"The feed left {about_attributes('items', effects['items'], True)}.")
    print("The store holds {events:,} events by {users:,} users on {items:,} items, and uses {policy}.".format(**stats))
    if events is not None and is_automatic:
        print(_REPEATS[stats["repeats"]])
    if events is not None and "no_sequence_model" in stats:
        print(f"The sequence model is left out: {stats['no_sequence_model']}.")
    if described:
        print()
        print_reading(description, described)
    if features is not None:
        print()
        print_features(features)
    if events is not None and events.events:
        print(f"Next: {shlex.join(['palate', 'recommend', without_password(store), '--user', events.ids['user'][0]])}")
