"""Opening the store that a command names."""

from pathlib import Path
from typing import Annotated

import typer

import palate

Store = Annotated[str, typer.Argument(metavar="STORE", help="The store's folder.")]


def existing(store: str) -> str:
    """A mistyped name must not become a new, empty store."""
    from palate.store.sqlite import FILE_NAME

    if "://" not in store and not (Path(store).expanduser() / FILE_NAME).is_file():
        raise palate.StoreError(f"There is no store at {store}. Make one with: palate import STORE FILE")
    return store


def open_existing(store: str) -> "palate.Engine":
    return palate.Engine(existing(store))
