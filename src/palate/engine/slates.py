"""The lists of one commit, which are made together."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

import numpy as np

from palate.data.vectors import readable
from palate.engine.browsers import Browser, check_filters, public_reasons, without_secrets
from palate.engine.experiments.arms import Serving
from palate.engine.replica.replayed import Replayed
from palate.engine.state.state import State
from palate.errors import DataError, ExpiredSlateError, PalateError, StoreError, UnknownSlateError, brief, unknown
from palate.kernels.draws import seed_of, stream
from palate.ranking.interleaving import interleaved
from palate.ranking.job import Job, new_job
from palate.ranking.listing import Listing
from palate.ranking.page import Ranking, page_lists
from palate.ranking.placements.settings import BEST_SELLERS, Placement
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.request_checks import next_page
from palate.slate import NO_SLATE, Slate
from palate.store.log import Log
from palate.store.records import Entry, Exposure, Feedback, Record, Shown, ValueFeedback


class Recommend(NamedTuple):
    """The operation that asks for a list."""

    user: str | None
    request: Request
    seen: bool = True  # else it counts in an experiment only once it gets feedback
    browser: Browser | None = None  # if one asks
    page: object = None  # the same for all the shelves of one page, which are committed together


def find_slate(log: Log, id: Any, field: str = "slate") -> tuple[Entry, Shown, Feedback | ValueFeedback | None]:
    """Its entry, its record and its latest feedback. `field` is the argument that named it."""
    if id is None:
        raise UnknownSlateError(NO_SLATE).at(field)
    number, _, token = id.partition("-") if isinstance(id, str) else ("", "", "")
    entry, earlier = log.slate(offset := int(number) if number.isdecimal() and len(number) < 19 else 0)
    if entry is None and token and 0 < offset <= log.last_expired():
        cure = "Record what happened as an event instead." if field == "slate" else "Ask for a first page again."
        raise ExpiredSlateError(f"The slate {brief(id)} has expired. {cure}").at(field)
    if entry is None or not isinstance(entry.record, Shown) or entry.record.token != token:
        raise UnknownSlateError(
            f"This store never showed a slate {brief(id)}. Give the id that `recommend` returned."
        ).at(field)
    return entry, entry.record, earlier


def was_shown_to(state: State, shown: Shown, user: str | None) -> bool:
    """A list for a visitor without an id may have been anyone's."""
    owner = state.identities.owner
    return shown.user is None or (user is not None and owner(shown.user) == owner(user))


def preview(
    replayed: Replayed,
    user: str | None,
    request: Request,
    state: State | None = None,
    placement: Placement | None = None,
) -> Listing:
    """The list that would be next, from the state that serves the user unless one is given. Nothing is logged."""
    serving = replayed.assign(user, request.placement_name)
    state = state or serving.state
    job = new_job(state, user, request, replayed.time, placement or serving.placement)
    job.seed = seed_of(state.settings.seed, replayed.offset + 1)
    return state.pipeline.lists(state, [job], replayed.serving.explore)[0]


def _in_full(state: State, log: Log | None, asked: Recommend) -> Recommend:
    """With the id of the user whom a visitor was merged into, and with what a later page keeps of the one before."""
    user, request = asked.user and state.identities.owner(asked.user), asked.request
    if request.after:
        if log is None:
            raise StoreError("A later page needs the log, which cannot be reached.")
        previous = find_slate(log, request.after, "after")[1]
        if not was_shown_to(state, previous, user):
            raise DataError("That slate was another user's. Name the same user for each page.").at("after")
        request = next_page(request, Request(**previous.request), previous.items)
    for name in (request.fields or ()) if state.catalogue.names and not asked.browser else ():
        if name not in state.catalogue.names:
            raise unknown("attribute", name, list(state.catalogue.names)[:50]).at("fields")
    return asked if user is asked.user and request is asked.request else asked._replace(user=user, request=request)


def _admit(replayed: Replayed, asked: Recommend, browser: Browser) -> Recommend:
    """A browser's list counts in an experiment only if its feedback would."""
    browser.speak_for(replayed.state, asked.user)
    check_filters(replayed.state, asked.request, replayed.serving.public or ())
    return asked._replace(
        request=asked.request._replace(is_public=True) if asked.request.query or asked.request.after else asked.request,
        seen=not ((replayed.arms or replayed.holdout) and asked.user) or browser.is_heard(asked.user, 0),
    )


def _described(state: State, slate: Slate, asked: Recommend, public: Collection[str]) -> Slate:
    if asked.browser and slate.reasons:
        slate = slate._replace(reasons=[public_reasons(state, given, public) for given in slate.reasons])
    if asked.browser and slate.counts:
        slate = slate._replace(counts=None)
    if asked.request.fields is None:
        return slate
    names = [name for name in asked.request.fields if not asked.browser or name in public]
    rows = (state.catalogue.rows.get(state.items.row(item), {}) for item in slate.items)
    return slate._replace(fields=[{name: readable(row[name]) for name in names if name in row} for row in rows])


class Planned(NamedTuple):
    """A request that was accepted. An interleaved list has two servings, each with its job."""

    asked: Recommend
    servings: list[Serving]
    jobs: list[Job]
    exposures: list[Exposure]  # that follow its slate in the log
    rng: np.random.Generator | None  # of an interleaved list


def _exposures(replayed: Replayed, asked: Recommend, serving: Serving) -> list[Exposure]:
    if asked.request.of:
        return []
    found = [serving.exposure] if serving.exposure and asked.seen else []
    if replayed.holdout and asked.user and (asked.seen or asked.request.is_mailing):
        arm, shares = replayed.holdout.own_arm(asked.user), replayed.holdout.plan.shares
        found.append(Exposure(asked.user, arm, shares, asked.request.placement_name, of_holdout=True))
    return found


def _plan(replayed: Replayed, log: Log | None, given: Recommend, number: int, now: int) -> Planned:
    asked = _in_full(replayed.state, log, _admit(replayed, given, given.browser) if given.browser else given)
    user, name, rng = asked.user, asked.request.placement_name, None
    if (
        user
        and replayed.arms
        and replayed.is_interleaved(user, name)
        and not (asked.request.of or asked.request.window)
    ):
        rng = np.random.default_rng(stream(replayed.arms.assignment.plan.name, number))
        servings = replayed.arms.duel(user, name, rng)
    else:
        servings = [replayed.assign(user, name)]
    jobs = [new_job(serving.state, user, asked.request, now, serving.placement) for serving in servings]
    for job in jobs:
        job.seed = seed_of(replayed.state.settings.seed, number)
    return Planned(asked, servings, jobs, _exposures(replayed, asked, servings[0]), rng)


def _shown(planned: Planned, listings: list[Listing], token: str) -> tuple[Shown, Listing]:
    asked, (state, arm, exposure, _), job = planned.asked, planned.servings[0], planned.jobs[0]
    listing, pair, teams = listings[0], None, None
    sources = {job.scorer.source if job.scorer else None for job in planned.jobs}
    if planned.rng and exposure and exposure.pair:
        listing, sides = interleaved(state, listings, job.request.cap or {}, planned.rng)
        arm, pair = None, exposure.pair
        teams = [None if side is None else pair[side] for side in sides]
    shown = Shown(
        asked.user, token, state.settings.policy, listing.items, listing.scores, listing.propensities, listing.eligible,
        asked.request.given(), arm, exposure.shares if exposure and not asked.seen else None,
        job.scorer.source if job.scorer else None, listing.features if len(sources) == 1 else None, pair, teams,
    )  # fmt: skip
    return shown, listing


def arm_of(shown: Shown) -> str | None:
    return "holdout" if shown.source == BEST_SELLERS else None if shown.arm is None else LETTERS[shown.arm]


class Made(NamedTuple):
    """A list that has yet to be logged."""

    slate: Slate  # without its id
    shown: Shown
    exposures: list[Exposure]
    wanted: int  # items

    def log(self, append: Callable[[Record], int]) -> str:
        """Returns its id."""
        offset = append(self.shown)
        for exposure in self.exposures:
            append(exposure)
        return f"{offset}-{self.shown.token}"


def _listings(plans: list[Planned], explore: float) -> dict[int, Listing]:
    """By the `id` of each job."""
    batches, pages = defaultdict[State, list[Job]](list), defaultdict[object, list[Ranking]](list)
    for shelf, plan in enumerate(plans):
        for (state, *_), job in zip(plan.servings, plan.jobs, strict=True):
            if plan.asked.page:
                pages[plan.asked.page].append(Ranking(shelf, state.pipeline, state, job))
            else:
                batches[state].append(job)
    made: dict[int, Listing] = {}
    for state, jobs in batches.items():
        made.update(zip(map(id, jobs), state.pipeline.lists(state, jobs, explore), strict=True))
    for rankings in pages.values():
        made.update(zip((id(own.job) for own in rankings), page_lists(rankings, explore), strict=True))
    return made


def make(
    replayed: Replayed, log: Log | None, requests: list[Recommend], number: int, now: int
) -> list[Made | PalateError]:
    """The first list's draws are seeded by `number`. A request that is refused gets its error, as does its page."""
    plans, refused = list[Planned | PalateError](), dict[object, PalateError]()
    for given in requests:
        try:
            plans.append(planned := _plan(replayed, log, given, number, now))
            number += 1 + len(planned.exposures)
        except PalateError as error:
            plans.append(refusal := without_secrets(error, given.request) if given.browser else error)
            if given.page:
                refused.setdefault(given.page, refusal)
    if refused:
        plans = [refused.get(given.page, plan) for given, plan in zip(requests, plans, strict=True)]
    listings = _listings([plan for plan in plans if isinstance(plan, Planned)], replayed.serving.explore)
    answers = list[Made | PalateError]()
    for plan in plans:
        if isinstance(plan, PalateError):
            answers.append(plan)
            continue
        shown, listing = _shown(plan, [listings[id(job)] for job in plan.jobs], os.urandom(8).hex())
        about = listing.personalised, listing.reasons, arm_of(shown), None, listing.counts
        slate = Slate(None, shown.items.copy(), shown.scores.copy(), *about)
        slate = _described(plan.servings[0].state, slate, plan.asked, replayed.serving.public or ())
        answers.append(Made(slate, shown, plan.exposures, plan.jobs[0].request.k or DEFAULT_K))
    return answers
