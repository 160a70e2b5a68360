"""Opening the store that a command names."""

from typing import Annotated

import typer

import palate

Store = Annotated[str, typer.Argument(metavar="STORE", help="The store's folder, or its postgresql:// URL.")]


def open_existing(store: str) -> "palate.Engine":
    """A mistyped name must not become a new, empty store."""
    from palate.store.places import open_log

    open_log(store, create=False).close()
    return palate.Engine(store)
