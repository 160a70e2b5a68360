"""What ranking reads of a store."""

from typing import Protocol

from palate.data.ids import Index
from palate.kernels.contract import Scale
from palate.policies.attribute_table import AttributeTable
from palate.policies.base import Learner
from palate.policies.feature_vocabulary import ContextVocabulary
from palate.ranking.content.indexes import Indexes
from palate.ranking.content.queries import Queries
from palate.ranking.placements.registry import Placements
from palate.ranking.readers import Readers
from palate.ranking.scarcity import Scarcity
from palate.ranking.values import ValueClicks
from palate.signals.history import History
from palate.signals.table import Signals
from palate.store.settings import LearningSettings


class StateView(Protocol):
    """An unknown id has the row after the last, which nothing has written to."""

    settings: LearningSettings
    users: Index
    items: Index
    profiles: AttributeTable
    catalogue: AttributeTable
    contexts: ContextVocabulary
    history: History
    learner: Learner
    scale: Scale
    scarcity: Scarcity
    placements: Placements
    indexes: Indexes
    queries: Queries
    readers: Readers
    value_clicks: ValueClicks

    @property
    def signals(self) -> Signals: ...
