"""Groups of flags, which a command receives together as one dictionary."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from palate.options import fields_of

Command = Callable[..., None]
Flags = dict[str, tuple[Any, ...]]  # for each keyword: its type, its flag, its help, and maybe its metavar


def _parameter(key: str, panel: str, kind: Any, flag: str, text: str, metavar: str | None = None) -> inspect.Parameter:
    option = typer.Option(flag, help=text, metavar=metavar, rich_help_panel=panel)
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def with_flags(name: str, panel: str, table: Flags) -> Callable[[Command], Command]:
    """Give a command these flags. It receives those that were given together, as its parameter `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            together = {key: value for key in table if (value := given.pop(key)) is not None}
            command(**given, **{name: together})

        parameters = [parameter for key, parameter in inspect.signature(command).parameters.items() if key != name]
        parameters += [_parameter(key, panel, *flag) for key, flag in table.items()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def flags_of(declaration: type) -> Flags:
    """Of the fields that name one. A field that is a number or a word is taken as text."""
    return {
        name: (
            str if kind == int | str else kind,
            option.flag,
            option.about + " Repeatable." * (kind == list[str]),
            option.metavar,
        )
        for name, (kind, option) in fields_of(declaration).items()
        if option.flag
    }
