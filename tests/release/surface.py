"""What the manual promises, a line each. `python -m tests.release.surface` writes them to surface.txt.

That is the packages' exports, the members below, the commands, and the routes that /docs describes.
"""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import palate
from palate import cli, models, rankers
from palate.service.access import Access
from palate.service.gate import Gate
from palate.service.server import make_app
from palate.service.worker import Worker

LIST = Path(__file__).with_name("surface.txt")
WHOLLY_PUBLIC = palate.Engine, palate.Client
MEMBERS = {
    palate.Simulation: ["differences"],
    palate.Spark: ["fit", "import_events", "recommend", "close"],
    models.Model: ["fit", "summary", "predict", "recommend", "explain", "similar", "save", "load"],
    models.BPMF: ["interval"],
    models.Content: ["search", "words", "neighbours"],
    models.FM: ["fit_features", "predict_features"],
    models.Hybrid: ["weights"],
    models.NMF: ["aspects"],
    rankers.Ranker: ["fit", "predict", "rank", "importance"],
    rankers.Mean: ["weights"],
}
UNDESCRIBED_ROUTES = ["GET /", "GET /docs", "GET /openapi.json", "GET /metrics", "GET /palate.js"]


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
    if kind in WHOLLY_PUBLIC:
        return [name for name in vars(kind) if not name.startswith("_")]
    return MEMBERS.get(kind, [])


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
    served = {f"{method} {route.path}" for route in app.routes for method in getattr(route, "methods", ())}
    yield from (route for route in UNDESCRIBED_ROUTES if route in served)
    for path, methods in app.openapi()["paths"].items():
        for method, route in methods.items():
            query = "".join(f" ?{parameter['name']}" for parameter in route.get("parameters", ()))
            yield f"{method.upper()} {path}{query}"
    schemas = app.openapi()["components"]["schemas"].values()
    yield from sorted({f"{{{', '.join(schema.get('properties', ()))}}}" for schema in schemas})


def surface():
    return [*_python(), *_commands("palate", typer.main.get_command(cli.app)), *_routes()]


if __name__ == "__main__":
    LIST.write_text("\n".join(surface()) + "\n")
