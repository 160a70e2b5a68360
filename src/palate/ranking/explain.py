"""Why each item of a list is there, from the terms of its score."""

from collections.abc import Iterable

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.links import has_trait
from palate.policies.attribute_table import AttributeTable
from palate.policies.capabilities import Attribution, BlendsSignals, Explains, UsesFeatures, has_capability
from palate.ranking.job import Job
from palate.ranking.request import viewed_rows
from palate.ranking.terms import Term
from palate.ranking.view import StateView
from palate.signals.history import used_by
from palate.slate import Reason, reason

NAMED = 3  # past items in a reason
_NEGLIGIBLE = 0.02  # of the largest reason's weight
_USUAL_BONUS = 0.3  # likewise. Even a favourite's score has some
_LEAST_TASTE = 0.05  # below which a score is too near 0 to be divided into shares
_REGULAR = 3  # uses of an item
_RECENT = 200  # past items among which a trait is looked for


def label(state: StateView, item: str) -> str | None:
    """What a person would call an item, if its attributes say."""
    if not (own := state.catalogue.rows.get(state.items.row(item))):
        return None
    names = {name.lower(): value for name, value in own.items() if isinstance(value, str)}
    return next((names[name][:120] for name in ("title", "name", "description") if name in names), None)


def naming(state: StateView, kind: str, weight: float, rows: Iterable[int]) -> Reason:
    ids = [state.items.ids[row] for row in rows]
    return reason(kind, weight, [label(state, id) or id for id in ids], items=ids) if ids else reason(kind, weight)


def _strongest_trait(kind: str, table: AttributeTable, parts: dict[int, float]) -> list[Reason]:
    if not parts:
        return []
    name, value = table.vocabulary.traits[trait := max(parts, key=parts.__getitem__)]
    return [reason(kind, parts[trait], [f"the {name} “{value}”"], attribute=name, value=value)]


def _attributed(state: StateView, user: int, parts: Attribution, scores: Floats) -> list[list[Reason]]:
    used = used_by(state.history, user)
    past = parts.past * np.isin(parts.past_items, used, assume_unique=True, kind="table")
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


def _by_signal(state: StateView, job: Job, items: Ints, scores: Floats) -> list[list[Reason]]:
    """The part of taste is divided as the factorization's own score is."""
    learner, viewed = state.learner, np.array(viewed_rows(state.items, job.request), np.uint32)
    assert has_capability(learner, BlendsSignals)
    expected, parts, recent, transitions, rising, uses = learner.signal_parts(job.user, viewed, job.time, items)
    assert has_capability(learner, Explains)
    tastes = learner.attribute(state.scale, job.user, items)
    found = _attributed(state, job.user, tastes, tastes.expected)
    for at, own in enumerate(found):
        unit = max(parts["taste"][at], 0.0) / max(tastes.expected[at], _LEAST_TASTE)
        is_related = parts["similar"][at] > 0 or transitions[at].any()  # else past items add only to its popularity
        own[:] = [each | {"weight": float(unit * each["weight"])} for each in own if is_related or "items" not in each]
        own.append(reason("exploration", scores[at] - expected[at]))
        if rising[at]:
            own.append(reason("trending", parts["trending"][at]))
        else:
            own[0]["weight"] += float(parts["trending"][at])  # "popular"
        if parts["repeat"][at] > 0:
            own.append(reason("regular" if uses[at] >= _REGULAR else "repeat", parts["repeat"][at]))
        if transitions[at].any():
            after, beside = transitions[at, :, source := transitions[at].sum(axis=0).argmax()]
            own.append(
                naming(state, "follows" if after >= beside else "beside", parts["follows"][at], [recent[source]])
            )
        own += [reason(kind, parts[kind][at]) for kind in ("similar", "sequence") if parts[kind][at] > 0]
    return found


def reasons(
    state: StateView, job: Job, items: Ints, scores: Floats, added: list[tuple[Term, Floats]]
) -> list[list[Reason]]:
    """For each item, its reasons from the largest down. `added` is what each term gave to the `scores`."""
    scores, learner, user = scores - sum(values for _, values in added), state.learner, job.user
    if has_capability(learner, BlendsSignals):
        found = _by_signal(state, job, items, scores)
    elif has_capability(learner, Explains):
        found = _attributed(state, user, learner.attribute(state.scale, user, items), scores)
    else:
        kind = "taste" if learner.policy.personal and state.history.taught[user] else "popular"
        found = [[reason(kind, score)] for score in scores]
    for term, values in added:
        for own, value in zip(found, values, strict=True):
            own.append(naming(state, term.reason, value, term.about))
    return list(map(_largest_first, found))
