"""`palate rank`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from palate.cli.common_flags import Threads
from palate.cli.output import AsJson, check_output, print_json, print_table
from palate.errors import SettingError

SHOWN = 5  # features
_RANKERS = "adarank, blend, forest, frank, lambdamart, linear, mean, rankboost, ranknet, ranksvm or svm-map"
_COLUMN = "A table's column, if its name does not tell."


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="svmlight, or a table of groups, labels and features.")],
    *,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Held-out groups; else a random fifth.")] = None,
    ranker: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=f"{_RANKERS}. Repeatable.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="The cut of NDCG.")] = 10,
    apply: Annotated[Path | None, typer.Option(metavar="FILE", help="Rows for the first ranker to order.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where those go, in order.")] = None,
    group_column: Annotated[str | None, typer.Option(metavar="NAME", help=_COLUMN)] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help=_COLUMN)] = None,
    decimal: Annotated[str | None, typer.Option(help="A table's decimal mark: `.` or `,`.")] = None,
    seed: Annotated[int, typer.Option(help="Of that fifth and of the rankers.")] = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn to order the rows of each group from their features, and compare rankers."""
    from palate import rankers
    from palate.data.groups import read_groups
    from palate.data.write import check_destination, write_table

    if (apply is None) != (out is None):
        raise SettingError("Give --apply FILE together with --out FILE.")
    if out:
        check_output(out, file, test, apply)
        check_destination(out)
    train, held = (path and read_groups(path, group_column, label_column, decimal) for path in (file, test))
    rows = apply and read_groups(apply, group_column, None, decimal)
    result = rankers.compare(
        ranker or ["forest", "lambdamart", "linear", "mean"], train, held, k=k, seed=seed, threads=threads
    )
    found: list[dict[str, Any]] = [
        row | {"importance": dict(own.importance.rows()), "weights": getattr(own, "weights", None)}
        for row, own in zip(result.table.to_dicts(), result.rankers.values(), strict=True)
    ]
    if out:
        write_table(next(iter(result.rankers.values())).rank(rows), out)
        print(f"Wrote {out}.", file=sys.stderr)
    if as_json:
        print_json(found)
        return
    metric, lines = f"ndcg@{k}", []
    for row in found:
        margin = "" if row[f"{metric}_high"] is None else f" ± {row[f'{metric}_high'] - row[metric]:.3f}"
        leading = ", ".join(f"{name} {share:.0%}" for name, share in list(row["importance"].items())[:SHOWN])
        lines.append([row["ranker"], leading, f"{row[metric]:.3f}{margin}", f"{row['fit_seconds']:.1f}"])
    print_table(["Ranker", "Most important features", f"NDCG@{k}", "Seconds"], lines, text_columns=2)
    for row in found:
        if row["weights"] and len(set(row["weights"].values())) > 1:
            print(f"\n{row['ranker']} is {' + '.join(f'{w:.2f} {name}' for name, w in row['weights'].items())}.")
