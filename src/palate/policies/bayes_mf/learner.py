"""`bayes-mf` at work: all that it can do besides scoring and learning."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints, union
from palate.kernels.contract import Interaction, Scale
from palate.kernels.directions import estimate_products
from palate.kernels.links import Context, Descriptions, FeatureCapacity, Links, traits_of
from palate.kernels.scan import UNBOUNDED, TopK, VectorQuery, scan
from palate.policies.base import Learner
from palate.policies.bayes_mf import attribution, click, rating, solver
from palate.policies.bayes_mf.cold_start import inflation_of, is_trial_due
from palate.policies.bayes_mf.context_effects import context_shifts
from palate.policies.bayes_mf.exploration import BOTTOM
from palate.policies.capabilities import Attribution, Factors, Search


class FactorLearner(Learner):
    """It meets `HasEmbeddings`, `Factorizes`, `UsesFeatures` and `Explains`."""

    objective: Any = rating

    @property
    def mf(self) -> Any:
        """The factorization's pinned state."""
        return self.pinned

    def item_embeddings(self) -> tuple[Floats, int]:
        return self.mf.items.posterior.mean, self.mf.items.posterior.priors.biases

    def factors(self, users: Ints, items: Ints) -> Factors:
        P, Q = (self.objective.vectors_of(self.mf, side, rows) for side, rows in enumerate((users, items)))
        return Factors(P, Q, self.objective.noise(self.mf))

    def fit_from(self, scale: Scale, items: Ints, Q: Floats) -> None:
        self.fit(scale)

    def links(self, side: int) -> Links:
        return (self.mf.items if side else self.mf.users).posterior.priors.links

    def describe(self, side: int, given: Descriptions, needed: FeatureCapacity, scale: Scale) -> None:
        self.reserve_features(side, needed)
        solver.describe(self.mf, scale, side, given)

    def knows_by_traits(self, user: int) -> bool:
        return bool(self.mf.users.posterior.priors.effect[traits_of(self.links(0), user)[0]].any())

    def attribute(self, scale: Scale, user: int, items: Ints) -> Attribution:
        return attribution.attribute(self.objective, self.mf, scale, user, items)


class RatingLearner(FactorLearner):
    """It also meets `UsesContext`."""

    def learn_context(self, context: Context, known: FeatureCapacity, interaction: Interaction) -> None:
        self.reserve_features(2, known._replace(links=int(self.mf.contexts.shown.used[2]) + len(context.traits)))
        self.objective.learn_context(self.mf, context, interaction)

    def context_shifts(self, context: Context, scale: Scale, items: int) -> Floats:
        shifts = np.zeros(items)
        context_shifts(self.mf, context, shifts)
        return self.objective.units(scale)[1] * shifts


class ScanningLearner(FactorLearner):
    """Of the click objective. A subclass adds `retrieve`, and then meets `Retrieves`."""

    objective = click
    hears_personal = True

    def fit_from(self, scale: Scale, items: Ints, Q: Floats) -> None:
        if Q.shape[1] != self.mf.items.posterior.mean.shape[1]:
            self.fit(scale)
        else:
            click.place_items(self.mf, items, Q)
            self._fit_placed(scale)

    def _fit_placed(self, scale: Scale) -> None:
        """What is left of an import's fit, once the items have vectors from elsewhere."""
        click.fit(self.mf, scale, sweeps=1)

    def _scan(self, queries: dict[int, VectorQuery], items: int) -> dict[int, Ints | None]:
        Q, bounds, late = self.mf.items.posterior.mean, self.mf.bounds, self.mf.trials.late
        return dict(zip(queries, scan(Q, bounds, items, list(queries.values()), late), strict=True)) if queries else {}

    def estimate_cosines(self, direction: Floats, items: int) -> tuple[Floats, float, Ints]:
        norms = self.mf.bounds.norm[: items * bool(len(self.mf.items.posterior.priors.lead))]
        return *estimate_products(self.mf.directions, direction, items), np.flatnonzero(norms == np.float32(UNBOUNDED))


class ClickLearner(ScanningLearner, RatingLearner):
    def retrieve(self, searches: list[Search], items: int) -> list[Ints | None]:
        """Each user's best, and when a trial is due, the item that would get it."""
        trials, queries, due = self.mf.trials, dict[int, VectorQuery](), set[int]()
        inflation, untried = inflation_of(trials), trials.untried[:items]
        for n, search in enumerate(searches):
            *weights, of_traits = click.user_query(self.mf, search.user)
            if not of_traits and self.mf.place != BOTTOM:  # neither is in the bounds
                due.update([n] * (search.is_first and is_trial_due(trials, search.k)))
                most = inflation * (2 + inflation) if n in due else inflation  # a trial inflates a score once more
                queries[n] = VectorQuery(search.top, self.mf.work.user[0].copy(), tuple(weights), most)  # type: ignore[arg-type]
        found, owed = self._scan(queries, items), dict[int, VectorQuery]()
        for n in due if due and untried.any() else ():
            if (best := found[n]) is not None:
                allowed, barred = queries[n].top.allowed, union(queries[n].top.barred, best)
                top = TopK(1, untried if allowed is None else untried & allowed[:items], barred)
                owed[n] = queries[n]._replace(top=top, inflation=inflation, gain=inflation, ties=False)
        for n, rows in self._scan(owed, items).items():
            found[n] = None if rows is None else union(found[n], rows)  # type: ignore[arg-type]
        return [found.get(n) for n in range(len(searches))]
