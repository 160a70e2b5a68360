"""A store's placements: their settings, what each has learned, and what each has earned."""

from collections import Counter, defaultdict
from typing import Any

import orjson

from palate.data.catalogue import Catalogue
from palate.data.where import NO_REFERENTS, Referents, has_relative_time, references_of, tests_of
from palate.errors import DataError, brief, unknown
from palate.ranking.placements.blend import Blend
from palate.ranking.placements.boosts import Factors, factors_of
from palate.ranking.placements.settings import BUILT_IN, Placement, is_active

TOTALS = "answered", "clicked", "purchases", "revenue"
_KEPT_FACTORS = 16
_MINUTE = 60 * 10**6  # for which a boost by a relative time holds
_FEWEST_VISITORS, _ENOUGH_VISITORS = 50, 500  # whose browsers have reported, before those count at all, and in full
_FULL_LISTS = 10  # of one visitor. Their later ones count less and less


class Placements:
    def __init__(self, saved: list[Any] | None = None) -> None:
        settings, blends, totals, changes, visitors = saved or ({}, (), {}, {}, {})
        self._visitors = {name: set[int](rows) for name, rows in visitors.items()}  # in the order of first feedback
        self._numbers = {name: number for number, name in enumerate(visitors)}
        self._changes = Counter[str](changes)
        self.settings = BUILT_IN | {name: Placement(*own) for name, own in settings.items()}
        self._blends = {(name, source): Blend(source, own) for name, source, own in blends}
        self.totals = defaultdict[str, Counter[str]](Counter, {name: Counter(own) for name, own in totals.items()})
        self._factors: dict[bytes, Factors] = {}

    def as_json(self) -> list[Any]:
        """A copy."""
        blends = [(*key, blend.as_json()) for key, blend in self._blends.items()]
        totals = {name: dict(own) for name, own in self.totals.items()}
        visitors = {name: sorted(rows) for name, rows in self._visitors.items()}
        return [self.settings.copy(), blends, totals, dict(self._changes), visitors]

    def __getitem__(self, name: str) -> Placement:
        if name not in self.settings:
            raise unknown("placement", name, self.settings).at("placement")
        return self.settings[name]

    def version(self, name: str) -> int:
        """It rises with each change, and is 0 while there is no such placement."""
        return self._changes[name] + (name in BUILT_IN) if name in self.settings else 0

    def change(self, name: str, settings: dict[str, Any] | None) -> None:
        """Deleting a built-in one gives it its first settings again."""
        self._changes[name] += 1
        if settings or name in BUILT_IN:
            self.settings[name] = Placement(**settings) if settings else BUILT_IN[name]
        else:
            self.settings.pop(name, None)

    def resolve(self, start: Placement, given: dict[str, Any], catalogue: Catalogue, items: int) -> Placement:
        """Checked settings, over those of the placement that they are `like`, or else over `start`."""
        changes = dict(given)
        start = self[changes.pop("like")] if "like" in changes else BUILT_IN.get(given.get("source", ""), start)
        placement = start._replace(**changes)
        if catalogue.names:  # else the items may be yet to come
            for where in placement.where, *(boost["where"] for boost in placement.boosts or ()):
                catalogue.matching(items + 1, where or {})
            for name in placement.cap or ():
                catalogue.column(name, "cap")
            if placement.value and not (catalogue.column(placement.value, "value").numbers > 0).any():
                raise DataError(f"No item has a number above 0 as its {brief(placement.value)}.").at("value")
        return placement

    def number_of(self, name: str) -> int:
        """Of a placement that has feedback."""
        self._visitors.setdefault(name, set())
        return self._numbers.setdefault(name, len(self._numbers))

    def browser_trust(self, name: str, visitor: int, answered: int) -> float:
        """In a report from a browser, which is counted. A few reports can move young weights, so it takes a crowd."""
        visitors = self._visitors[name]
        if len(visitors) < _ENOUGH_VISITORS:
            visitors.add(visitor)
        crowd = max(len(visitors) - _FEWEST_VISITORS, 0) / (_ENOUGH_VISITORS - _FEWEST_VISITORS)
        return crowd * min(1.0, _FULL_LISTS / max(answered, 1))

    def blend(self, name: str, source: str) -> Blend:
        if (name, source) not in self._blends:
            self._blends[name, source] = Blend(source)
        return self._blends[name, source]

    def factors(
        self, placement: Placement, catalogue: Catalogue, size: int, time: int, referents: Referents = NO_REFERENTS
    ) -> Factors | None:
        """They are kept until an attribute that they depend on changes."""
        boosts = [boost for boost in placement.boosts or () if is_active(boost, time)]
        if not (boosts or placement.value):
            return None
        names = [placement.value or "", *(name for boost in boosts for name, _, _ in tests_of(boost["where"]))]
        referred = [referents.value(*own) for boost in boosts for own in references_of(boost["where"])]
        versions = [catalogue.version(name) for name in names if name in catalogue.names]
        minute = time // _MINUTE * any(has_relative_time(boost["where"]) for boost in boosts)
        if (key := orjson.dumps([boosts, placement.value, versions, size, minute, referred])) not in self._factors:
            if len(self._factors) == _KEPT_FACTORS:
                del self._factors[next(iter(self._factors))]
            self._factors[key] = factors_of(catalogue, size, boosts, placement.value, minute * _MINUTE, referents)
        return self._factors[key]

    def describe(self, name: str) -> dict[str, Any]:
        """A copy of its settings, with the weights of its `blend` and its `totals`."""
        placement, weights = self[name], None
        if learns_blend(name, placement):
            blend = self.blend(name, placement.source)
            weights = dict(zip(blend.names, blend.weights.round(3).tolist(), strict=True))
        totals = {total: self.totals.get(name, Counter())[total] for total in TOTALS}
        settings = orjson.loads(orjson.dumps(placement._asdict()))
        return {"name": name} | settings | {"version": self.version(name), "blend": weights, "totals": totals}


def learns_blend(name: str, placement: Placement) -> bool:
    """The blend of `home` is the policy's own."""
    return name != "home" or placement.source != "home"
