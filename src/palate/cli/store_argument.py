"""Opening the store that a command names."""

import os
from typing import Annotated

import typer

import palate

Store = Annotated[str, typer.Argument(metavar="STORE", help="The store's folder, or its postgresql:// URL.")]
_NICENESS = 10


def open_existing(store: str) -> "palate.Engine":
    """A mistyped name must not become a new, empty store."""
    from palate.store.places import open_log

    open_log(store, create=False).close()
    return palate.Engine(store)


def yield_to_servers() -> None:
    """For a long job, which then gets the cores only when lists do not need them."""
    if hasattr(os, "nice"):
        os.nice(max(_NICENESS - os.nice(0), 0))
