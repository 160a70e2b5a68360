"""`palate evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import palate
from palate.cli.attribute_options import Tables, mention_kinds, read_given, takes_tables
from palate.cli.common_flags import Report, Threads
from palate.cli.output import AsJson, check_output, print_json, print_report, with_differences
from palate.cli.reading import Reading, reads_events


@reads_events
@takes_tables
def run(
    file: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Events to split, or with --test to train on.")],
    *,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Held-out events.")] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="random (the default), k-fold, time, last-item, last-basket, last-n, given-n, items or users.",
        ),
    ] = None,
    test_share: Annotated[float, typer.Option(help="What random, time, items and users hold out.")] = 0.2,
    n: Annotated[int, typer.Option("-n", help="The n of last-item, last-n and given-n.")] = 1,
    folds: Annotated[int, typer.Option(help="The k of k-fold.")] = 5,
    recent: Annotated[
        int, typer.Option(metavar="N", help="Each user's last N training events are only input, and not trained on.")
    ] = 0,
    sessions: Annotated[
        bool, typer.Option("--sessions", help="Each test user is a stranger, whose last event is to be found.")
    ] = False,
    repeats: Annotated[str, typer.Option(help="Whether a user's own items are ranked: never or always.")] = "never",
    model: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Such as `als:factors=32`. Repeat the flag to compare.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Such as `rmse` or `ndcg@10`. Repeatable.")
    ] = None,
    relevant_from: Annotated[
        float | None, typer.Option(metavar="R", help="For ranking, keep ratings of R or more.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the split and of the models.")] = 0,
    threads: Threads = None,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
) -> None:
    """Fit models on part of a file, and measure them on the rest."""
    from palate.evaluation.evaluate import as_model
    from palate.evaluation.metric_names import default_metrics
    from palate.models.base import context_of
    from palate.reports.text_tables import describe_evaluation, evaluation_notes, evaluation_tables

    if test and split:
        raise palate.SettingError("Give --test or --split, not both.")
    if report:
        check_output(report, *file, test, tables.get("items"), tables.get("users"))
    reading["context"] = [*reading.get("context", ()), *context_of(as_model(spec)[1] for spec in model or ())]
    events, weighted = palate.read(file, **reading), reading.get("propensity", "none") != "none"
    mention_kinds(given := read_given(tables, reading, events))
    if test:
        # A test file of randomly shown items has no propensities, and needs none.
        reading = {key: value for key, value in reading.items() if key != "propensity" or not weighted}
        parts = [(events, palate.read(test, **reading))]
    else:
        parts = palate.split(events, split or "random", test=test_share, n=n, folds=folds, seed=seed, repeats=repeats)
        parts = parts if split == "k-fold" else [parts]
    told = None
    if recent:
        if len(parts) > 1:
            raise palate.SettingError("--recent takes one split, not k-fold.")
        train, told = palate.split(parts[0][0], "last-item", n=recent)
        parts = [(train, parts[0][1])]
    rated = "rating" in events and relevant_from is None
    result = palate.evaluate(
        model or (["bias", "als"] if rated else ["popularity", "ials"]),
        parts,
        metric or default_metrics(events, ranks=not rated),
        items=given["items"],
        users=given["users"],
        relevant_from=relevant_from,
        weighted=weighted,
        repeats=repeats,
        recent=told,
        sessions=sessions,
        seed=seed,
        threads=threads,
    )
    result.setup["split"] = None if test else split or "random"
    if as_json:
        print_json([row | {"split": result.setup["split"], "seed": seed} for row in with_differences(result)])
    else:
        print_report(describe_evaluation(result), evaluation_tables(result), evaluation_notes(result))
    if report:
        palate.report(result, report, f"Models on {file[0].name}")
        print(f"Wrote {report}.", file=sys.stderr)
