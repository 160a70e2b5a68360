"""What every ranker offers its caller. Reading, encoding, the offset and the order are written once, here."""

from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from palate.data.groups import Groups, read_groups
from palate.data.ids import rows_of
from palate.errors import DataError, SettingError, brief, unknown
from palate.kernels.arrays import Floats
from palate.kernels.threads import thread_count
from palate.rankers.first_stage import with_first_stage
from palate.rankers.problem import Columns, Learned, Problem, shares_of
from palate.settings import MAX_SEED, Settings, choice, parse_spec, text, whole

RANKERS: dict[str, type["Ranker"]] = {}


def as_ranker(given: Any) -> "Ranker":
    ranker = parse_spec(given, "ranker", RANKERS) if isinstance(given, str) else given
    if not isinstance(ranker, Ranker):
        raise SettingError(f"{brief(given)} is not a ranker. Give a name such as 'forest', or palate.rankers.Forest().")
    return ranker


class Ranker(Settings):
    """`offset` names a feature that is a known part of the label. A regression is fitted to the rest of the label,
    without that feature, which is added back to its scores. `drop_ties` leaves out of training the groups whose labels
    are all equal."""

    regresses: ClassVar[bool] = True  # its scores are in the label's units
    has_members: ClassVar[bool] = False

    offset: str | None = text(None)
    drop_ties: bool = choice(False, True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            RANKERS.setdefault(cls.name, cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.offset is not None and not (self.regresses or self.has_members):
            raise SettingError(
                f"{self.name}'s scores are not labels, so no offset adds to them. Use linear, forest or blend."
            )

    def learn(self, problem: Problem) -> Learned:
        raise NotImplementedError

    def solve(self, problem: Problem) -> Learned:
        problem = problem.decisive() if self.drop_ties else problem
        if self.offset is None or not self.regresses:
            return self.learn(problem)
        known = problem.sources == self.offset
        if known.sum() != 1:
            raise unknown("offset", self.offset, list(dict.fromkeys(problem.sources.tolist()))[:30])

        def part(X: Floats) -> Floats:
            return np.nan_to_num(X[:, known][:, 0])

        rest = self.learn(problem._replace(X=np.where(known, 0, problem.X), labels=problem.labels - part(problem.X)))
        return rest._replace(score=lambda X: rest.score(np.where(known, 0, X)) + part(X))

    def fit(
        self,
        data: Any,
        *,
        group: str | None = None,
        label: str | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> Self:
        """Learn from an svmlight file, or a table or its file, and return this ranker.

        `group` and `label` name the table's columns where their names do not. All others but ids are features.
        """
        groups = read_groups(data, group, label)
        columns, seed = Columns(groups.features), whole("seed", seed, 0, MAX_SEED) % 2**31
        problem = as_problem(groups, columns)._replace(seed=seed, threads=thread_count(threads))
        if not len(problem.decisive().labels):
            raise DataError("No group has two different labels, so there is no order to learn.")
        vars(self)["_result"] = columns, with_first_stage(self.solve, problem), groups.group.name
        return self

    @property
    def _fitted(self) -> tuple[Columns, Learned, str]:
        if "_result" not in vars(self):
            raise SettingError(f"This {self.name} ranker is not fitted yet. Call its `fit` first.")
        return vars(self)["_result"]

    def _scored(self, data: Any) -> tuple[Groups, Floats]:
        columns, learned, group = self._fitted
        groups = read_groups(data, group)
        return groups, learned.score(columns.matrix(groups.features, groups.sparse)).astype(float)

    def predict(self, data: Any) -> Floats:
        """A score for each row. Only their order within a group means anything."""
        return self._scored(data)[1]

    def rank(self, data: Any, k: int | None = None) -> pl.DataFrame:
        """Each group's rows, or its best `k`, in order: the group, `rank`, any ids, the `row` from 1, and `score`."""
        groups, scores = self._scored(data)
        order = np.lexsort((-scores, rows_of(groups.group, groups.group.unique(maintain_order=True))))
        rows = pl.DataFrame([groups.group, *groups.ids, pl.Series("row", np.arange(len(scores)) + 1)])
        rows = rows.with_columns(score=scores)[order]
        rows.insert_column(1, pl.int_range(1, pl.len() + 1).over(groups.group.name).alias("rank"))
        return rows if k is None else rows.filter(pl.col("rank") <= whole("k", k, 1, 10**9))

    @property
    def importance(self) -> pl.DataFrame:
        """Each `feature`'s share of the `importance`, from the largest down."""
        columns, learned, _ = self._fitted
        shares = pl.DataFrame({"feature": columns.sources, "importance": shares_of(learned.importance)})
        return (
            shares.group_by("feature", maintain_order=True)
            .sum()
            .sort("importance", descending=True, maintain_order=True)
        )


def as_problem(groups: Groups, columns: Columns) -> Problem:
    if groups.labels is None:
        raise DataError("No column looks like the label. Name it with --label-column (label=).")
    group = rows_of(groups.group, groups.group.unique().sort()).astype(np.int64)
    return Problem(columns.matrix(groups.features, groups.sparse), columns.sources, group, groups.labels)
