"""`palate experiment`: start, status, stop and promote."""

from typing import Annotated, Any

import typer

from palate.cli.json_flags import parsed
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.store_argument import Store, open_existing
from palate.progress import progress_bar

app = typer.Typer(no_args_is_help=True, help="Compare policies on live users. A running server follows by itself.")
_ARM = 'An arm: a policy, or changes to the placement like `{"value": "price"}`. The first is the control. Repeatable.'

Meant = Annotated[str | None, typer.Option("--name", help="The experiment that is meant. A later one is left alone.")]


@app.command()
def start(
    store: Store,
    policy: Annotated[list[str], typer.Option(metavar="SPEC", help=_ARM)],
    share: Annotated[
        list[float] | None, typer.Option(help="Of the users, once for each arm, such as 90 and 10. Else equal.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="By default experiment-1, and so on.")] = None,
    learning: Annotated[str, typer.Option(help="shared: from all users. separate: from the arm's own.")] = "shared",
    bandit: Annotated[bool, typer.Option("--bandit", help="Move traffic to the better arm.")] = False,
    metric: Annotated[str, typer.Option(help="click_rate, conversion (the share who buy) or revenue.")] = "click_rate",
    placement: Annotated[str | None, typer.Option(metavar="NAME", help="The only one whose lists take part.")] = None,
    interleave: Annotated[bool, typer.Option("--interleave", help="Mix two arms in each list.")] = False,
    as_json: AsJson = False,
) -> None:
    """Split the users between two or more policies."""
    arms = [parsed("--policy", arm, '{"value": "price"}') if arm[:1] == "{" else arm for arm in policy]
    with open_existing(store) as engine, progress_bar("Teaching the arms the history", None):
        result = engine.start_experiment(
            arms,
            share,
            name=name,
            learning=learning,
            bandit=bandit,
            metric=metric,
            placement=placement,
            interleave=interleave,
        )
    _print(result, as_json)


@app.command()
def status(
    store: Store,
    name: Annotated[str | None, typer.Option(help="By default the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how the arms compare, and the lift over a holdout. Look as often as you like."""
    from palate.reports.text_tables import describe_holdout, holdout_table

    with open_existing(store) as engine:
        holdout = engine.stats().get("holdout")
        result = engine.experiment(name) if name or engine.experiments() or not holdout else {}
    if as_json:
        print_json(result | ({"holdout": holdout} if holdout else {}))
        return
    if result:
        _print(result, as_json)
    if holdout:
        print("\n" * bool(result) + describe_holdout(holdout), end="\n\n")
        print_table(*holdout_table(holdout))


@app.command()
def stop(store: Store, name: Meant = None, as_json: AsJson = False) -> None:
    """End the experiment, and serve everyone with the store's policy again."""
    with open_existing(store) as engine:
        _print(engine.stop_experiment(name), as_json)


@app.command()
def promote(
    store: Store,
    arm: Annotated[str | None, typer.Option(help="Its letter or its policy; by default the winner.")] = None,
    name: Meant = None,
    as_json: AsJson = False,
) -> None:
    """End the experiment, and give everyone what an arm changed."""
    with open_existing(store) as engine:
        _print(engine.promote(arm, name=name), as_json)


def _print(result: dict[str, Any], as_json: bool) -> None:
    from palate.reports.text_tables import describe_experiment, experiment_table

    if as_json:
        print_json(result)
        return
    print(describe_experiment(result), end="\n\n")
    print_table(*experiment_table(result), text_columns=2)
    print(f"\n{result['verdict']}" + f" {result['promoted']} was promoted." * bool(result["promoted"]))
    for later in result.get("later_promotions", ()):
        print(f"{later['arm']} was promoted after that, at {later['time']}.")
