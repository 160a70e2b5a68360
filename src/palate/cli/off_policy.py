"""`palate off-policy`."""

from typing import Annotated

import typer

import palate
from palate.cli.common_flags import Seed
from palate.cli.flags import Flags, with_flags
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.reading import COLUMN, EVENT_FLAGS, Reading

_SHARED = "item", "user", "time", "separator", "decimal", "time_format", "sheet", "skip_bad_rows"
_FLAGS: Flags = {
    "click": (str, "--click-column", f"0 or 1, or another reward. {COLUMN}."),
    "propensity": (str, "--propensity-column", "The chance that the item had of being shown at its position."),
    "position": (str, "--position-column", "From 0 or from 1."),
    "slate": (str, "--slate-column", "What the rows of one list share."),
    "context": (list[str], "--context-column", "Such as the device. Repeatable."),
} | {key: EVENT_FLAGS[key] for key in _SHARED}


@with_flags("reading", "Reading a file", _FLAGS)
def run(
    log: Annotated[str, typer.Argument(metavar="STORE|FILE", help="A store, or a file of impressions.")],
    *,
    policy: Annotated[list[str], typer.Option(metavar="SPEC", help="The policy to judge. Repeatable.")],
    freeze: Annotated[bool, typer.Option("--freeze", help="It learns nothing after the first logged list.")] = False,
    positions: Annotated[int | None, typer.Option(metavar="N", help="Count only the first of each list.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Judge by the lists from then on.")] = None,
    reward: Annotated[str, typer.Option(help="In a store: click, or rating.")] = "click",
    placement: Annotated[str | None, typer.Option(help="In a store: judge by its lists alone.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Estimate from a log what other policies would have earned."""
    from palate.reports.text_tables import describe_estimates, estimates_table

    result = palate.off_policy(
        log,
        policy,
        freeze=freeze,
        positions=positions,
        since=since,
        reward=reward,
        placement=placement,
        seed=seed,
        **reading,
    )
    if as_json:
        print_json(result.table.to_dicts())
        return
    print(describe_estimates(result), end="\n\n")
    print_table(*estimates_table(result))
