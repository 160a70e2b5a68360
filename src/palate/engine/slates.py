"""The lists of one transaction: made together, and logged."""

import contextlib
import copy
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from palate.engine.browsers import Browser, check_filters, public_reasons, without_secrets
from palate.engine.experiments.arms import Serving
from palate.engine.replica.replayed import Replayed
from palate.engine.state.state import State
from palate.errors import DataError, ExpiredSlateError, PalateError, UnknownSlateError, brief, unknown
from palate.kernels.draws import seed_of
from palate.ranking.job import Job, Listing, new_job
from palate.ranking.placements.settings import Placement
from palate.ranking.request import Request, next_page
from palate.ranking.retrieval import retrieves
from palate.slate import Slate
from palate.store.log import Log
from palate.store.records import Entry, Feedback, Record, Shown


class Recommend(NamedTuple):
    """The operation that asks for a list."""

    user: str | None
    request: Request
    seen: bool = True  # else it counts in an experiment only once it gets feedback
    browser: Browser | None = None  # if one asks


def find_slate(log: Log, id: Any, field: str = "slate") -> tuple[Entry, Shown, Feedback | None]:
    """Its entry, its record and its latest feedback. `field` is the argument that named it."""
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
    serving = replayed.assign(user, request.get("placement", "home"))
    state = state or serving.state
    job = new_job(state, user, request, replayed.time, placement or serving.placement)
    job.seed = seed_of(state.settings.seed, replayed.offset + 1)
    return state.pipeline.lists(state, [job], replayed.serving.explore)[0]


def rehearse(replayed: Replayed, asked: Recommend, rehearsed: set[tuple[object, ...]]) -> None:
    """Load the kernels that a request needs, and fit a model that is due, while other processes can still write."""
    state = replayed.assign(asked.user, name := asked.request.get("placement", "home")).state
    source = getattr(state.placements.settings.get(name), "source", None)
    is_new = (form := (state.settings.policy, retrieves(state), source, *asked.request)) not in rehearsed
    if is_new or callable(state.learner.handle.score):
        rehearsed.add(form)
        with contextlib.suppress(PalateError):  # it is refused in its turn
            preview(replayed, asked.user, asked.request if is_new else {"k": 1, "candidates": []}, state)


def _in_full(state: State, log: Log, asked: Recommend) -> Recommend:
    """With the id of the user whom a visitor was merged into, and with what a later page keeps of the one before."""
    user, request = asked.user and state.identities.owner(asked.user), asked.request
    if "after" in request:
        previous = find_slate(log, request["after"], "after")[1]
        if not was_shown_to(state, previous, user):
            raise DataError("That slate was another user's. Name the same user for each page.").at("after")
        request = next_page(request, previous.request, previous.items)
    for name in request.get("fields", ()) if state.catalogue.names and not asked.browser else ():
        if name not in state.catalogue.names:
            raise unknown("attribute", name, list(state.catalogue.names)[:50]).at("fields")
    return asked if user is asked.user and request is asked.request else asked._replace(user=user, request=request)


def _admit(replayed: Replayed, asked: Recommend, browser: Browser) -> Recommend:
    """A browser's list counts in an experiment only if its feedback would."""
    browser.speak_for(replayed.state, asked.user)
    check_filters(replayed.state, asked.request, replayed.serving.public or ())
    return asked._replace(seen=not (replayed.arms and asked.user) or browser.is_heard(asked.user, 0))


def _described(state: State, slate: Slate, asked: Recommend, public: Collection[str]) -> Slate:
    if asked.browser and slate.reasons:
        slate = slate._replace(reasons=[public_reasons(state, given, public) for given in slate.reasons])
    if "fields" not in asked.request:
        return slate
    names = [name for name in asked.request["fields"] if not asked.browser or name in public]
    rows = (state.catalogue.rows.get(state.items.row(item), {}) for item in slate.items)
    return slate._replace(fields=[{name: copy.copy(row[name]) for name in names if name in row} for row in rows])


def serve(
    replayed: Replayed, log: Log, requests: list[Recommend], offset: int, now: int, append: Callable[[Record], int]
) -> list[Slate | PalateError]:
    """The first slate gets `offset`. A request that is refused gets its error, and harms no other."""
    answers, jobs = list[Slate | PalateError](), defaultdict[State, list[Job]](list)
    accepted: list[tuple[int, Recommend, Serving, Job]] = []
    for given in requests:
        try:
            asked = _in_full(replayed.state, log, _admit(replayed, given, given.browser) if given.browser else given)
            serving = replayed.assign(asked.user, asked.request.get("placement", "home"))
            job = new_job(serving.state, asked.user, asked.request, now, serving.placement)
        except PalateError as error:
            answers.append(without_secrets(error, given.request) if given.browser else error)
            continue
        job.seed, offset = (
            seed_of(serving.state.settings.seed, offset),
            offset + 1 + bool(asked.seen and serving.exposure),
        )
        jobs[serving.state].append(job)
        accepted.append((len(answers), asked, serving, job))
        answers.append(None)  # type: ignore[arg-type]
    made = {state: iter(state.pipeline.lists(state, own, replayed.serving.explore)) for state, own in jobs.items()}
    tokens = os.urandom(8 * len(accepted)).hex()
    for n, (at, asked, (state, arm, exposure, _), job) in enumerate(accepted):
        (user, request, seen, _), token = asked, tokens[16 * n : 16 * n + 16]
        items, scores, propensities, eligible, personalised, reasons, features = next(made[state])
        shares, source = exposure.shares if exposure and not seen else None, job.scorer.source if job.scorer else None
        about = user, token, state.settings.policy
        offset = append(Shown(*about, items, scores, propensities, eligible, request, arm, shares, source, features))
        if exposure and seen:
            append(exposure)
        letter = None if arm is None else LETTERS[arm]
        slate = Slate(f"{offset}-{token}", items.copy(), scores.copy(), personalised, reasons, letter)
        answers[at] = _described(state, slate, asked, replayed.serving.public or ()) if len(request) > 1 else slate
    return answers
