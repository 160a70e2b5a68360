"""Every public name, flag and route, a line each. `python -m tests.release.surface` writes them to surface.txt."""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import palate
from palate import cli
from palate.models.algorithm import Algorithm
from palate.policies.base import Policy
from palate.service.access import Access
from palate.service.gate import Gate
from palate.service.server import make_app
from palate.service.worker import Worker

LIST = Path(__file__).with_name("surface.txt")
INTERNAL = {  # by which Palate itself runs each kind
    Algorithm: {*dir(Algorithm), "half"},
    Policy: {*dir(Policy), "score", "targets", "of", "factorization"},
    palate.rankers.Ranker: {"learn", "solve", "choose", "members"},
    palate.PalateError: {"at"},
    palate.Slate: {"as_json", "entries", "with_fields"},
    palate.Spark: {"map"},
    palate.World: {"churns", "eventful"},
}


def _parameters(function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def public(module=palate):
    """Each class and function, under its dotted name."""
    for name in module.__all__:
        thing = getattr(module, name)
        yield from public(thing) if inspect.ismodule(thing) else [(f"{module.__name__}.{name}", thing)]


def members(kind):
    """A class's own methods and properties that are public."""
    own = (name for name, member in vars(kind).items() if inspect.isroutine(member) or isinstance(member, property))
    hidden = set().union(*(names for base, names in INTERNAL.items() if issubclass(kind, base)))
    return [name for name in own if not name.startswith("_") and name not in hidden]


def described_app():
    return make_app(Gate(Worker(""), Access(), 1))


def _python():
    for label, thing in public():
        if dataclasses.is_dataclass(thing):
            fields = ", ".join(field.name for field in dataclasses.fields(thing) if field.init)
            yield f"{label}({fields})" + (f" is {thing.name}" if hasattr(thing, "name") else "")
        else:
            yield label + ("" if inspect.isclass(thing) and issubclass(thing, Exception) else _parameters(thing))
        for name in members(thing) if inspect.isclass(thing) else ():
            yield f"{label}.{name}" + (_parameters(own) if callable(own := getattr(thing, name)) else "")


def _commands(label, command):
    flags = (flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts))
    yield " ".join([label, *flags])
    for name, own in getattr(command, "commands", {}).items():
        yield from _commands(f"{label} {name}", own)


def _routes():
    app = described_app()
    yield from (f"{method} {route.path}" for route in app.routes for method in sorted(getattr(route, "methods", ())))
    for path, methods in app.openapi()["paths"].items():
        yield from (f"{path}?{query['name']}" for own in methods.values() for query in own.get("parameters", ()))
    schemas = app.openapi()["components"]["schemas"].values()
    yield from sorted({f"{{{', '.join(schema.get('properties', ()))}}}" for schema in schemas})


def surface():
    return [*_python(), *_commands("palate", typer.main.get_command(cli.app)), *_routes()]


if __name__ == "__main__":
    LIST.write_text("\n".join(surface()) + "\n")
