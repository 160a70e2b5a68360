"""Why each item of a list is there, from the terms of its score."""

from collections.abc import Iterable

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.links import has_trait
from palate.policies.attribute_table import AttributeTable
from palate.policies.capabilities import Attribution, BlendsSignals, Explains, SignalPart, UsesFeatures, has_capability
from palate.ranking.job import Job, Scored
from palate.ranking.placements.scorer import Scorer
from palate.ranking.view import StateView
from palate.ranking.wordings import reason
from palate.signals.history import FANS, used_by
from palate.slate import Reason

NAMED = 3  # past items in a reason
_NEGLIGIBLE = 0.02  # of the largest reason's weight
_USUAL_BONUS = 0.3  # likewise. Even a favourite's score has some
_LEAST_TASTE = 0.05  # below which a score is too near 0 to be divided into shares
_ABOUT_VIEWED = {"similar": ("viewed", "alike"), "together": ("beside", "together")}  # reasons: of one item, of several
_KINDS = {"sales": "popular", "readers": "trending"}  # of the features that are not named as their reasons
_RECENT = 200  # past items among which a trait is looked for


def label(state: StateView, item: str) -> str | None:
    """What a person would call an item, if its attributes say."""
    return state.catalogue.title(state.items.row(item))


def naming(state: StateView, kind: str, weight: float, rows: Iterable[int]) -> Reason:
    ids = [state.items.ids[row] for row in rows]
    return reason(kind, weight, [label(state, id) or id for id in ids], items=ids) if ids else reason(kind, weight)


def _strongest_trait(kind: str, table: AttributeTable, parts: dict[int, float]) -> list[Reason]:
    """A vector's traits mean nothing to a person."""
    parts = {
        trait: own for trait, own in parts.items() if table.kinds.get(table.vocabulary.traits[trait][0]) != "vector"
    }
    if not parts:
        return []
    name, value = table.vocabulary.traits[trait := max(parts, key=parts.__getitem__)]
    return [reason(kind, parts[trait], [f"the {name} “{value}”"], attribute=name, value=value)]


def _attributed(state: StateView, user: int, items: Ints, parts: Attribution, scores: Floats) -> list[list[Reason]]:
    """An item that the user has had is not named as a reason for itself."""
    used = used_by(state.history, user)
    past = parts.past * np.isin(parts.past_items, used, assume_unique=True, kind="table")
    past[items[:, None] == parts.past_items] = 0
    order, found = np.argsort(-past, axis=1)[:, :NAMED], []
    largest, weights = (
        np.take_along_axis(past, order, axis=1),
        np.maximum(past.sum(axis=1), past.max(axis=1, initial=0)),
    )
    columns = parts.popular, scores - parts.expected, weights, parts.past_items[order], (largest > 0).sum(axis=1)
    for at, (popular, bonus, weight, rows, count) in enumerate(zip(*(own.tolist() for own in columns), strict=True)):
        given = [reason("popular", popular), *([naming(state, "history", weight, rows[:count])] if count else ())]
        if (traits := parts.item_traits[at]) and has_capability(state.learner, UsesFeatures):
            links, recent = state.learner.links(1), used[-_RECENT:]
            shared = next(
                (own for own in sorted(traits, key=lambda own: -traits[own]) if has_trait(links, recent, own)), None
            )
            given += _strongest_trait("attribute", state.catalogue, {} if shared is None else {shared: traits[shared]})
        found.append(
            [*given, *_strongest_trait("profile", state.profiles, parts.user_traits[at]), reason("exploration", bonus)]
        )
    return found


def _largest_first(given: list[Reason]) -> list[Reason]:
    first, *rest = sorted(given, key=lambda each: -each["weight"])
    largest = abs(first["weight"])
    return [
        first,
        *(
            own
            for own in rest
            if own["weight"] > largest * (_USUAL_BONUS if own["kind"] == "exploration" else _NEGLIGIBLE)
        ),
    ]


def _of_taste(state: StateView, job: Job, items: Ints, parts: list[dict[str, SignalPart]]) -> list[list[Reason]]:
    """The part of taste is divided as the factorization's own score is."""
    assert has_capability(state.learner, Explains)
    tastes = state.learner.attribute(state.scale, job.user, items)
    found = []
    for at, given in enumerate(_attributed(state, job.user, items, tastes, tastes.expected)):
        unit = max(parts[at]["taste"].gain - parts[at]["exploration"].gain, 0.0) / max(
            tastes.expected[at], _LEAST_TASTE
        )
        is_related = parts[at]["similar"].why or parts[at]["follows"].why  # else past items add only to its popularity
        found.append(
            [each | {"weight": float(unit * each["weight"])} for each in given if is_related or "items" not in each]
        )
    return found


def _by_signal(state: StateView, job: Job, items: Ints) -> list[list[Reason]]:
    """Reasons of one kind add up. An item that nobody has chosen is popular with nobody."""
    assert has_capability(state.learner, BlendsSignals)
    viewed, context = np.array(job.viewed, np.uint32), np.array(job.context, np.uint32)
    every_part = state.learner.signal_parts(job.user, viewed, context, job.time, job.placement, items)
    by_name = [{part.signal: part for part in parts} for parts in every_part]
    found = []
    for item, parts, of_taste in zip(items, by_name, _of_taste(state, job, items, by_name), strict=True):
        given = [*of_taste, reason("exploration", parts["exploration"].gain)]
        given += [naming(state, part.why.kind, part.gain, part.why.items) for part in parts.values() if part.why]
        by_kind: dict[str, Reason] = {}
        for each in given:
            if each["kind"] == "popular" and not state.history.tallies[item, FANS]:
                each = reason("exploration", each["weight"])
            by_kind[each["kind"]] = each | {"weight": each["weight"] + by_kind.get(each["kind"], {}).get("weight", 0)}
        found.append(list(by_kind.values()))
    return found


def _of_policy(state: StateView, job: Job, items: Ints, scores: Floats) -> list[list[Reason]]:
    learner, user = state.learner, job.user
    if has_capability(learner, BlendsSignals):
        return _by_signal(state, job, items)
    if has_capability(learner, Explains):
        return _attributed(state, user, items, learner.attribute(state.scale, user, items), scores)
    kind = "taste" if learner.policy.personal and state.history.taught[user] else "popular"
    return [[reason(kind, score)] for score in scores]


def _of_placement(state: StateView, scorer: Scorer, item: int, features: Floats, given: list[Reason]) -> list[Reason]:
    """The policy's reasons, which were `given`, share the part that taste has in the blend."""
    parts = {name: weight * own for (name, weight), own in zip(scorer.weights.items(), features, strict=True)}
    unit = max(parts.pop("taste", 0.0), 1e-9) / max(sum(max(own["weight"], 0) for own in given), 1e-9)
    kept = [each for each in given if each["kind"] not in parts and "taste" in scorer.weights]
    found = [each | {"weight": float(unit * each["weight"])} for each in kept]
    viewed = scorer.subject.viewed
    for name, part in parts.items():
        if part > 0 and name in _ABOUT_VIEWED and len(viewed) == 1:
            found.append(naming(state, _ABOUT_VIEWED[name][0], part, viewed))
        elif part > 0:
            found.append(reason(_ABOUT_VIEWED[name][1] if name in _ABOUT_VIEWED else _KINDS.get(name, name), part))
    if scorer.factors and (boost := scorer.factors.boost[item]) > 0:
        found.append(reason("boost", boost))
    if scorer.factors and (value := scorer.factors.value[item]) > 0:
        found.append(reason("value", value, [str(scorer.value)], attribute=scorer.value))
    return found


def reasons(state: StateView, job: Job, scored: Scored, chosen: Ints) -> list[list[Reason]]:
    """For each of the `chosen` among the scored items, its reasons from the largest down."""
    items, scores = scored.rows[chosen], (scored.blended.policy_scores if scored.blended else scored.scores)[chosen]
    found = _of_policy(state, job, items, scores - sum(values[chosen] for _, values in scored.added))
    for term, values in scored.added:
        for own, value in zip(found, values[chosen], strict=True):
            own.append(naming(state, term.reason, value, term.about))
    if job.scorer and scored.blended:
        rows = zip(items, scored.blended.features[chosen], found, strict=True)
        found = [_of_placement(state, job.scorer, *row) for row in rows]
    return [_largest_first(own or [reason("exploration", 0)]) for own in found]
