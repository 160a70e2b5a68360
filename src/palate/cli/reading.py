"""The flags of every command that reads a file of events."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Reading = dict[str, Any]
"""Keywords for `palate.read`."""

_COLUMN = "By name or number from 1"
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "user": (str, "--user-column", f"{_COLUMN}."),
    "item": (str, "--item-column", f"{_COLUMN}."),
    "rating": (str, "--rating-column", f"{_COLUMN}, or `none`."),
    "time": (str, "--time-column", f"{_COLUMN}, or `none`."),
    "kind": (str, "--kind-column", "What the user did: click, purchase, ..."),
    "count": (str, "--count-column", "Plays or quantities."),
    "id": (str, "--id-column", "Event ids, by which an event counts once."),
    "propensity": (str, "--propensity-column", "The chance that a row was observed; `evaluate` then weights by it."),
    "header": (bool, "--header/--no-header", "Whether the first row names the columns."),
    "separator": (str, "--separator", "Such as `;` or `tab`."),
    "decimal": (str, "--decimal", "The decimal mark: `.` or `,`."),
    "time_format": (
        str,
        "--time-format",
        "day-first, month-first, seconds, milliseconds, excel, or like %d/%m/%Y.",
    ),
    "sheet": (str, "--sheet", "The sheet of a workbook."),
    "baskets": (bool, "--baskets", "Each line is one user's items."),
    "skip_bad_rows": (bool, "--skip-bad-rows", "Leave out bad rows, with a warning."),
}


def reads_events(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags, which it receives together as its parameter `reading`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = {key: value for key in _FLAGS if (value := given.pop(key)) is not None}
        command(reading=reading, **given)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    flags = [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(flag, help=text, rich_help_panel="Reading the file")],
        )
        for key, (kind, flag, text) in _FLAGS.items()
    ]
    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run
