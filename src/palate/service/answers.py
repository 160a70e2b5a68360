"""What the routes answer, for the OpenAPI description.

No class shares its name with a body: a generator of clients would drop one of the two.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field

from palate.ranking.wordings import WORDINGS


class Error(BaseModel):
    error: str = Field(description="The cause and the cure.")
    field: str | None = Field(description="Such as events.3.rating.")


class Scored(BaseModel):
    item: str
    score: float | None = Field(None, description="Never with the site key.")


class Neighbours(BaseModel):
    items: list[Scored]


class Reason(BaseModel):
    kind: str = Field(description=", ".join(WORDINGS))
    weight: float | None = Field(None, description="Its part in the score. Never with the site key.")
    text: str
    items: list[str] | None = None
    attribute: str | None = None
    value: str | None = None


class Explained(Scored):
    fields: dict[str, Any] | None = Field(None, description="Those of the attributes asked for that the item has.")
    reasons: list[Reason] | None = Field(None, description="If asked for; the largest first.")
    count: int | None = Field(None, description="With a window, its different users. Never with the site key.")


class Slate(BaseModel):
    items: list[Explained]
    slate: str | None = Field(description="Send it back with the feedback. Null if the store could not be written.")
    personalised: bool
    arm: str | None = Field(None, description="Its letter, while an experiment runs. Never with the site key.")


class Shelves(BaseModel):
    shelves: list[Slate]


class MailedItem(BaseModel):
    user: str
    rank: int
    item: str
    score: float
    slate: str


class MailedLists(BaseModel):
    lists: list[MailedItem]


class Done(BaseModel):
    ok: Literal[True]


class Recorded(Done):
    recorded: int = Field(description="Events that were new.")
    unknown_kinds: dict[str, int] | None = Field(None, description="Those of them that teach nothing, by kind.")


class Rejected(BaseModel):
    record: int = Field(description="Its place in the request, from 0.")
    id: str | None = Field(description="Its messageId or event_id.")
    error: str


class Ingested(Recorded):
    identified: int = Field(description="Messages that merged a visitor or set a user's attributes.")
    left_out: int = Field(description="Records that concern no item, such as page views.")
    rejected: list[Rejected]


class Change(BaseModel):
    change: int = Field(description="Its number.")
    time: str
    kind: str = Field(description="import, items, feed, users, settings, placement, promotion or undo.")
    summary: str
    undone: bool


class History(BaseModel):
    changes: list[Change]


class Undone(Done):
    change: int = Field(description="The number of the undoing, which can be undone in turn.")


class Changed(Done):
    changed: int


class Merged(Done):
    merged: bool = Field(description="Whether the ids were two people until now.")


class Deleted(Done):
    found: bool


class Member(BaseModel):
    user: str
    score: float


class Members(BaseModel):
    users: list[Member]


class SavedPlacement(BaseModel):
    name: str
    source: str
    where: dict[str, Any] | None
    repeats: str | None
    diversity: float | None
    cap: dict[str, int] | None
    boosts: list[dict[str, Any]] | None
    pins: dict[str, Any] | None
    value: str | None
    version: int = Field(description="It rises with each change.")
    blend: dict[str, float] | None = Field(description="The weight of each feature. That of home is the policy's own.")
    totals: dict[str, float] = Field(description="Lists answered and clicked; purchases and revenue credited to them.")


class Placements(BaseModel):
    placements: list[SavedPlacement]


class Erased(Done):
    found: bool | int = Field(description="Whether the store held `user`, or how many of `users` it held.")


class Ignored(Done):
    ignored: int = Field(description="How many ids the store now ignores.")


class Expired(Done):
    expired: int


class Stats(BaseModel):
    events: int = Field(description="Ratings, clicks and purchases; not slates.")
    users: int = Field(description="Those with an event.")
    items: int
    available: int
    policy: str
    repeats: str = Field(description="The rule in force, which under auto follows the events.")
    scale: list[float] | None
    outliers: int | None = Field(None, description="Ratings that count as an end of the scale, if there are any.")
    unknown_kinds: dict[str, int] | None = Field(None, description="Events that teach nothing for want of a meaning.")
    signals: dict[str, float] | None = Field(None, description="Under `auto`, how much each signal counts.")
    no_sequence_model: str | None = Field(None, description="Why, if one was due and is left out.")
    holdout: dict[str, Any] | None = Field(
        None, description="The other users' lift in clicks, conversions and revenue."
    )


class User(BaseModel):
    user: str
    ids: list[str] = Field(description="The user's own, and those merged into it.")
    known: bool
    events: int
    answered: int = Field(description="Slates with feedback.")
    attributes: dict[str, Any]
    history: list[dict[str, Any]] = Field(description="The last 100 items that the user met.")
    items: list[Scored] = Field(description="The user's list, for which no slate is logged.")


class PersonalData(BaseModel):
    user: str
    ids: list[str] = Field(description="The user's own, and those merged into it.")
    attributes: dict[str, Any]
    expired_slates: int = Field(description="Lists of which only this count is kept.")
    records: list[dict[str, Any]] = Field(description="Every event, list, report, credit and merge that is logged.")


class Item(BaseModel):
    item: str
    label: str | None = None
    known: bool
    available: bool
    users: int
    clicks: int
    skips: int
    other_events: int
    attributes: dict[str, Any]
    similar: list[Scored]


class Feature(BaseModel):
    side: Literal["user", "item"]
    attribute: str
    kind: str
    rows: int = Field(description="Those that have it.")
    traits: int = Field(description="Distinct values, words or ranges.")
    examples: list[str]


class Features(BaseModel):
    features: list[Feature]


class Difference(BaseModel):
    difference: float | None = Field(description="The value less A's.")
    difference_low: float | None
    difference_high: float | None


class Arm(Difference):
    arm: str = Field(description="A, B, ...")
    policy: str
    share: float = Field(description="Of new users.")
    dropped: bool = Field(description="By a bandit, which gave its users to a better arm.")
    users: int
    lists: int
    answered: int
    value: float | None = Field(description="The metric's mean over the users.")
    value_low: float | None
    value_high: float | None
    placements: dict[str, Any] | None = Field(None, description="The lists, clicks, purchases and revenue of each.")
    settings: dict[str, Any] | None = Field(None, description="Of the experiment's placement, in this arm.")
    frozen: dict[str, Any] | None = Field(None, description="The list and time at which a drop fixed its difference.")
    label: str | None = Field(None, description="What sets those apart from the other arms'.")


class Review(BaseModel):
    lists: int
    users: int
    arms: list[Difference] = Field(description="From B on.")


class LaterPromotion(BaseModel):
    arm: str
    time: str


class Experiment(BaseModel):
    name: str
    status: Literal["preparing", "running", "stopped"]
    metric: str
    learning: str
    bandit: bool
    placement: str | None = None
    interleave: bool | None = None
    started: str
    stopped: str | None
    arms: list[Arm]
    split_ok: bool = Field(description="Whether the arms have about the users that their shares promised.")
    winner: str | None = Field(description="The arm that is surely the best.")
    promoted: str | None = Field(description="The arm that was promoted first.")
    verdict: str
    history: list[Review]
    later_promotions: list[LaterPromotion] | None = None


class Experiments(BaseModel):
    experiments: list[Experiment]


class Health(BaseModel):
    status: Literal["ready", "loading", "unreachable", "unwritable"]
    ready: bool


_REFUSALS = {
    401: "No key or user's token, or a wrong one.",
    403: "A key that may not do this, another user's token, or a page on another origin.",
    404: "The slate is unknown.",
    409: "It has changed since you read it.",
    410: "The slate has expired.",
    413: "The body is too large.",
    422: "A field is wrong.",
    429: "Too much work is queued, or an address has sent too many events. Try again.",
    503: "The store cannot be used just now. Try again.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _REFUSALS[status]} for status in statuses}
