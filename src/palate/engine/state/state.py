"""What one policy has learned of a store, with the ids, attributes and histories that go with it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from palate.data.ids import Index
from palate.data.meanings import Meanings
from palate.data.scale import RatingScale
from palate.engine.helper_processes import help_with_first_use
from palate.engine.state.identities import Identities
from palate.kernels.arrays import Array, footprint
from palate.kernels.contract import scale_between
from palate.policies.attribute_table import AttributeTable
from palate.policies.base import Task
from palate.policies.feature_vocabulary import ContextVocabulary
from palate.policies.registry import as_policy
from palate.ranking.pipeline import Pipeline
from palate.ranking.placements.registry import Placements
from palate.ranking.placements.settings import Placement
from palate.ranking.scarcity import Scarcity
from palate.signals.baskets import LINES
from palate.signals.history import growable_history, new_history
from palate.store.records import LearningSettings

NAMELESS = "\0"  # starts the id of a visitor or of an erased user. No caller's id holds a control character.
_ID_BYTES, _LINE_BYTES = 150, 36
_FIRST_CAPACITY = 64, 64, 256


def memory_of(settings: LearningSettings, *sizes: int) -> float:
    """About how many bytes a state of that many users, items and pairs takes, leaving attributes aside."""
    policy = as_policy(settings.policy).aimed_at(settings.objective)
    history = footprint(lambda u, i, n: new_history(settings.repeats, settings.rest, u, i, n, 0), *sizes)
    learned = footprint(lambda u, i, n: policy.start(Task(u, i, n, 0, settings.objective)), *sizes)
    return history + learned + _ID_BYTES * sum(sizes[:2]) + _LINE_BYTES * min(sizes[2], LINES)


def part_of(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """Take out those under a prefix, so that each can be freed once its owner has copied it."""
    return {path.removeprefix(prefix): arrays.pop(path) for path in list(arrays) if path.startswith(prefix)}


class State:
    """It meets `StateView`. Each part is restored from what its own `as_json` or `arrays` gave to a snapshot."""

    def __init__(
        self, settings: LearningSettings, saved: dict[str, Any] | None = None, arrays: dict[str, Array] | None = None
    ) -> None:
        saved, arrays, task = saved or {}, arrays or {}, Task(*_FIRST_CAPACITY, settings.seed, settings.objective)
        help_with_first_use(settings)
        self.settings, self.pipeline = settings, Pipeline()
        self.users, self.items = Index(saved.get("users", ())), Index(saved.get("items", ()))
        self.identities = Identities(self.users, saved.get("identities"))
        self.profiles = AttributeTable(self.users, settings.kinds, saved.get("profiles"))
        self.catalogue = AttributeTable(self.items, settings.kinds, saved.get("catalogue"))
        self.catalogue.set_complete(saved.get("catalogue_only", False))
        self.catalogue.chosen_title = saved.get("title")
        self.meanings, self.placements = (
            Meanings(settings.meanings, settings.weights),
            Placements(saved.get("placements")),
        )
        self.scarcity = Scarcity(saved.get("scarcity"))
        self.contexts = ContextVocabulary(*saved.get("contexts", ()))
        self.ratings = RatingScale(settings.scale, saved.get("ratings"))
        self.scale = scale_between(*self.ratings.ends or (1, 5))
        self.events, self.outliers = saved.get("counts", (0, 0))
        self.erasure = saved.get("erasure", 0)  # the offset of the last erasure that had happened when learning began
        self.before_growing: Callable[[int, int, int], None] | None = None  # may refuse the users, items and pairs
        task = task.with_capacity(*saved.get("capacity", task.capacity()))
        self._history = growable_history(
            settings.repeats, settings.rest, saved.get("history", (*task[:3], task.pairs)), part_of(arrays, "history.")
        )
        self.history: Any = self._history.pinned
        self.learner = as_policy(settings.policy).learner(task, part_of(arrays, "policy."))

    def as_json(self) -> dict[str, Any]:
        """A copy."""
        names = "identities", "profiles", "catalogue", "placements", "contexts", "ratings", "scarcity"
        parts = {name: getattr(self, name).as_json() for name in names}
        parts |= {"history": self._history.capacity, "catalogue_only": self.catalogue.is_complete}
        parts["title"] = self.catalogue.chosen_title
        ids = {"users": self.users.ids.copy(), "items": self.items.ids.copy()}
        counts = {"counts": (self.events, self.outliers), "erasure": self.erasure, "capacity": self.learner.capacity}
        return {"settings": self.settings} | ids | parts | counts

    def arrays(self) -> dict[str, Array]:
        parts = {"history.": self._history, "policy.": self.learner}
        return {prefix + path: array for prefix, part in parts.items() for path, array in part.arrays().items()}

    def named_users(self) -> Iterator[tuple[int, str]]:
        return itertools.filterfalse(lambda user: user[1].startswith(NAMELESS), enumerate(self.users.ids))

    def placement_from(self, start: Placement, given: dict[str, Any]) -> Placement:
        return self.placements.resolve(start, given, self.catalogue, len(self.items))

    def sizes(self) -> tuple[int, int, int]:
        return len(self.users.ids), len(self.items.ids), self.history.by_user.used.item(2)

    def reserve(self, new_pairs: int) -> None:
        """Make room for the known ids, a spare row on each side, and that many more pairs."""
        (users, items, pairs), capacity = self.sizes(), self._history.capacity
        shop = self.history.shop
        lines = min(max(shop.purchases.total.item(), shop.sessions.total.item()) + new_pairs, LINES)
        if users >= capacity[0] or items >= capacity[1] or pairs + new_pairs > capacity[2] or lines > capacity[3]:
            needed = users + 1, items + 1, pairs + new_pairs
            if self.before_growing:
                self.before_growing(*needed)
            del self.history, shop
            self._history.reserve(*needed, lines)
            self.learner.reserve(*needed)
            self.history = self._history.pinned
