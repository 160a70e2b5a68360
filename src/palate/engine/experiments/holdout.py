"""A share of users who get plain best sellers in every placement, and what the others gain over them."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from palate.data.ids import Index
from palate.data.times import as_text
from palate.engine.experiments.assignment import ALPHA, ANSWERED, LISTS, MIN_USERS, WITH_CLICK, Assignment, Progress
from palate.kernels.arrays import Floats
from palate.kernels.contract import CLICKED
from palate.metrics import sequential
from palate.store.records import Experiment, Feedback

SERVED, HELD_OUT = range(2)  # its two arms
_METRICS = {"clicks": "click_rate", "conversions": "conversion", "revenue": "revenue"}


def _ratio_bounds(means: Floats, variances: Floats, deviations: float) -> tuple[float | None, float | None]:
    """Of the first mean over the second, by Fieller's theorem. There are none while the second may be 0."""
    (top, bottom), (top_spread, bottom_spread) = means, deviations**2 * variances
    if (leading := bottom**2 - bottom_spread) <= 0:
        return None, None
    root = math.sqrt((top * bottom) ** 2 - leading * (top**2 - top_spread))
    return float((top * bottom - root) / leading), float((top * bottom + root) / leading)


class Holdout(Assignment):
    """It is measured from when its share was last changed. A user who was held out stays so if the share rises."""

    def __init__(self, share: float, offset: int, time: int) -> None:
        super().__init__(Experiment("holdout", ["", "best-sellers"], [1 - share, share], "shared", False, "click_rate"))
        self.share, self.offset, self.time = share, offset, time

    def as_json(self) -> list[Any]:
        return [self.share, self.offset, self.time, self.users.ids.copy(), dataclasses.asdict(self.progress)]

    @classmethod
    def restore(cls, saved: list[Any], table: Floats) -> Self:
        holdout = cls(*saved[:3])
        holdout.users, holdout.progress, holdout.table = Index(saved[3]), Progress(**saved[4]), table.copy()
        return holdout

    def note_feedback(self, feedback: Feedback) -> None:
        if (row := self._counted(feedback.user)) is not None:
            is_first = CLICKED in feedback.outcomes and CLICKED not in (feedback.earlier_outcomes or ())
            row[ANSWERED] += feedback.earlier_outcomes is None
            row[WITH_CLICK] = min(row[WITH_CLICK] + is_first, row[LISTS])

    def _review(self) -> None:
        """It makes no decisions, and keeps no history."""

    def _lift(self, metric: str) -> dict[str, float | None]:
        means, variances, effect = self._means(metric)
        users = self._by_arm()
        found: dict[str, float | None] = {
            name: float(means[arm]) if users[arm] else None for arm, name in enumerate(("served", "held_out"))
        }
        difference = means[SERVED] - means[HELD_OUT] if users.all() else np.nan
        radius = (
            sequential.radius(variances.sum(), effect, ALPHA / len(_METRICS)) if users.min() >= MIN_USERS else np.nan
        )
        for end, value in ("", difference), ("_low", difference - radius), ("_high", difference + radius):
            found[f"difference{end}"] = None if math.isnan(value) else float(value)
        bounds = (
            (None, None) if math.isnan(radius) else _ratio_bounds(means, variances, radius / math.sqrt(variances.sum()))
        )
        ratio = float(means[SERVED] / means[HELD_OUT]) if users.all() and means[HELD_OUT] else None
        for end, value in zip(("", "_low", "_high"), (ratio, *bounds), strict=True):
            found[f"lift{end}"] = None if value is None else value - 1
        return found

    def status(self) -> dict[str, Any]:
        """The chance that any of its three intervals ever misses is 5%."""
        served, held_out = self._by_arm().tolist()
        about = {"share": self.share, "since": as_text(self.time), "users": served + held_out, "held_out": held_out}
        return about | {name: self._lift(metric) for name, metric in _METRICS.items()}
