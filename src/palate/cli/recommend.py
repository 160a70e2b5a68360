"""`palate recommend`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from palate.cli.json_flags import parsed
from palate.cli.output import AsJson, check_output, print_json, print_outcome, print_table
from palate.cli.store_argument import Store, open_existing
from palate.errors import SettingError
from palate.progress import progress_bar
from palate.settings import parse_pairs


def run(
    store: Store,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Who the list is for.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Write every user's list to --out.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .jsonl or .parquet.")] = None,
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="How many items; 10 by default.")] = None,
    where: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"price": {"lte": 20}}`.')] = None,
    context: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"device": "phone"}`.')] = None,
    diversity: Annotated[float | None, typer.Option(help="From 0 to 1: prefer items unlike each other.")] = None,
    cap: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help="Such as `brand=2`. Repeatable.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each item is there.")] = False,
    placement: Annotated[str | None, typer.Option(metavar="NAME", help="Such as `buy-again`; home by default.")] = None,
    candidate: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="The only items to rank. Repeatable.")
    ] = None,
    after: Annotated[str | None, typer.Option(metavar="SLATE", help="The id of the page before.")] = None,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="An attribute to show. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a user's list, or write everyone's to a file."""
    from palate.data.write import check_destination, write_table
    from palate.engine.engine import labels

    if (user is not None) == everyone or (out is not None) != everyone:
        raise SettingError("Give either --user ID, or --all with --out FILE.")
    if everyone and (context or explain or candidate or after or field):
        raise SettingError("--context, --explain, --candidate, --after and --field are for one --user.")
    options: dict[str, Any] = {"where": parsed("--where", where, '{"genre": "Comedy"}'), "diversity": diversity}
    options |= {"cap": parse_pairs(",".join(cap or ()), "brand=2"), "placement": placement}
    if out:
        check_output(out)
        check_destination(out)
        with open_existing(store) as engine, progress_bar("Making lists", None):
            lists = engine.recommend_all(10 if k is None else k, **options)
        write_table(lists, out)
        users = lists["user"].n_unique()
        print_outcome(as_json, f"Wrote the lists of {users:,} users to {out}.", users=users, file=str(out))
        return
    with open_existing(store) as engine:
        slate = engine.recommend(
            user,
            k,
            context=parsed("--context", context, '{"hour": 9}'),
            explain=explain,
            candidates=candidate,
            after=after,
            fields=field,
            **options,
        )
        names = [name or "" for name in labels(engine, slate.items)]
    if as_json:
        print_json(slate.as_json())
        return
    columns = {"Item": slate.items} | ({"Name": names} if any(names) else {})
    for name in field or ():
        columns[name] = [str(own.get(name, "")) for own in slate.fields or ()]
    if slate.reasons:
        columns["Why"] = ["\n".join(reason["text"] for reason in reasons[:3]) for reasons in slate.reasons]
    rows = zip(*columns.values(), (f"{score:.3f}" for score in slate.scores), strict=True)
    print_table([*columns, "Score"], rows, text_columns=len(columns))
    if not slate.items:
        print("The store has no item that this user may be shown.", file=sys.stderr)
    elif not slate.personalised and placement in (None, "home"):
        print("This list is not personalised: the policy has learned nothing about this user.", file=sys.stderr)
