"""`palate recommend`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.flags import flags_of, with_flags
from palate.cli.json_flags import parsed
from palate.cli.output import AsJson, check_output, print_json, print_outcome, print_table
from palate.cli.store_argument import Store, open_existing
from palate.errors import SettingError
from palate.progress import progress_bar
from palate.ranking.request import Request
from palate.settings import parse_pairs


@with_flags("request", "The list", flags_of(Request))
def run(
    store: Store,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Who the list is for; a stranger by default.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Write every user's list to --out.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .csv.gz, .jsonl or .parquet.")] = None,
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="How many items; 10 by default.")] = None,
    where: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"price": {"lte": 20}}`.')] = None,
    context: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"device": "phone"}`.')] = None,
    cap: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help="Such as `brand=2`. Repeatable.")] = None,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --all: a table of the users to mail.")
    ] = None,
    not_shown_for: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --all: leave out what a user was shown in, say, 28d.")
    ] = None,
    as_json: AsJson = False,
    *,
    request: dict[str, Any],
) -> None:
    """Print a user's list, or write everyone's to a file."""
    from palate.data.attribute_files import read_attributes
    from palate.data.write import check_destination, write_table
    from palate.engine.engine import labels

    if (out is not None) != everyone or (everyone and user is not None):
        raise SettingError("--all goes with --out FILE, and without --user.")
    if everyone and (context or request.keys() - {"diversity", "placement"}):
        given = "--context" if context else flags_of(Request)[min(request.keys() - {"diversity", "placement"})][1]
        raise SettingError(f"{given} is for one --user.")
    if (users or not_shown_for) and not everyone:
        raise SettingError("--users and --not-shown-for go with --all.")
    options = request | {"where": parsed("--where", where, '{"genre": "Comedy"}')}
    options |= {"cap": parse_pairs(",".join(cap or ()), "brand=2")}
    if out:
        check_output(out)
        check_destination(out)
        with open_existing(store) as engine, progress_bar("Making lists", None):
            mailed = list(read_attributes(users, "user")) if users else None
            lists = engine.recommend_all(10 if k is None else k, users=mailed, not_shown_for=not_shown_for, **options)
        write_table(lists, out)
        count = lists["user"].n_unique()
        print_outcome(as_json, f"Wrote the lists of {count:,} users to {out}.", users=count, file=str(out))
        return
    with open_existing(store) as engine:
        slate = engine.recommend(user, k, context=parsed("--context", context, '{"hour": 9}'), **options)
        names = [name or "" for name in labels(engine, slate.items * ("of" not in request))]
    if as_json:
        print_json(slate.as_json())
        return
    columns = {request.get("of", "Item"): slate.items} | ({"Name": names} if any(names) else {})
    for name in request.get("fields", ()):
        columns[name] = [str(own.get(name, "")) for own in slate.fields or ()]
    if slate.counts:
        columns["Users"] = ["" if count is None else f"{count:,}" for count in slate.counts]
    if slate.reasons:
        columns["Why"] = ["\n".join(reason["text"] for reason in reasons[:3]) for reasons in slate.reasons]
    rows = zip(*columns.values(), (f"{score:.3f}" for score in slate.scores), strict=True)
    print_table([*columns, "Score"], rows, text_columns=len(columns))
    if remark := _remark(slate, user, request):
        print(remark, file=sys.stderr)


def _remark(slate: "palate.Slate", user: str | None, request: dict[str, Any]) -> str | None:
    if "query" in request:
        return None if slate.items else "No item that may be shown matches the query."
    if "window" in request:
        return None if slate.items else f"No item that may be shown was chosen in the last {request['window']}."
    if not slate.items:
        return "The store has no item that this user may be shown."
    if user is not None and not slate.personalised and request.get("placement", "home") == "home":
        return "This list is not personalised: the policy has learned nothing about this user."
    return None
