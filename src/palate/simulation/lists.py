"""The protocols that show lists of five: `lists` (thesis 4.4 and 4.5) and `open`, over the whole catalogue."""

import math
from typing import NamedTuple

import numpy as np

from palate.data.matrix import Matrix
from palate.kernels.arrays import Array, Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    OUTSIDE,
    SKIPPED,
    UNSEEN,
    Handle,
    Observation,
    Request,
    Scale,
    as_stars,
    call_score,
    loop_for,
    scale_between,
    tell,
)
from palate.kernels.draws import stream
from palate.kernels.jit import compile_for, kernel, pin
from palate.kernels.ranking import choose
from palate.kernels.rows import Rows, append, mark, new_rows, unmark
from palate.metrics import definitions
from palate.policies.learner import Player

LENGTH = 5
POSITIVE = 4  # stars from which a rating may be history

CLICK_MODELS = {  # the chance of a click for 1 to 5 stars: the thesis's table 4.2
    "err": (1 / 32, 3 / 32, 7 / 32, 15 / 32, 31 / 32),
    "navigational": (0.1, 0.3, 0.5, 0.7, 0.9),
    "informational": (0.5, 0.6, 0.7, 0.8, 0.9),
    "almost-random": (0.4, 0.45, 0.5, 0.55, 0.6),
}


def click_chances(click_model: str, stars: Floats) -> Floats:
    return (
        definitions.satisfaction(stars)
        if click_model == "err"
        else np.interp(stars, range(1, 6), CLICK_MODELS[click_model])
    )


class Stage(NamedTuple):
    starts: Ints
    items: Ints
    ratings: Floats
    chances: Floats  # of a click, beside each rating
    gone: Rows  # in `open`, what each user has clicked or skipped
    is_open: bool
    frozen: bool
    marks: Ints
    candidates: Ints
    scores: Floats
    doubts: Floats
    chosen: Ints
    rng: Ints


@kernel
def _gather(stage: Stage, user: int) -> int:
    """Put a user's candidates in `stage.candidates`, and count them."""
    n = np.uint32(0)
    if not stage.is_open:
        for item in stage.items[stage.starts[user] : stage.starts[user + 1]]:
            stage.candidates[n], n = item, np.uint32(n + 1)
        return int64(n)
    mark(stage.gone, user, stage.marks)
    for item in range(len(stage.marks)):
        stage.candidates[n], n = item, np.uint32(n + (stage.marks[item] == 0))
    unmark(stage.gone, user, stage.marks)
    return int64(n)


@kernel
def _locate(stage: Stage, user: int, chosen: Ints, cells: Ints) -> None:
    """Where each chosen item's rating is, or −1 if the user gave none."""
    start, stop = stage.starts[user], stage.starts[user + 1]
    for place, at in enumerate(chosen):
        cell = start + np.searchsorted(stage.items[start:stop], stage.candidates[at])
        cells[place] = cell if cell < stop and stage.items[cell] == stage.candidates[at] else -1


@kernel
def _retire(stage: Stage, user: int, item: int) -> None:
    if stage.is_open:
        append(stage.gone, user, item)


@kernel
def play(
    policy: Handle, due: Ints, stage: Stage, scale: Scale, users: Ints, luck: Floats, noise: Floats, cells: Ints
) -> int:
    """Serve the users in turn, until the policy's refit is `due`. Fills `cells` with what each was shown."""
    for step, user in enumerate(users):
        n = _gather(stage, user)
        request = Request(user, stage.candidates[:n], stage.scores[:n], stage.rng, scale, LENGTH, stage.doubts[:n])
        chosen = stage.chosen[:n]
        choose(request.scores, call_score(policy.score, policy.state, request) if n else 0.0, stage.rng, chosen)
        _locate(stage, user, chosen, cells[step])
        for place, at in enumerate(chosen):
            item, cell = int64(stage.candidates[at]), cells[step, place]
            clicked = cell >= 0 and luck[step, place] < stage.chances[cell]
            _retire(stage, user, item)
            if not stage.frozen:
                rating, outcome = (stage.ratings[cell] + noise[step], CLICKED) if clicked else (math.nan, SKIPPED)
                tell(policy, Observation(user, item, rating, math.nan, scale, False, outcome, UNSEEN, place == 0, 1.0))
            if clicked:
                break
        if due[0]:
            return step + 1
    return len(users)


@kernel
def import_history(policy: Handle, stage: Stage, scale: Scale, users: Ints, cells: Ints) -> None:
    for n, cell in enumerate(cells):
        item, rating = int64(stage.items[cell]), stage.ratings[cell]
        _retire(stage, users[n], item)
        tell(policy, Observation(users[n], item, rating, math.nan, scale, True, OUTSIDE, UNSEEN, True, 1.0))


class ListWorld:
    """One run of a protocol. Its history, arrivals and luck depend on the seed alone, whatever the policy does."""

    totals = ("click_rate", "abandonment", "err@5", "ndcg@5")

    def __init__(
        self,
        truth: Matrix,
        is_open: bool,
        click_model: str,
        steps: int,
        history: float,
        frozen: bool,
        noise: float,
        seed: int,
    ) -> None:
        users, items = len(truth.users), len(truth.items)
        self.scale, self.objective = (
            scale_between(truth.values.min(), truth.values.max()),
            "click" if is_open else "rating",
        )
        self._rng, self._noise, self._queue = np.random.default_rng(seed), noise, np.zeros(0, np.int64)
        stars = as_stars(self.scale, truth.values)
        # A last entry of 0 stands for an item that the user never rated, or an empty place.
        self._stars, self._chances = np.append(stars, 0), np.append(click_chances(click_model, stars), 0)

        owners = np.repeat(np.arange(users), np.diff(truth.starts))
        place = np.arange(len(owners)) - truth.starts[owners]
        self._ideal = np.zeros((users, LENGTH))
        self._ideal[owners[place < LENGTH], place[place < LENGTH]] = stars[np.lexsort((-stars, owners))][place < LENGTH]
        positives = np.bincount(owners, stars >= POSITIVE)
        shuffled = np.lexsort((self._rng.random(len(owners)), stars < POSITIVE, owners)) if history else place
        self._history = self._rng.permutation(shuffled[place < np.round(history * positives)[owners]])
        self._history_users = owners[self._history]

        self.pairs = min(LENGTH * steps + len(self._history), users * items if is_open else len(owners))
        self._stage = pin(
            Stage(
                starts=truth.starts,
                items=truth.columns,
                ratings=truth.values,
                chances=self._chances,
                gone=new_rows(users, self.pairs * is_open),
                is_open=is_open,
                frozen=frozen,
                marks=np.zeros(items, np.uint32),
                candidates=np.zeros(items, np.uint32),
                scores=np.zeros(items),
                doubts=np.zeros(items),
                chosen=np.zeros(LENGTH, np.uint32),
                rng=stream(seed, "choices"),
            )
        )
        none = self._queue
        compile_for(
            play,
            Handle(0, 0, 0, False),
            none,
            self._stage,
            self.scale,
            none,
            self._ideal,
            stars,
            np.zeros((0, 0), np.int64),
        )

    def begin(self, player: Player) -> None:
        if len(self._history):
            loop_for(player.handle, import_history)(
                player.handle, self._stage, self.scale, self._history_users, self._history
            )
            player.fit(self.scale)

    def advance(self, player: Player, steps: int) -> Array:
        """Play the next steps of a round, and return the sum of each of `totals`."""
        if not len(self._queue):
            self._queue = self._rng.permutation(len(self._ideal))
        users, self._queue = self._queue[:steps], self._queue[steps:]
        luck, noise = self._rng.random((steps, LENGTH)), self._rng.normal(0, self._noise, steps)
        cells, done, loop = np.full((steps, LENGTH), -1), 0, loop_for(player.handle, play)
        while done < steps:
            done += loop(
                player.handle,
                player.due,
                self._stage,
                self.scale,
                users[done:],
                luck[done:],
                noise[done:],
                cells[done:],
            )
            player.refit_if_due()
        lists = definitions.Graded(self._stars[cells], self._ideal[users], users)
        abandoned = definitions.no_click(self._chances[cells])
        return np.array(
            [1 - abandoned, abandoned, definitions.err(lists), definitions.ndcg(lists, exponential=True)]
        ).sum(axis=1)
