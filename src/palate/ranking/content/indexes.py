"""A catalogue's indexes. Each is made on first use, follows the catalogue from then on, and is never saved."""

from collections.abc import Collection

from palate.policies.attribute_table import AttributeTable
from palate.ranking.content.text_index import TextIndex
from palate.ranking.content.vector_index import VectorIndex

_SEARCHED = "text", "category", "list", "hierarchy"  # kinds of attribute


class Indexes:
    def __init__(self, catalogue: AttributeTable) -> None:
        self._catalogue = catalogue
        self.public: Collection[str] = ()
        self._texts: dict[bool, TextIndex] = {}
        self._vectors: dict[str, VectorIndex] = {}

    def text(self, is_public: bool = False) -> TextIndex:
        """The public attributes have an index of their own, so that no private word can change a browser's results."""
        kinds = self._catalogue.kinds
        names = tuple(
            sorted(name for name in kinds if kinds[name] in _SEARCHED and (not is_public or name in self.public))
        )
        titles = tuple(name for name in self._catalogue.title_names() if name in names)
        index = self._texts.get(is_public)
        if index is None or (index.names, index.titles) != (names, titles):
            index = self._texts[is_public] = TextIndex(self._catalogue, names, titles)
        return index

    def vectors(self) -> list[VectorIndex]:
        names = sorted(name for name, kind in self._catalogue.kinds.items() if kind == "vector")
        self._vectors = {name: self._vectors.get(name) or VectorIndex(self._catalogue, name) for name in names}
        return list(self._vectors.values())
