"""What one policy has learned of a store, with the ids, attributes and histories that go with it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from palate.data.ids import Index
from palate.data.limits import EARLIEST
from palate.data.meanings import Meanings
from palate.data.ontology import Ontology
from palate.data.scale import RatingScale
from palate.engine.helper_processes import help_with_first_use
from palate.engine.state.credits import Credits
from palate.engine.state.identities import Identities
from palate.kernels.arrays import Array, footprint
from palate.kernels.contract import scale_between
from palate.kernels.growth import Growable
from palate.policies.attribute_table import AttributeTable
from palate.policies.base import Task
from palate.policies.feature_vocabulary import ContextVocabulary
from palate.policies.registry import as_policy
from palate.ranking.content.indexes import Indexes
from palate.ranking.content.queries import Queries
from palate.ranking.pipeline import Pipeline
from palate.ranking.placements.registry import Placements
from palate.ranking.placements.settings import Placement
from palate.ranking.readers import Readers
from palate.ranking.scarcity import Scarcity
from palate.ranking.values import ValueClicks
from palate.signals.baskets import LINES
from palate.signals.history import BY_ATTENTION, BY_POLICY, FIXED, Habits, growable_history, new_history
from palate.signals.intake import SignalSet
from palate.signals.skips import new_skips
from palate.signals.table import Signals, new_signals
from palate.store.settings import LearningSettings, StoreSettings

NAMELESS = "\0"  # starts the id of a visitor or of an erased user. No caller's id holds a control character.
_ID_BYTES, _LINE_BYTES = 150, 36
_FIRST_CAPACITY = 64, 64, 256
_USUAL_REST = 10  # answered slates


def habits_of(settings: LearningSettings) -> Habits:
    policy = as_policy(settings.policy).aimed_at(settings.objective)
    if isinstance(settings.rest, int):
        return Habits(settings.rest, FIXED, int(policy.hears_clicks))
    return Habits(_USUAL_REST, BY_POLICY if policy.blends_signals else BY_ATTENTION, int(policy.hears_clicks))


def memory_of(settings: LearningSettings, *sizes: int) -> float:
    """About how many bytes a state of that many users, items and pairs takes, leaving attributes aside."""
    policy = as_policy(settings.policy).aimed_at(settings.objective)
    history = footprint(lambda u, i, n: new_history(habits_of(settings), u, i, n, 0), *sizes)
    signals = footprint(lambda u, i, n: new_signals(u, i, n, policy.blends_signals), *sizes)
    unskipped = footprint(lambda u, i, n: new_skips(0, 0, n), *sizes)  # few pairs have any
    learned = footprint(lambda u, i, n: policy.start(Task(u, i, n, 0, settings.objective)), *sizes)
    return history + signals - unskipped + learned + _ID_BYTES * sum(sizes[:2]) + _LINE_BYTES * min(sizes[2], LINES)


def part_of(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """Take out those under a prefix, so that each can be freed once its owner has copied it."""
    return {path.removeprefix(prefix): arrays.pop(path) for path in list(arrays) if path.startswith(prefix)}


class State:
    """It meets `StateView`. Each part is restored from what its own `as_json` or `arrays` gave to a snapshot."""

    def __init__(
        self,
        settings: LearningSettings,
        saved: dict[str, Any] | None = None,
        arrays: dict[str, Array] | None = None,
        habits: Habits | None = None,
    ) -> None:
        """`habits` stand in for its policy's own, so that items rest as they did under another."""
        saved, arrays, task = saved or {}, arrays or {}, Task(*_FIRST_CAPACITY, settings.seed, settings.objective)
        help_with_first_use(settings)
        self.settings, self.pipeline = settings, Pipeline()
        self.ignored = frozenset(settings.ignored or ())
        self.users, self.items = Index(saved.get("users", ())), Index(saved.get("items", ()))
        self.identities = Identities(self.users, saved.get("identities"))
        self.profiles = AttributeTable(
            self.users, settings.kinds, saved.get("profiles"), ontology := Ontology(settings.ontology)
        )
        self.catalogue = AttributeTable(self.items, settings.kinds, saved.get("catalogue"), ontology)
        self.indexes, self.readers = Indexes(self.catalogue), Readers()
        self.queries, self.value_clicks = Queries(saved.get("queries")), ValueClicks(saved.get("value_clicks"))
        self.meanings, self.placements = (
            Meanings(settings.meanings, settings.weights),
            Placements(saved.get("placements")),
        )
        self.credits = Credits(saved.get("credits"))
        self.scarcity = Scarcity(saved.get("scarcity"))
        self.configure(StoreSettings(*saved.get("serving", ())))
        self.contexts = ContextVocabulary(*saved.get("contexts", ()))
        self.ratings = RatingScale(settings.scale, saved.get("ratings"))
        self.scale = scale_between(*self.ratings.ends or (1, 5))
        self.events, self.outliers = saved.get("counts", (0, 0))
        self.erasure = saved.get("erasure", 0)  # the offset of the last erasure that had happened when learning began
        self.revision = saved.get("revision", 0)  # likewise
        self.imported_until, self.bulk_until = saved.get("until", (EARLIEST, EARLIEST))  # the latest events' times
        self.unknown_kinds = Counter[str](saved.get("unknown_kinds", {}))  # their events
        self.why_no_network: str | None = saved.get("why_no_network")  # if one was due, and none is in use
        self.before_growing: Callable[[int, int, int], None] | None = None  # may refuse the users, items and pairs
        task = task.with_capacity(*saved.get("capacity", task.capacity()))
        capacity = saved.get("history", (*task[:3], task.pairs))
        self._history = growable_history(habits or habits_of(settings), capacity, part_of(arrays, "history."))
        self.history = self._history.pinned
        policy = as_policy(settings.policy)
        is_blended = policy.aimed_at(settings.objective).blends_signals
        self._signal_set = SignalSet(task[:3], is_blended, part_of(arrays, "signals."))
        task = task._replace(ids=(self.users.ids, self.items.ids), scale=self.scale, signal_set=self._signal_set)
        self.learner = policy.learner(task, part_of(arrays, "policy."))

    @property
    def signals(self) -> Signals:
        return self._signal_set.pinned.observed

    def configure(self, serving: StoreSettings) -> None:
        """Take in those of the settings that act at once."""
        self._serving = serving
        self.catalogue.set_complete(serving.catalogue_only)
        self.catalogue.chosen_title = serving.title
        self.catalogue.group = serving.group
        self.indexes.public = serving.public or ()
        self.scarcity.days = serving.ration

    def as_json(self) -> dict[str, Any]:
        """A copy."""
        names = "identities", "profiles", "catalogue", "placements", "contexts", "ratings", "scarcity"
        parts = {name: getattr(self, name).as_json() for name in (*names, "queries", "value_clicks", "credits")}
        parts |= {"history": self._history.capacity, "serving": self._serving}
        ids = {"users": self.users.ids.copy(), "items": self.items.ids.copy()}
        counts = {"counts": (self.events, self.outliers), "erasure": self.erasure, "capacity": self.learner.capacity}
        counts |= {"revision": self.revision, "until": (self.imported_until, self.bulk_until)}
        counts |= {"unknown_kinds": dict(self.unknown_kinds), "why_no_network": self.why_no_network}
        return {"settings": self.settings} | ids | parts | counts

    def arrays(self) -> dict[str, Array]:
        parts: dict[str, Growable[Any]] = {
            "history.": self._history,
            "signals.": self._signal_set,
            "policy.": self.learner,
        }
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
        lines = min(max(self.history.purchases.total.item(), self.history.sessions.total.item()) + new_pairs, LINES)
        if users >= capacity[0] or items >= capacity[1] or pairs + new_pairs > capacity[2] or lines > capacity[3]:
            needed = users + 1, items + 1, pairs + new_pairs
            if self.before_growing:
                self.before_growing(*needed)
            del self.history
            self._history.reserve(*needed, lines)
            self.learner.reserve(*needed)
            self.history = self._history.pinned
