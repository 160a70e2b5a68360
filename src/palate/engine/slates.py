"""The lists of one transaction: made together, and logged."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from palate.engine.replica.replayed import Replayed
from palate.engine.state.state import State
from palate.errors import PalateError
from palate.kernels.draws import seed_of
from palate.ranking.job import Job, Listing, new_job
from palate.ranking.request import Request
from palate.ranking.retrieval import retrieves
from palate.slate import Slate
from palate.store.records import Record, Shown


class Recommend(NamedTuple):
    """The operation that asks for a list."""

    user: str | None
    request: Request
    seen: bool = True  # else it counts in an experiment only once it gets feedback


def preview(replayed: Replayed, user: str | None, request: Request, state: State | None = None) -> Listing:
    """The list that would be next, from the state that serves the user unless one is given. Nothing is logged."""
    state = state or replayed.assign(user)[0]
    job = new_job(state, user, request, replayed.time)
    job.seed = seed_of(state.settings.seed, replayed.offset + 1)
    return state.pipeline.lists(state, [job], replayed.serving.explore)[0]


def rehearse(replayed: Replayed, asked: Recommend, rehearsed: set[tuple[object, ...]]) -> None:
    """Load the kernels that a request needs, and fit a model that is due, while other processes can still write."""
    state = replayed.assign(asked.user)[0]
    is_new = (form := (state.settings.policy, retrieves(state), *asked.request)) not in rehearsed
    if is_new or callable(state.learner.handle.score):
        rehearsed.add(form)
        with contextlib.suppress(PalateError):  # it is refused in its turn
            preview(replayed, asked.user, asked.request if is_new else {"k": 1, "candidates": []})


def serve(
    replayed: Replayed, asked: list[Recommend], offset: int, now: int, append: Callable[[Record], int]
) -> list[Slate | PalateError]:
    """The first slate gets `offset`. A request that is refused gets its error, and harms no other."""
    answers, accepted, jobs = list[Slate | PalateError](), [], defaultdict[State, list[Job]](list)
    for user, request, seen in asked:
        state, arm, counted = replayed.assign(user)
        try:
            job = new_job(state, user, request, now)
        except PalateError as error:
            answers.append(error)
            continue
        job.seed, offset = seed_of(state.settings.seed, offset), offset + 1 + (seen and len(counted))
        jobs[state].append(job)
        accepted.append((len(answers), state, arm, counted))
        answers.append(None)  # type: ignore[arg-type]
    made = {state: iter(state.pipeline.lists(state, own, replayed.serving.explore)) for state, own in jobs.items()}
    tokens = os.urandom(8 * len(accepted)).hex()
    for n, (at, state, arm, counted) in enumerate(accepted):
        (user, request, seen), token = asked[at], tokens[16 * n : 16 * n + 16]
        items, scores, propensities, eligible, personalised, reasons = next(made[state])
        shares = counted[0].shares if counted and not seen else None
        offset = append(
            Shown(user, token, state.settings.policy, items, scores, propensities, eligible, request, arm, shares)
        )
        if counted and seen:
            append(counted[0])
        letter = None if arm is None else LETTERS[arm]
        answers[at] = Slate(f"{offset}-{token}", items.copy(), scores.copy(), personalised, reasons, letter)
    return answers
