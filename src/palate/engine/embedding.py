"""Making items' vectors from their text. They are logged as an attribute, so no other process needs the encoder."""

from typing import Any

from palate.data.attributes import Rows, spellings
from palate.data.features import infer_kind, sampled
from palate.data.vectors import packed
from palate.engine.transactions import Transactions
from palate.models.sentences import embed

EMBEDDING = "embedding"  # the attribute
_WORDED = "text", "hierarchy", "category", "list"  # kinds of attribute, in the order in which they are read


def _text(row: dict[str, Any], names: list[str]) -> str:
    texts = (", ".join(spellings(row[name])) for name in names if isinstance(row.get(name), str | list))
    return ". ".join(filter(None, texts))


def with_embeddings(transactions: Transactions, rows: Rows | None = None) -> Rows:
    """If the store has an `encoder`: the rows, with a vector for each whose text is new. By default, every item's."""
    with transactions.view() as replayed:
        state, encoder = replayed.state, replayed.serving.encoder
        if not encoder:
            return rows or {}
        ids = state.items.ids if rows is None else rows
        stored = {id: dict(state.catalogue.rows.get(state.items.row(id), {})) for id in ids}
        kinds = state.catalogue.kinds | (state.settings.kinds or {})
    given = rows or {}
    kinds = {name: infer_kind(name, values) for name, values in sampled(given.values()).items()} | kinds
    names = [name for kind in _WORDED for name in sorted(kinds) if kinds[name] == kind]
    texts = {id: _text(old | given.get(id, {}), names) for id, old in stored.items()}
    due = [
        id
        for id, old in stored.items()
        if texts[id] and EMBEDDING not in given.get(id, ())
        if rows is None or EMBEDDING not in old or texts[id] != _text(old, names)
    ]
    vectors = embed([texts[id] for id in due], encoder) if due else ()
    return given | {id: given.get(id, {}) | {EMBEDDING: packed(own)} for id, own in zip(due, vectors, strict=True)}
