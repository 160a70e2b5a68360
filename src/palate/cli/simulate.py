"""`palate simulate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, mention_kinds, read_given, takes_tables
from palate.cli.common_flags import Report, Seed, SparkMaster
from palate.cli.output import AsJson, check_output, print_json, print_report, with_differences
from palate.cli.reading import Reading, reads_events
from palate.cli.worlds import takes_protocol, takes_world

RIVALS = {
    "replay": ("repeat-best", "seals", "ucb1"),
    "no-replay": ("seals", "ucb1"),
    "lists": ("dual-mf", "co-rating"),
    "open": ("top-clicked", "dual-mf"),
}


@reads_events
@takes_world
@takes_tables
@takes_protocol
def run(
    file: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Ratings; without it, the demo's.")
    ] = None,
    *,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="Such as `bayes-mf` or `seals:alpha=8000,period=1000`. Repeat the flag to compare.",
        ),
    ] = None,
    seed: Seed = 0,
    threads: Annotated[int | None, typer.Option(help="Runs at a time; by default one a core.")] = None,
    spark: SparkMaster = None,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
    world: dict[str, Any],
    rules: dict[str, Any],
) -> None:
    """Compare policies that start from nothing and learn as they recommend."""
    from palate.data.synthetic import cinema

    if report:
        check_output(report, *file or (), tables.get("items"), tables.get("users"))
    data = cinema().ratings if not file else palate.read(file, **reading)
    policies = policy or ["bayes-mf", *RIVALS.get(rules.get("protocol", "replay"), ()), "random"]
    mention_kinds(given := read_given(tables, reading, data))
    rules |= given
    with palate.Spark(spark) if spark else nullcontext() as cluster:
        result = palate.simulate(data, policies, world=world, seed=seed, threads=threads, cluster=cluster, **rules)
    if result.setup["bias"]:
        print(f"Note: {result.setup['bias']}", file=sys.stderr)
    if as_json:
        print_json(with_differences(result))
    else:
        print_result(result)
    if report:
        palate.report(result, report, f"Simulation on {file[0].name if file else 'made-up film ratings'}")
        print(f"Wrote {report}.", file=sys.stderr)


def print_result(result: "palate.Simulation") -> None:
    from palate.reports.text_tables import describe, simulation_notes, simulation_tables

    print_report(describe(result.setup), simulation_tables(result), simulation_notes(result))
