"""Learned state as the JSON facts and the arrays of a snapshot, and back."""

import dataclasses
from typing import Any

from palate.data.ids import Index
from palate.engine.arms import Arms
from palate.engine.descriptions import Described
from palate.engine.roster import Course
from palate.engine.state import State
from palate.kernels.arrays import Array
from palate.kernels.contract import scale_between
from palate.policies.describing import ContextVocabulary
from palate.store.records import Entry, Experiment, StoreSettings


def take_apart(state: State, prefix: str = "") -> tuple[dict[str, Any], dict[str, Array]]:
    """The facts are a copy, and the arrays are not."""
    facts: dict[str, Any] = {
        "settings": state.settings,
        "capacity": state.capacity,
        "events": state.events,
        "ratings": state.ratings.as_json(),
        "outliers": state.outliers,
        "erasure": state.erasure,
        "users": state.users.ids.copy(),
        "items": state.items.ids.copy(),
        "attributes": [state.catalogue.facts(), state.profiles.facts()],
        "circumstances": state.circumstances.as_json(),
        "experiment": state.arms and state.arms.start,
    }
    arrays = {prefix + path: array for path, array in state.arrays().items()}
    if arms := state.arms:
        facts |= {"members": arms.roster.users.ids.copy(), "course": dataclasses.asdict(arms.roster.course), "arms": []}
        arrays["roster"] = arms.roster.table
        for n, own in enumerate(arms.own):
            its_facts, its_arrays = take_apart(own, f"arm{n}.")
            facts["arms"].append(its_facts)
            arrays |= its_arrays
    return facts, arrays


def put_together(facts: dict[str, Any], arrays: dict[str, Array], prefix: str = "") -> State:
    settings = StoreSettings(*facts["settings"])
    paths = [path for path in arrays if path.startswith((f"{prefix}history.", f"{prefix}policy."))]
    state = State(settings, facts["capacity"], {path.removeprefix(prefix): arrays.pop(path) for path in paths})
    state.users, state.items = Index(facts["users"]), Index(facts["items"])
    state.events, state.outliers, state.erasure = facts["events"], facts["outliers"], facts["erasure"]
    state.ratings.restore(facts["ratings"])
    state.scale = scale_between(*state.ratings.ends or (1, 5))
    state.catalogue, state.profiles = (Described.restored(settings.kinds, own) for own in facts["attributes"])
    state.circumstances = ContextVocabulary(*facts["circumstances"])
    if facts["experiment"]:
        offset, time, plan = facts["experiment"]
        own = [put_together(its, arrays, f"arm{n}.") for n, its in enumerate(facts["arms"])]
        state.arms = Arms(state, Entry(offset, time, Experiment(*plan)), own)
        roster = state.arms.roster
        roster.users, roster.course = Index(facts["members"]), Course(**facts["course"])
        roster.table = arrays["roster"].copy()
    return state
