"""The thesis's three rankers: two regressions on single rows, and one that learns from whole groups."""

import numpy as np

from palate.errors import DataError
from palate.extras import require
from palate.rankers.base import Ranker
from palate.rankers.pairs import standardiser
from palate.rankers.problem import MAX_GRADE, Learned, Problem
from palate.settings import choice, setting

MAX_GROUP = 10_000  # LightGBM's limit


class Linear(Ranker):
    """Ridge regression on standardised features. Leave-one-out error chooses the `regularization`.

    A feature's importance is the size of its coefficient.
    """

    name = "linear"

    regularization: float | None = setting(None, 1e-6)

    def learn(self, problem: Problem) -> Learned:
        ridges = [self.regularization] if self.regularization else np.logspace(-2, 5, 15)
        scale = standardiser(problem.X, self.name).transform
        ridge = require("sklearn.linear_model", self.name).RidgeCV(ridges).fit(scale(problem.X), problem.labels)
        return Learned(lambda X: ridge.predict(scale(X)), np.abs(ridge.coef_))


class Forest(Ranker):
    """A random forest (Breiman 2001), whose splits each try the `share` of the features. A leaf has `leaf_rows`
    or more.

    A feature's importance is the variance that its splits remove.
    """

    name = "forest"

    trees: int = setting(500, 1, 10_000)
    share: float = setting(0.3, 1e-4, 1)
    leaf_rows: int = setting(5, 1)
    depth: int | None = setting(None, 1, 1000)

    def learn(self, problem: Problem) -> Learned:
        forest = require("sklearn.ensemble", self.name).RandomForestRegressor(
            self.trees,
            max_features=self.share,
            min_samples_leaf=self.leaf_rows,
            max_depth=self.depth,
            random_state=problem.seed,
            n_jobs=problem.threads,
        )
        forest.fit(problem.X, problem.labels).set_params(n_jobs=1)  # threads would add up the trees in any order
        return Learned(forest.predict, forest.feature_importances_)


class LambdaMART(Ranker):
    """Boosted trees on the gradients of NDCG (Burges 2010), by LightGBM, with the thesis's settings.

    A feature's importance is the gain of its splits.
    """

    name = "lambdamart"
    regresses = False

    drop_ties: bool = choice(True, False)
    trees: int = setting(500, 1, 100_000)
    leaves: int = setting(10, 2, 10_000)
    learning_rate: float = setting(0.05, 1e-6, 10)
    leaf_rows: int = setting(20, 1)

    def learn(self, problem: Problem) -> Learned:
        lightgbm, order = require("lightgbm", self.name), np.argsort(problem.group, kind="stable")
        sizes, (gains, grades) = np.bincount(problem.group), np.unique(problem.gains, return_inverse=True)
        if sizes.max() > MAX_GROUP:
            raise DataError(f"A group has {sizes.max():,} rows, and lambdamart takes {MAX_GROUP:,}. Use forest.")
        options = {
            "objective": "lambdarank",
            "label_gain": gains.clip(0, 2.0**MAX_GRADE).tolist(),
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": min(self.leaf_rows, max(1, len(order) // 10)),
            "seed": problem.seed,
            "num_threads": problem.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        booster = lightgbm.train(options, lightgbm.Dataset(problem.X[order], grades[order], group=sizes), self.trees)
        return Learned(booster.predict, booster.feature_importance("gain"))
