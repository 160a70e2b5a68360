"""A model's best items as rows for a ranker, which can then order them by more than the model knows."""

from typing import Any

import numpy as np
import polars as pl

from palate.data.attributes import attribute_table
from palate.data.ids import rows_of
from palate.data.read import read
from palate.data.tables import SIDES, read_tables
from palate.errors import SettingError, brief
from palate.kernels.contract import as_stars, scale_between
from palate.models import Model


def candidates(
    model: Model, who: Any = None, k: int = 50, *, outcomes: Any = None, items: Any = None, users: Any = None
) -> pl.DataFrame:
    """The `k` best items of a fitted `model` for one user, many, or all: a row each, grouped by `user`.

    The features are `model_score`, `model_rank`, the item's `popularity`, the user's `activity`, and the columns of
    the tables `items` and `users`. `outcomes` are later events, which the model has not seen. They choose the users,
    and give each row a `label`: the rating in stars, or 1, or 0 if there was no event.
    """
    if not isinstance(model, Model):
        raise SettingError(
            f"{brief(model)} is not a model. Give a fitted one, such as palate.models.IALS().fit(events)."
        )
    fitted, later = model._fitted, None if outcomes is None else read(outcomes)
    lists = model.recommend(later["user"].unique().sort() if who is None and later is not None else who, k)
    rows = lists.select(
        "user",
        "item",
        model_score="score",
        model_rank="rank",
        popularity=fitted.popularity[rows_of(lists["item"], fitted.items)],
        activity=np.diff(fitted.seen.starts)[rows_of(lists["user"], fitted.users)],
    )
    for side, table in zip(SIDES, read_tables(users, items, None), strict=True):
        used = [name for name, kind in table.kinds.items() if kind != "ignore" and name != side]
        own = attribute_table(table.rows, side)[[side, *used]].rename({name: f"{side}.{name}" for name in used})
        rows = rows.join(own, side, "left", maintain_order="left")
    if later is None:
        return rows
    grade = pl.lit(1.0)
    if "rating" in later:
        scale = scale_between(*later.select(pl.col("rating").min(), high=pl.col("rating").max()).row(0))
        grade = as_stars(scale, pl.col("rating").mean()).fill_null(1)
    labels = later.group_by("user", "item").agg(label=grade)
    return rows.join(labels, ["user", "item"], "left", maintain_order="left").with_columns(pl.col("label").fill_null(0))
