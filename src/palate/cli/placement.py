"""`palate placement`."""

import json
from typing import Annotated, Any

import typer

from palate.cli.json_flags import parsed
from palate.cli.output import AsJson, print_json, print_outcome, print_table
from palate.cli.store_argument import Store, open_existing
from palate.errors import SettingError, brief
from palate.settings import parse_pairs

app = typer.Typer(
    no_args_is_help=True, help="Set up the places where lists are shown. A running server follows at once."
)
Name = Annotated[str, typer.Argument(metavar="NAME")]
_BOOST = '{"where": {"brand": "acme"}, "by": 2}'


def _pin(text: str) -> tuple[str, Any]:
    position, equals, item = text.partition("=")
    if not equals:
        raise SettingError(f"--pin takes POSITION=ITEM, such as 1=mug, not {brief(text)}.")
    return position, parsed("--pin", item, '1={"item": "mug", "until": "2030-01-31"}') if item[:1] == "{" else item


def _pins(texts: list[str]) -> dict[str, list[Any]]:
    pins = list(map(_pin, texts))
    return {position: [pin for at, pin in pins if at == position] for position, _ in pins}


@app.command()
def put(
    store: Store,
    name: Name,
    like: Annotated[str | None, typer.Option(metavar="NAME", help="The placement to start from.")] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="That of a built-in placement.")] = None,
    where: Annotated[str | None, typer.Option(metavar="JSON", help='Such as `{"price": {"lte": 20}}`.')] = None,
    repeats: Annotated[str | None, typer.Option(help="When a used item may return: never, rest or always.")] = None,
    diversity: Annotated[float | None, typer.Option(help="From 0 to 1: prefer items unlike each other.")] = None,
    cap: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help="Such as `brand=2`. Repeatable.")] = None,
    boost: Annotated[list[str] | None, typer.Option(metavar="JSON", help=f"Such as `{_BOOST}`. Repeatable.")] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar="POSITION=ITEM", help="Such as `1=mug`. Repeatable.")] = None,
    value: Annotated[str | None, typer.Option(metavar="NAME", help="Rank by chance times this attribute.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make or replace a placement."""
    settings: dict[str, Any] = {
        "where": parsed("--where", where, '{"genre": "Comedy"}'),
        "cap": cap and parse_pairs(",".join(cap), "brand=2"),
        "boosts": boost and [parsed("--boost", own, _BOOST) for own in boost],
        "pins": pin and _pins(pin),
    }
    with open_existing(store) as engine:
        made = engine.put_placement(
            name, like=like, source=source, repeats=repeats, diversity=diversity, value=value, **settings
        )
    if as_json:
        print_json(made)
    else:
        _print([made])


@app.command("list")
def list_(store: Store, as_json: AsJson = False) -> None:
    """Show each placement's settings, and what it has earned."""
    with open_existing(store) as engine:
        (print_json if as_json else _print)(engine.placements())


@app.command()
def delete(store: Store, name: Name, as_json: AsJson = False) -> None:
    """Delete a placement. A built-in one gets its first settings again."""
    with open_existing(store) as engine:
        found = engine.delete_placement(name)
    print_outcome(as_json, "Deleted its settings." if found else "The store has no such placement.", found=found)


def _print(placements: list[dict[str, Any]]) -> None:
    def row(own: dict[str, Any]) -> list[str]:
        settings = (name for name in own if own[name] and name not in ("name", "source", "version", "blend", "totals"))
        lines = "\n".join(f"{name}: {json.dumps(own[name], ensure_ascii=False)}" for name in settings)
        *counts, revenue = own["totals"].values()
        return [own["name"], own["source"], lines, *(f"{count:,}" for count in counts), f"{revenue:,.2f}"]

    headings = ["Placement", "Source", "Settings", "Answered", "Clicked", "Purchases", "Revenue"]
    print_table(headings, map(row, placements), text_columns=3)
