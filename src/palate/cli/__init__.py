"""The command line. A command imports numba and polars only once it runs."""

import gc
import sys
import warnings
from typing import Annotated, Any

import typer

import palate
from palate.cli import (
    audience,
    backtest,
    backup,
    check,
    click_models,
    copy,
    demo,
    erase,
    evaluate,
    experiment,
    expire,
    export,
    history,
    ignore,
    import_,
    inspect,
    merge,
    off_policy,
    onboard,
    placement,
    rank,
    recommend,
    rules,
    serve,
    simulate,
    tune,
    warm,
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.command("demo")(demo.run)
app.command("inspect")(inspect.run)
app.command("backtest")(backtest.run)
app.command("import")(import_.run)
app.command("history")(history.run)
app.command("undo")(history.undo)
app.command("recommend")(recommend.run)
app.add_typer(placement.app, name="placement")
app.command("audience")(audience.run)
app.command("merge")(merge.run)
app.command("onboard")(onboard.run)
app.command("serve")(serve.run)
app.command("warm")(warm.run)
app.command("export")(export.run)
app.command("backup")(backup.run)
app.command("check")(check.run)
app.command("compact")(check.compact)
app.command("copy")(copy.run)
app.command("erase")(erase.run)
app.command("ignore")(ignore.run)
app.command("expire")(expire.run)
app.command("simulate")(simulate.run)
app.command("off-policy")(off_policy.run)
app.add_typer(experiment.app, name="experiment")
app.command("evaluate")(evaluate.run)
app.command("tune")(tune.run)
app.command("rank")(rank.run)
app.command("rules")(rules.run)
app.command("click-models")(click_models.run)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"palate {palate.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A recommender that learns while it serves. Start with `palate demo`."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.showwarning = _show_warning
    try:
        app(prog_name="palate")
    except palate.PalateError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # else Python's exit walks the compiler's many objects
