"""`palate backtest`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import palate
from palate.cli.attribute_options import Tables, chosen_kinds, read_given, takes_tables
from palate.cli.common_flags import MeaningPairs, Report, Seed, WeightPairs, meanings_of, weights_of
from palate.cli.output import AsJson, check_output, print_json, print_table
from palate.cli.reading import Reading, reads_events


@reads_events
@takes_tables
def run(
    file: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Past events, with their times.")],
    *,
    policy: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Repeatable. By default the baselines, bayes-mf and auto.")
    ] = None,
    protocol: Annotated[str, typer.Option(help="stream, or site: lists on the page, which get feedback.")] = "stream",
    attention: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="On a site, that a list is read; 1 by default.")
    ] = None,
    organic: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="On a site, that a visit happens anyway; 1 by default.")
    ] = None,
    without_feedback: Annotated[
        bool, typer.Option("--without-feedback", help="On a site, add each policy again, sent only events.")
    ] = False,
    k: Annotated[int | None, typer.Option("-k", help="The length of a list: 10, or on a site 5.")] = None,
    history: Annotated[float, typer.Option(metavar="SHARE", help="Of the events, those that are imported.")] = 0.8,
    visits: Annotated[
        int, typer.Option(metavar="N", help="How many of the later visits to replay; 0 for all.")
    ] = 10_000,
    repeats: Annotated[
        str, typer.Option(help="Whether a user's own items may be listed: never, always or auto.")
    ] = "auto",
    weight: WeightPairs = None,
    meaning: MeaningPairs = None,
    seed: Seed = 0,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
) -> None:
    """Replay a log in order of time, and see whether a policy would beat your best sellers."""
    from palate.reports.backtest_tables import CAVEAT, answer_of, backtest_tables, describe_backtest

    if report:
        check_output(report, *file)
    weights = weights_of(weight)
    events = palate.read(file, **reading)
    attributes = read_given(tables, reading, events)
    result = palate.backtest(
        events,
        policy,
        protocol=protocol,
        attention=attention,
        organic=organic,
        without_feedback=without_feedback,
        items=attributes["items"],
        users=attributes["users"],
        kinds=chosen_kinds(tables) or None,
        k=k,
        history=history,
        visits=visits or None,
        repeats=repeats,
        weights=weights,
        meanings=meanings_of(meaning),
        seed=seed,
    )
    if as_json:
        print_json(result.table.to_dicts())
    else:
        print(*filter(None, [answer_of(result), describe_backtest(result)]), sep="\n", end="\n\n")
        for table in backtest_tables(result):
            print_table(*table)
            print()
        print(CAVEAT)
    if report:
        palate.report(result, report, f"A backtest on {file[0].name}")
        print(f"Wrote {report}.", file=sys.stderr)
