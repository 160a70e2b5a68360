"""What ranking reads of a store."""

from typing import TYPE_CHECKING, Any, Protocol

from palate.data.ids import Index
from palate.kernels.contract import Scale
from palate.policies.attribute_table import AttributeTable
from palate.policies.base import Learner
from palate.policies.feature_vocabulary import ContextVocabulary
from palate.ranking.scarcity import Scarcity

if TYPE_CHECKING:
    from palate.ranking.placements.registry import Placements


class StateView(Protocol):
    """An unknown id has the row after the last, which nothing has written to."""

    users: Index
    items: Index
    profiles: AttributeTable
    catalogue: AttributeTable
    contexts: ContextVocabulary
    learner: Learner
    scale: Scale
    scarcity: Scarcity
    placements: "Placements"

    @property
    def history(self) -> Any:
        """A pinned `History`."""
