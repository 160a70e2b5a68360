"""A weighted hybrid (Burke 2002; Guillou 2016, section 2.4.1): any models, blended with weights from validation.

If every member predicts ratings, their predictions are blended for the least squared error. Else each user's scores
are standardised, and blended for the best NDCG@10. New items and new users have weights of their own, learned on a
tenth of the described ones, held out whole.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from palate.archive import packed, unpacked
from palate.errors import SettingError
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.sparse import Sparse, lengths, row_numbers, select
from palate.metrics import definitions
from palate.models.base import MODELS, Model
from palate.models.blending import best_blend
from palate.models.fitted import Trained
from palate.models.fitting import HELD_OUT, learn_from, tune
from palate.models.top_k import best_items, graded
from palate.models.training import Parameters, Training, Units
from palate.settings import member_specs, parse_spec, text

CASES = ("known", "new items", "new users")
KNOWN, NEW_ITEM, NEW_USER = range(3)
MIN_HELD = 30  # cells; with fewer, the weights stay equal
_JUDGED_SCORES = 4_000_000  # that each member keeps while the weights are searched


@functools.cache
def _model(spec: str) -> Model:
    return parse_spec(spec, "model", {name: model for name, model in MODELS.items() if model is not Hybrid})


def _rates(model: Model) -> bool:
    return model.predicts and model.learns_from != "events"


def _standardised(scores: Floats) -> Floats:
    return (scores - scores.mean(axis=1, keepdims=True)) / (scores.std(axis=1, keepdims=True) + np.float32(1e-9))


def _members(parameters: Parameters) -> list[Trained]:
    members = []
    for n, (spec, units) in enumerate(unpacked(parameters["members"])):
        own = {name.partition("/")[2]: array for name, array in parameters.items() if name.startswith(f"{n}/")}
        members.append(Trained(_model(spec), own, own["taught"], own["popularity"], units and Units(*units), 0, {}))
    return members


def _weights(members: list[Trained], rest: Training, held: Sparse, pool: Ints) -> Floats:
    """For the least loss on the `held` cells, which a ranking looks for among the items of `pool`."""
    shares = np.full(len(members), 1 / len(members))
    if len(held.values) < MIN_HELD:
        return shares
    if all(member.units for member in members):
        predicted = np.array([member.pair_scores(row_numbers(held), held.columns) for member in members])
        return best_blend(len(members), lambda w: float(held.weights @ (w @ predicted - held.values) ** 2))
    held = select(held, held.values >= min(0, held.values.max())) if rest.units else held
    users, held = np.flatnonzero(lengths(held)).astype(np.uint32), held._replace(values=np.ones_like(held.values))
    users = users[:: -(-len(users) * rest.items // _JUDGED_SCORES)]
    scores = np.array([_standardised(member.scores(users)) for member in members], np.float32)
    # A member that scores the whole pool alike changes no list, so only rounding would choose its weight.
    telling = np.array([np.ptp(own[:, pool], axis=1).any() for own in scores])
    scores = scores[telling]

    def loss(weights: Floats) -> float:
        blend = np.tensordot(weights.astype(np.float32), scores, 1)
        lists = best_items(blend, users, rest.by_user, pool, 10, rest.seed, users)[0]
        return -definitions.ndcg(graded(lists, users, held)).sum()

    if len(scores) > 1:
        shares[telling] = telling.mean() * best_blend(len(scores), loss)
    return shares


class Hybrid(Model):
    """`models` is a list of models or SPECs, which a SPEC spells as `als(factors=8 epochs=5)+content`.

    By default they are `item-knn`, and for ratings `als`, or for events `ials`. Tables of attributes add `fm` for
    ratings, or else `content` and `demographic`.
    """

    name = "hybrid"
    takes_tables = True

    models: Any = text(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.models is not None and len(self._given) < 2:
            raise SettingError("A hybrid needs two models or more, as in hybrid:models=ials+content.")
        if any(model.context_names() or getattr(model, "drift", 0) for model in self._given):
            raise SettingError("A hybrid's members get no context or time. Use fm on its own for those.")

    @property
    def _given(self) -> list[Model]:
        return [_model(spec) for spec in member_specs(self.models or "")]

    @property
    def learns_from(self) -> Any:  # type: ignore[override]
        sources = {model.learns_from for model in self._given}
        return "ratings" if "ratings" in sources else "events" if sources == {"events"} else "either"

    @property
    def predicts(self) -> bool:  # type: ignore[override]
        return all(map(_rates, self._given))

    def parts(self) -> list[Model]:
        return self._given

    @property
    def weights(self) -> dict[str, dict[str, float]]:
        """For known pairs, new items and new users: each member's weight."""
        specs = [spec for spec, _ in unpacked(self._fitted.parameters["members"])]
        rows = self._fitted.parameters["weights"].tolist()
        return {case: dict(zip(specs, row, strict=True)) for case, row in zip(CASES, rows, strict=True)}

    def taught(self, data: Training) -> Ints:
        return lengths(data.by_user) + data.features(0).described

    def _chosen(self, data: Training) -> list[Model]:
        users, items = (bool(data.features(side).traits) for side in (0, 1))
        extra = ["fm"] * (users or items) if data.units else ["content"] * items + ["demographic"] * users
        return self._given or [_model(name) for name in ("als" if data.units else "ials", "item-knn", *extra)]

    def train(self, data: Training) -> Iterator[Parameters]:
        def view(model: Model, of: Training) -> Training:
            return of.positives() if model.learns_from == "events" else of

        models = [tune(model, view(model, data)) for model in self._chosen(data)]
        cells, rng = data.by_user, np.random.default_rng([data.seed, 2])
        new_users, new_items = (
            (rng.random(len(f.described)) < HELD_OUT) & f.described for f in map(data.features, (0, 1))
        )
        user_out, item_out = new_users[row_numbers(cells)], new_items[cells.columns]
        drawn = (rng.random(len(cells.values)) < HELD_OUT) & ~user_out & ~item_out
        weights, kept = np.full((3, len(models)), 1 / len(models)), ~(drawn | user_out | item_out)
        if drawn.sum() >= MIN_HELD:
            rest, every = data.keeping(kept), np.arange(data.items - 1)
            members = [learn_from(model, view(model, rest)) for model in models]
            cases = (drawn, every), (item_out & ~user_out, np.flatnonzero(new_items)), (user_out & ~item_out, every)
            weights[:] = [_weights(members, rest, select(cells, held), pool) for held, pool in cases]
        members = [learn_from(model, view(model, data)) for model in models]
        parameters: dict[str, Array] = {
            "weights": weights.astype(np.float32),
            "members": packed([(member.algorithm.spec, member.units) for member in members]),
            "new_users": lengths(cells) == 0,
            "new_items": lengths(data.by_item) == 0,
        }
        for n, member in enumerate(members):
            own = member.parameters | {"taught": member.taught, "popularity": member.popularity}
            parameters |= {f"{n}/{name}": array for name, array in own.items()}
        yield parameters

    def scores(self, parameters: Parameters, users: Ints) -> Floats:
        members = _members(parameters)
        cases = np.where(parameters["new_users"][users, None], NEW_USER, NEW_ITEM * parameters["new_items"])
        scaled = (lambda scores: scores) if all(member.units for member in members) else _standardised
        each = zip(parameters["weights"].T, members, strict=True)
        return np.sum([weights[cases] * scaled(member.scores(users)) for weights, member in each], axis=0)

    def pair_scores(self, parameters: Parameters, users: Ints, items: Ints) -> Floats:
        members = _members(parameters)
        if not all(member.units for member in members):
            return super().pair_scores(parameters, users, items)
        cases = np.where(parameters["new_users"][users], NEW_USER, NEW_ITEM * parameters["new_items"][items])
        each = zip(parameters["weights"].T, members, strict=True)
        return np.sum([weights[cases] * member.pair_scores(users, items) for weights, member in each], axis=0)

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        weights = parameters["weights"][NEW_ITEM if parameters["new_items"][item] else KNOWN]
        views = [member.algorithm.item_similarities(member.parameters, item) for member in _members(parameters)]
        weighted = [(weight + 0.01) * view for weight, view in zip(weights, views, strict=True) if view is not None]
        return np.sum(weighted, axis=0) if weighted else None
