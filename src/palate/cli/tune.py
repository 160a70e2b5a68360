"""`palate tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import palate
from palate.cli.attribute_options import Tables, mention_kinds, read_given, takes_tables
from palate.cli.common_flags import Threads
from palate.cli.flags import with_flags
from palate.cli.output import AsJson, print_json, print_table
from palate.cli.reading import Reading, reads_events
from palate.cli.worlds import takes_protocol, takes_world

_SHOWN = 5
_takes_split = with_flags(
    "judging",
    "Judging a model",
    {
        "split": (str, "--split", "random (the default), time, last-n, given-n, items, users or k-fold."),
        "test_share": (float, "--test-share", "What is set aside for `evaluate` to test on: 0.2, or 0 for nothing."),
        "n": (int, "-n", "The n of last-n and given-n."),
        "relevant_from": (float, "--relevant-from", "For ranking, keep ratings of this much or more."),
    },
)


@reads_events
@takes_world
@takes_tables
@takes_protocol
@_takes_split
def run(
    file: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Events.")],
    *,
    model: Annotated[str | None, typer.Option(metavar="SPEC", help="The settings that it names stay.")] = None,
    policy: Annotated[str | None, typer.Option(metavar="SPEC", help="Likewise.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Such as `ndcg@10` or `regret`.")] = None,
    trials: Annotated[int, typer.Option(help="How many settings to try.")] = 30,
    seed: Annotated[int, typer.Option(help="The one that you will give `evaluate` or `simulate`.")] = 0,
    threads: Threads = None,
    as_json: AsJson = False,
    reading: Reading,
    tables: Tables,
    world: dict[str, Any],
    rules: dict[str, Any],
    judging: dict[str, Any],
) -> None:
    """Search for the settings of a model or a policy, and print a SPEC to paste.

    It never sees the rows or the seeds that `evaluate` and `simulate` report on, given the same flags.
    """
    from palate.evaluation.evaluate import as_model
    from palate.models.base import context_of
    from palate.reports.text_tables import tuning_table

    if model:
        reading["context"] = [*reading.get("context", ()), *context_of([as_model(model)[1]])]
    events = palate.read(file, **reading)
    mention_kinds(given := read_given(tables, reading, events))
    if model and (share := judging.pop("test_share", 0.2)):
        if (method := judging.get("split", "random")) == "k-fold":
            raise palate.SettingError("k-fold tests on every row, so none can be set aside. Give --test-share 0.")
        events = palate.split(events, method, test=share, n=judging.get("n", 1), seed=seed)[0]
    options: dict[str, Any] = rules | judging | given | ({"world": world} if world else {})
    result = palate.tune(
        events, model=model, policy=policy, metric=metric, trials=trials, seed=seed, threads=threads, **options
    )
    if as_json:
        frames = {"check": result.table.to_dicts(), "trials": result.trials.to_dicts()}
        print_json({"spec": result.spec, "metric": result.metric} | frames)
        return
    for heading, table in ("The best trials", result.trials.head(_SHOWN)), ("On another seed", result.table):
        print_table(*tuning_table(heading, table))
        print()
    print(result.spec)
