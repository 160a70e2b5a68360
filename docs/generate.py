"""MkDocs's hook: the front page from the README, and the reference from the code."""

import dataclasses
import inspect
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

from palate.settings import Settings
from tests.release.surface import described_app, members, public


def python() -> Iterator[str]:
    yield "# Python\n\nThis page and [Settings](settings.md) list all that is public."
    yield "An algorithm also has a `name`, a `spec` and its `settings`."
    for label, thing in public():
        if inspect.isfunction(thing):
            yield f"::: {label}"
        elif inspect.isclass(thing) and (
            members(thing) or not issubclass(thing, Settings) or not hasattr(thing, "name")
        ):
            yield f"::: {label}\n    options: {{members: {members(thing)}}}"


def settings() -> Iterator[str]:
    yield "# Settings\n\nA default of `None` is chosen from the data. [Tuning](../tuning.md) searches the last column."
    for label, kind in public():
        if inspect.isclass(kind) and issubclass(kind, Settings) and hasattr(kind, "name"):
            yield f"## `{kind.name}`\n\n`{label}`. {inspect.getdoc(kind)}"
            if rows := [_setting(field) for field in dataclasses.fields(kind) if field.init and field.metadata]:
                yield "\n".join(["| Setting | Default | Valid | Searched |\n|---|---|---|---|", *rows])


def _setting(field: dataclasses.Field[Any]) -> str:
    valid, searched = (
        "{:,.10g} to {:,.10g}".format(*ends) if ends else "" for ends in map(field.metadata.get, ("range", "search"))
    )
    options = ", ".join(f"`{option}`" for option in field.metadata.get("options", ()))
    return f"| `{field.name}` | `{field.default}` | {valid or options or 'Text'} | {searched} |"


def commands() -> Iterator[str]:
    arguments = "-m", "typer", "palate.cli", "utils", "docs", "--name", "palate", "--title", "Commands"
    yield subprocess.check_output([sys.executable, *arguments], text=True)


def routes() -> Iterator[str]:
    yield "# Routes\n\nA running server has these at `/docs`, with examples, and at `/openapi.json`."
    api = described_app().openapi()

    def fields(message: dict[str, Any]) -> str:
        name = message.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref", "").split("/")[-1]
        return ", ".join(f"`{field}`" for field in api["components"]["schemas"].get(name, {}).get("properties", ()))

    for path, methods in api["paths"].items():
        for method, route in methods.items():
            query = ", ".join(f"`{parameter['name']}`" for parameter in route.get("parameters", ()))
            parts = {"Key": route["tags"][0], "Query": query, "Body": fields(route.get("requestBody", {}))}
            parts["Answer"] = fields(route["responses"]["200"])
            yield f"## `{method.upper()} {path}`\n\n{route['description']}"
            yield "\n".join(f"- {name}: {text}" for name, text in parts.items() if text)


def _from_root(name: str) -> str:
    return (
        (Path(__file__).parents[1] / name)
        .read_text()
        .replace("](docs/", "](")
        .replace("](CHANGELOG.md)", "](changelog.md)")
    )


def on_files(files: Any, config: Any) -> Any:
    pages = {f"reference/{page.__name__}.md": "\n\n".join(page()) for page in (python, settings, commands, routes)}
    for name, text in (
        pages | {"index.md": _from_root("README.md"), "changelog.md": _from_root("CHANGELOG.md")}
    ).items():
        files.append(File.generated(config, name, content=text))
    return files
