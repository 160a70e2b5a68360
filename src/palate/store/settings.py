"""A store's settings, as they are logged. The last of them in a log hold for all of it."""

from typing import Annotated, Any, NamedTuple

from palate.data.limits import MAX_ATTRIBUTES
from palate.options import Option
from palate.settings import MAX_SEED

AUTO = "auto"  # the value of a setting that follows the data
REPEATS = "never", "rest", "always"
OBJECTIVES = "click", "rating"


class LearningSettings(NamedTuple):
    """The settings under which a log is replayed. Changing one means learning it again; the others act at once."""

    policy: str
    seed: int
    scale: list[float] | None
    repeats: str
    rest: int | str
    objective: str
    weights: dict[str, float] | None
    kinds: dict[str, str] | None
    meanings: dict[str, dict[str, Any]] | None
    ignored: list[str] | None
    ontology: list[list[str]] | None


class StoreSettings(NamedTuple):
    policy: Annotated[str, Option("A SPEC, such as bayes-mf:exploration=1.", flag="--policy", metavar="SPEC")] = "auto"
    seed: Annotated[int, Option("The same seed and calls give the same lists.", 0, MAX_SEED, flag="--seed")] = 0
    scale: Annotated[
        list[float] | None, Option("The lowest and the highest rating; inferred from the ratings by default.")
    ] = None
    repeats: Annotated[
        str,
        Option(
            "When a used item may be shown again: never, rest or always. auto takes the rule from the events.",
            choices=(AUTO, *REPEATS),
            flag="--repeats",
        ),
    ] = AUTO
    rest: Annotated[
        int | str,
        Option(
            "Answered slates that a skipped item sits out. auto learns that from feedback.",
            low=0,
            high=10**6,
            choices=(AUTO,),
            flag="--rest",
            metavar="N",
        ),
    ] = AUTO
    objective: Annotated[str, Option("What to maximise: click or rating.", choices=OBJECTIVES, flag="--objective")] = (
        "click"
    )
    explore: Annotated[
        float, Option("The share of lists that are wholly random.", 0, 1, flag="--explore", metavar="SHARE")
    ] = 0.0
    weights: Annotated[dict[str, float] | None, Option("Of some kinds of event, in place of their meanings' own.")] = (
        None
    )
    kinds: Annotated[
        dict[str, str] | None,
        Option("For some attributes: category, list, hierarchy, number, date, text, vector or ignore."),
    ] = None
    meanings: Annotated[
        dict[str, Any] | None, Option("For the store's own kinds of event: like, weight, sign and uses_up.")
    ] = None
    catalogue_only: Annotated[
        bool,
        Option("Keeps items that were never put in the catalogue out of lists.", flag="--catalogue-only/--any-item"),
    ] = False
    public: Annotated[
        list[str] | None,
        Option("The attributes that the site key may read.", high=MAX_ATTRIBUTES, flag="--public", metavar="NAME"),
    ] = None
    title: Annotated[str | None, Option("The attribute that names an item, if that is not recognised.")] = None
    ration: Annotated[
        float,
        Option("The days that stock is to last; 0 for no rationing.", 0, 10_000, flag="--ration", metavar="DAYS"),
    ] = 0.0
    holdout: Annotated[
        float, Option("The share of users who get plain best sellers.", 0, 0.5, flag="--holdout", metavar="SHARE")
    ] = 0.0
    ignored: list[str] | None = None  # the digests of the users whose events teach nothing
    group: Annotated[
        str | None, Option("The attribute that a product's variants share.", flag="--group", metavar="NAME")
    ] = None
    encoder: Annotated[
        str | None,
        Option("A sentence encoder, by name or folder, that gives items vectors.", flag="--encoder", metavar="NAME"),
    ] = None
    ontology: list[list[str]] | None = None  # each is a term, is_a or same_as, and another term

    @property
    def learning(self) -> LearningSettings:
        return LearningSettings._make(getattr(self, name) for name in LearningSettings._fields)
