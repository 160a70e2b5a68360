"""`palate simulate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.output import AsJson, check_output, print_json, print_table
from palate.cli.reading import Flags, Reading, reads_events, with_flags
from palate.cli.spark import SparkMaster
from palate.cli.tables import Tables, mention_kinds, read_given, takes_tables

RIVALS = {
    "replay": ("repeat-best", "seals", "ucb1"),
    "no-replay": ("seals", "ucb1"),
    "lists": ("dual-mf", "co-rating"),
    "open": ("top-clicked", "dual-mf"),
}
_WORLD: Flags = {
    "power_law": (float, "--power-law", "Its exponent, such as 1: the most active users arrive the most."),
    "repeats": (int, "--repeats", "How often a user may meet one item."),
    "matrix": (str, "--matrix", "dense, completed or synthetic, such as `dense:users=500,items=200`."),
    "stock": (int, "--stock", "Units of each item. A click sells one."),
    "churn": (bool, "--churn", "Users and items come and go, at the file's times if it has them."),
    "lifetime": (float, "--lifetime", "Or each stays for this share of the run."),
    "drift": (float, "--drift", "The share of users whose tastes change midway."),
    "drift_over": (float, "--drift-over", "The share of the run that the change takes; 0 by default."),
    "boredom": (float, "--boredom", "Stars that a kind of item loses as a user keeps clicking it."),
    "interest": (float, "--interest", "Stars that a kind gains as a user keeps meeting it."),
    "delay": (float, "--delay", "The mean number of visits by which feedback is late."),
    "fakes": (float, "--fakes", "Fake profiles, as a share of the users."),
    "fake_ratings": (int, "--fake-ratings", "That one sends at each visit: 1 by default, and 0 for a control."),
    "attack": (str, "--attack", "push a poor item (the default), or nuke a good one."),
}


@reads_events
@with_flags("world", "The world", _WORLD)
@takes_tables
def run(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Ratings; without it, the demo's.")] = None,
    *,
    protocol: Annotated[str, typer.Option(metavar="NAME", help="replay, no-replay, lists or open.")] = "replay",
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="Such as `bayes-mf` or `seals:alpha=8000,period=1000`. Repeat the flag to compare.",
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="By default one a rating; half that in no-replay.")] = None,
    rounds: Annotated[int | None, typer.Option(help="Lists for each user: by default 50, or 30 in open.")] = None,
    click_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="err (the default), navigational, informational or almost-random."),
    ] = None,
    history: Annotated[float, typer.Option(metavar="SHARE", help="Of each user's high ratings, imported first.")] = 0.0,
    freeze: Annotated[bool, typer.Option("--freeze", help="Learn nothing after that import.")] = False,
    runs: Annotated[int, typer.Option(help="Runs of each policy; two or more give intervals.")] = 5,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    noise: Annotated[float, typer.Option(metavar="SD", help="Gaussian noise on each rating shown to a policy.")] = 0.0,
    threads: Annotated[int | None, typer.Option(help="Runs at a time; by default one a core.")] = None,
    spark: SparkMaster = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with charts.")] = None,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
    world: dict[str, Any],
) -> None:
    """Compare policies that start from nothing and learn as they recommend."""
    from palate.data.synthetic import cinema

    if report:
        check_output(report, file, tables.get("items"), tables.get("users"))
    data = cinema().ratings if file is None else palate.read(file, **reading)
    policies = policy or ["bayes-mf", *RIVALS.get(protocol, ()), "random"]
    mention_kinds(given := read_given(tables, reading.get("decimal")))
    with palate.Spark(spark) if spark else nullcontext() as cluster:
        result = palate.simulate(
            data,
            policies,
            protocol=protocol,
            steps=steps,
            rounds=rounds,
            click_model=click_model,
            history=history,
            freeze=freeze,
            world=world,
            items=given["items"],
            users=given["users"],
            runs=runs,
            seed=seed,
            noise=noise,
            threads=threads,
            cluster=cluster,
        )
    if result.setup["bias"]:
        print(f"Note: {result.setup['bias']}", file=sys.stderr)
    if as_json:
        print_json(result.table.to_dicts())
    else:
        print_result(result)
    if report:
        palate.report(result, report, f"Simulation on {file.name if file else 'made-up film ratings'}")
        print(f"Wrote {report}.", file=sys.stderr)


def print_result(result: "palate.Simulation") -> None:
    from palate.reports.tables import EXPOSURE, describe, text_table

    print(describe(result.setup), end="\n\n")
    print_table(*text_table(result.table))
    print()
    print_table(*text_table(result.table, EXPOSURE))
