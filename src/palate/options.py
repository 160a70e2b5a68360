"""A field of a request or of a store's settings, declared once for Python, HTTP and the command line.

A declaration is a NamedTuple whose fields are `Annotated[type, Option(...)]`. Its module imports nothing slow, because
the command line reads it for `--help`.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_args

F = TypeVar("F", bound=Callable[..., Any])


class Option(NamedTuple):
    about: str
    low: float | None = None  # of a number
    high: float | None = None  # of a number, or of a list's length
    choices: tuple[str, ...] = ()  # the valid words
    flag: str | None = None  # if the command line takes it just as it is
    metavar: str | None = None


class Field(NamedTuple):
    kind: Any  # its type, without None
    option: Option


def fields_of(declaration: type) -> dict[str, Field]:
    """Those that a caller may give."""
    found = {}
    for name, annotation in declaration.__annotations__.items():
        if hasattr(annotation, "__metadata__"):
            kind, option = get_args(annotation)
            is_optional = type(None) in get_args(kind)
            found[name] = Field(get_args(kind)[0] if is_optional else kind, option)
    return found


def takes(declaration: type) -> Callable[[F], F]:
    """Show a declaration's fields in a function's signature, in place of its `**keywords`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        named = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=field.kind | None)
            for name, field in fields_of(declaration).items()
        ]
        function.__signature__ = signature.replace(parameters=named + keywords)  # type: ignore[attr-defined]
        return function

    return decorate
