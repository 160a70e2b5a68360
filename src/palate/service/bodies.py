"""What the routes take. The engine's own checks do the validating, and pydantic says which field failed them."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    field_validator,
    model_validator,
)

from palate.data.attributes import as_attributes
from palate.data.ids import as_id
from palate.data.limits import MAX_COUNT, MAX_DAYS, MAX_ERASED, MAX_ID_LENGTH, MAX_K, MAX_RATING
from palate.data.names import TIERS
from palate.data.options import Checks
from palate.data.times import check_time
from palate.data.where import check_where
from palate.engine.checks import SETTING_CHECKS
from palate.engine.experiments.control import MAX_ARMS
from palate.engine.recording import Reported, check_event
from palate.engine.state.ignoring import MAX_IGNORED
from palate.errors import unknown
from palate.ranking.page import MAX_SHELVES
from palate.ranking.placements.settings import check_placement
from palate.ranking.request_checks import REQUEST_CHECKS, check_cap, check_context, check_query

MAX_BATCH = 10_000
MAX_IDS = 100_000

_ID = {"anyOf": [{"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH}, {"type": "integer"}]}
Id = Annotated[str, PlainValidator(partial(as_id, "id")), WithJsonSchema(_ID)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS, fail_fast=True), AfterValidator(lambda ids: [*dict.fromkeys(ids)])]
K = Annotated[int, Field(ge=1, le=MAX_K)]
Rating = Annotated[float, Field(ge=-MAX_RATING, le=MAX_RATING, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=-MAX_COUNT, le=MAX_COUNT, allow_inf_nan=False)]
Time = Annotated[int, PlainValidator(check_time), WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}]})]
Where = Annotated[dict[str, Any], PlainValidator(check_where), WithJsonSchema({"type": "object", "title": "Where"})]
Context = Annotated[
    dict[str, Any], PlainValidator(check_context), WithJsonSchema({"type": "object", "title": "Context"})
]
Cap = Annotated[dict[str, int], PlainValidator(check_cap), WithJsonSchema({"type": "object", "title": "Cap"})]
QueryText = Annotated[str, AfterValidator(check_query)]
_BATCH = Field(max_length=MAX_BATCH, fail_fast=True)


def _about(text: str, default: Any = None) -> Any:
    return Field(default, description=text)


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Body(BaseModel, strict=True, extra="forbid"):
    pass


def _declared(checks: Checks, **kinds: Any) -> dict[str, Any]:
    """The fields of a declaration, for `create_model`. `kinds` are the types of some of them in HTTP."""
    fields = {}
    for name, (kind, option) in checks.fields.items():
        if name in kinds:
            kind = kinds[name]
        else:
            kind = {str: Literal[option.choices] if option.choices else Id, list[str]: list[Id]}.get(kind, kind)
            limits = Field(ge=option.low, le=option.high) if kind in (int, float) else Field()
            kind = Annotated[kind, limits, AfterValidator(checks.by_name[name])]
        fields[name] = kind | None, _about(option.about)
    return fields


class _ForUser(Body):
    model_config = _example(user="example-user", k=2)
    user: Id | None = _about("Leave it out for a visitor without an id.")


_REQUEST = _declared(
    REQUEST_CHECKS, candidates=Ids, exclude=Ids, where=Where, context=Context, cap=Cap, time=Time, query=QueryText
)
Recommend: Any = create_model("Recommend", __base__=_ForUser, **_REQUEST)
Shelf: Any = create_model("Shelf", __base__=Body, **_REQUEST)


class _ForShelves(_ForUser):
    """Any argument of /v1/recommend beside the shelves holds for each that does not give its own."""

    model_config = _example(user="example-user", shelves=[{"placement": "trending", "k": 1}, {"k": 2}])
    shelves: Annotated[list[Shelf], Field(min_length=1, max_length=MAX_SHELVES, fail_fast=True)]


Page: Any = create_model("Page", __base__=_ForShelves, **_REQUEST)


class Mailing(Body):
    model_config = _example(users=["example-user"], k=2, not_shown_for="28d")
    users: Annotated[list[Id], Field(max_length=MAX_BATCH, fail_fast=True)]
    k: Annotated[int, Field(ge=1, le=100)] | None = _about("How many items each; 10 by default.")
    not_shown_for: str | None = _about("Leaves out what was in any of a user's lists in this long, such as 28d.")
    where: Where | None = _about("As in /v1/recommend.")
    diversity: float | None = _about("As in /v1/recommend.")
    cap: Cap | None = _about("As in /v1/recommend.")
    placement: Id | None = _about("As in /v1/recommend.")


class Ontology(Body):
    model_config = _example(terms=[{"term": "mug", "is_a": "drinkware"}, {"term": "sofa", "same_as": "couch"}])
    terms: list[dict[str, Any]] = _about("Each has a term, and is_a or same_as.", ...)


class Onboard(Body):
    model_config = _example(user="example-user", k=2)
    user: Id | None = _about("Someone who has answered some already.")
    k: K | None = _about("How many questions; 5 by default.")
    exclude: Ids | None = _about("Items to leave out, such as those that the user did not know.")
    candidates: Ids | None = _about("The only items to consider.")
    where: Where | None = _about("As in /v1/recommend.")


class Feedback(Body):
    model_config = _example(slate="41-9f3c2a7be0d15c44", clicked=[])
    slate: str | None = _about("The id that came with the list. If that was null, the answer is 404.", ...)
    clicked: Ids | None = _about("Items above the last click count as skipped.")
    ratings: Annotated[dict[Id, Rating], Field(max_length=MAX_K)] | None = _about("A rated item counts as clicked.")
    seen: Annotated[int, Field(ge=0, le=MAX_K)] | None = _about("With no click, how many items were visible.")
    time: Time | None = _about("When it happened; now by default, and with the site key.")
    token: str | None = _about("The user's token, from a page that is closing and so can send no headers.")


class OneEvent(Body):
    user: Id
    item: Id
    id: Id | None = _about("An event with an id counts once.")
    kind: Id | None = _about("rating if it has one, and else click. A back end's purchase lowers the stock.")
    rating: Rating | None = None
    count: Amount | None = None
    time: Time | None = _about("ISO 8601 or epoch seconds; now by default, and with the site key.")
    value: Amount | None = _about("What the whole event was worth, such as the price times the count.")
    order: Id | None = _about("The order that it was part of.")
    slate: Id | None = _about("The list that it came of. For a purchase, by default that of the last click.")
    duration: Annotated[Amount, Field(ge=0)] | None = _about("In seconds. A view of under three shows no interest.")
    context: Context | None = _about("As in /v1/recommend.")

    def checked(self) -> Reported:
        event, slate = check_event(**vars(self) | {"time": None})
        return Reported(event if self.time is None else event._replace(time=self.time), slate)


class Events(Body):
    model_config = _example(
        events=[{"id": "example-order/1", "user": "example-user", "item": "example-item", "kind": "purchase"}]
    )
    events: Annotated[list[Annotated[OneEvent, AfterValidator(OneEvent.checked)]], _BATCH]


class Ingest(Body, extra="allow"):
    """One record, a `batch` or an array of them, or one a line. It is read as a file is, and not by this model."""

    model_config = _example(
        type="track", event="Product Viewed", userId="example-user", properties={"product_id": "example-item"}
    )

    @classmethod
    def unread(cls, text: bytes, columns: dict[str, str]) -> Self:
        """It keeps the two as they are. `columns` name the fields of some roles."""
        for role in columns.keys() - TIERS.keys():
            raise unknown("role", role, TIERS).at("query")
        return cls.model_construct(text=text, columns=columns)


class OneItem(Body, extra="allow"):
    """Any other field is an attribute. One that is not named stays, and null removes it."""

    item: Id
    available: bool | None = _about("False hides the item.")
    stock: float | None = _about("At 0 the item is sold out.")

    def checked(self) -> tuple[str, dict[str, Any]]:
        given = {name: value for name, value in self if name in self.model_fields_set}
        return given.pop("item"), as_attributes(given)


class Items(Body):
    model_config = _example(items=[{"item": "example-item", "title": "Blue mug", "available": False}])
    items: Annotated[list[Annotated[OneItem, AfterValidator(OneItem.checked)]], _BATCH]
    replace: bool = _about("These are all the items on offer, and any other becomes unavailable.", False)
    confirm: bool = _about("Even if that is a large share of the catalogue.", False)


class OneUser(Body, extra="allow"):
    """Any other field is an attribute. One that is not named stays, and null removes it."""

    user: Id

    def checked(self) -> tuple[str, dict[str, Any]]:
        return self.user, as_attributes(self.model_extra or {})


class Users(Body):
    model_config = _example(users=[{"user": "example-user", "country": "FR", "age": 36}])
    users: Annotated[list[Annotated[OneUser, AfterValidator(OneUser.checked)]], _BATCH]


class Similar(Body):
    model_config = _example(item="example-item", k=2)
    item: Id
    k: K | None = _about("How many items; 10 by default.")
    exclude: Ids | None = _about("Items to leave out.")
    where: Where | None = _about("As in /v1/recommend.")


class Merge(Body):
    model_config = _example(visitor="visitor-9f3c2a7be0d15c449f3c2a7be0d15c44", user="example-user")
    visitor: Id = _about("The id that they had before signing in.", ...)
    user: Id


class Audience(Body):
    model_config = _example(item="example-item", k=2)
    item: Id
    k: Annotated[int, Field(ge=1, le=MAX_IDS)] | None = _about("How many users; 1,000 by default.")


class PlacementName(Body):
    model_config = _example(name="example-sale")
    name: Id
    version: Annotated[int, Field(ge=0, le=2**62)] | None = _about("The one that you last read, or 0 for a new name.")


class Placement(PlacementName):
    model_config = _example(name="example-sale", like="trending", diversity=0.3, pins={"1": "example-item"})
    like: Id | None = _about("The placement that it starts as a copy of.")
    source: str | None = _about("home, similar, together, trending, new, buy-again, search or viewed.")
    where: Where | None = _about("As in /v1/recommend, whose own conditions are added.")
    repeats: Literal["never", "rest", "always"] | None = _about("When a used item may be shown again.")
    diversity: float | None = _about("As in /v1/recommend.")
    cap: Cap | None = _about("As in /v1/recommend.")
    boosts: list[dict[str, Any]] | None = _about("Each has where and by, and maybe the dates from and until.")
    pins: dict[str, Any] | None = _about(
        "By position from 1: an item, an object with item, from and until, or a list of those."
    )
    value: str | None = _about("An attribute, such as the price, by which each chance is multiplied.")

    @field_validator("source", "diversity", "boosts", "pins", "value")
    @classmethod
    def _is_valid(cls, value: Any, info: ValidationInfo) -> Any:
        check_placement({str(info.field_name): value})
        return value


class Preview(Placement):
    query: QueryText | None = _about("As in /v1/recommend.")
    missing: Id | None = _about("An item of which to say why it is not in the list.")
    user: Id | None = _about("Whose list it is; a visitor's by default.")
    k: Annotated[int, Field(ge=1, le=100)] | None = _about("How many items; 10 by default.")
    context: Context | None = _about("As in /v1/recommend.")
    candidates: Ids | None = _about("As in /v1/recommend.")


class Words(Body):
    words: Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
    page: Annotated[int, Field(ge=1, le=10**6, strict=False)] = 1


class Filter(Body):
    where: Json[Any]


class User(Body):
    model_config = _example(user="example-user")
    user: Id


class Timeline(User):
    page: Annotated[int, Field(ge=1, le=10**9, strict=False)] = 1


class Erase(Body):
    model_config = _example(user="example-user")
    user: Id | None = None
    users: Annotated[list[Id], Field(max_length=MAX_ERASED, fail_fast=True)] | None = _about("In place of `user`.")

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.user is None) == (self.users is None):
            raise ValueError("Give either user or users.")
        return self


class History(Body):
    model_config = _example(most=10)
    most: Annotated[int, Field(ge=1, le=MAX_BATCH, strict=False)] = _about("How many changes.", 100)


class Undo(Body):
    model_config = _example(change=3)
    change: Annotated[int, Field(ge=0, le=2**62)] = _about("Its number in the history.", ...)


class Ignore(Body):
    model_config = _example(users=["example-crawler"])
    users: Annotated[list[Id], Field(max_length=MAX_IGNORED, fail_fast=True)]
    ignored: bool = _about("False lets them count again.", True)


class Item(Body):
    model_config = _example(item="example-item")
    item: Id


class Expire(Body):
    model_config = _example(days=365)
    days: float = Field(ge=0, le=MAX_DAYS, description="Slates older than this are deleted.")


class _Settings(Body):
    model_config = _example(explore=0.02)


_Spec = Annotated[str, AfterValidator(SETTING_CHECKS.by_name["policy"])]
Settings: Any = create_model("Settings", __base__=_Settings, **_declared(SETTING_CHECKS, policy=_Spec))


class Plan(Body):
    model_config = _example(policies=[{}, "top-clicked"], shares=[90, 10])
    policies: list[str | dict[str, Any]] = Field(
        min_length=2, max_length=MAX_ARMS, description="SPECs, or changes to the placement. The first is the control."
    )
    shares: Annotated[list[float], Field(max_length=MAX_ARMS)] | None = _about("Of the users; equal by default.")
    name: Id | None = _about("By default experiment-1, and so on.")
    learning: Literal["shared", "separate"] | None = _about("From all users, the default, or from an arm's own.")
    bandit: bool | None = _about("Moves traffic to the better arm.")
    metric: Literal["click_rate", "conversion", "revenue"] | None = _about("The last two are of each user's purchases.")
    placement: Id | None = _about("The only one whose lists take part.")
    interleave: bool | None = _about("Each list mixes two arms, in place of splitting the users.")


class Named(Body):
    model_config = _example()
    name: Id | None = _about("By default the latest.")


class Stop(Body):
    model_config = _example()
    name: Id | None = _about("The experiment that is meant. If a later one has started, nothing changes.")


class Promotion(Stop):
    model_config = _example(arm="A")
    arm: str | None = _about("Its letter or its policy; by default the winner.")


class Window(Body):
    window: Literal["15m", "24h", "30d"] = "15m"


class Export(Body):
    model_config = _example(table="events", format="csv")
    table: Literal["events", "items", "users", "slates"] = "events"
    format: Literal["csv", "jsonl", "parquet"] = "csv"
