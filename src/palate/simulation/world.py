"""`palate.World`: the ways in which a real site differs from a protocol (thesis 5.1 and 2.3.3). They combine."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from palate.errors import SettingError, brief
from palate.settings import Settings, choice, setting, text

LENGTH = 5
PROTOCOLS = ("replay", "no-replay", "lists", "open")


class World(Settings):
    """What `palate.simulate` adds to a protocol. Everything is off unless given.

    - `power_law`: the n-th most active user arrives in proportion to n to the minus this.
    - `repeats`: how often a user may meet one item.
    - `matrix`: "dense", "completed" or "synthetic", with settings as in a SPEC.
    - `stock`: the units of each item. A click sells one. With `ration`, scarce items get a price that makes them last.
    - `churn`: users and items come and go, at the file's times. With a `lifetime`, or without times, each
      stays for that share of the run instead, by default half.
    - `drift`: the share of users who take on another's tastes midway, over `drift_over` of the run.
    - `boredom`: the stars that an item loses if all of a user's recent clicks were on its kind.
    - `interest`: the stars that a kind gains as a user keeps meeting it.
    - `delay`: the mean number of visits by which feedback is late.
    - `fakes`: fake profiles, as a share of the users. At each visit one sends `fake_ratings` top ratings of a poor
      item, or in the `attack` "nuke", bottom ratings of a good one.
    """

    name = "world"

    power_law: float | None = setting(None, 0, 10)
    repeats: int | None = setting(None, 1, 10**6)
    matrix: str | None = text(None)
    stock: int | None = setting(None, 1)
    churn: bool = choice(False, True)
    lifetime: float | None = setting(None, 0.001, 1000)
    drift: float = setting(0.0, 0, 1)
    drift_over: float = setting(0.0, 0, 1)
    boredom: float = setting(0.0, 0, 4)
    interest: float = setting(0.0, 0, 4)
    delay: float = setting(0.0, 0, 10**6)
    fakes: float = setting(0.0, 0, 1)
    fake_ratings: int = setting(1, 0, 100)
    attack: str = choice("push", "nuke")
    ration: bool = choice(False, True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for detail, main in (
            ("drift_over", "drift"),
            ("fake_ratings", "fakes"),
            ("attack", "fakes"),
            ("ration", "stock"),
        ):
            if getattr(self, detail) != getattr(World, detail) and not getattr(self, main):
                raise SettingError(f"{detail} does nothing alone. Give --{main} ({main}= in Python) too.")

    @property
    def churns(self) -> bool:
        return self.churn or self.lifetime is not None

    @property
    def eventful(self) -> bool:
        """Whether anything happens during a run that the protocol alone would not bring."""
        return bool(dataclasses.replace(self, matrix=None).changes())


def as_world(given: Any) -> World:
    if given is None or isinstance(given, Mapping):
        return World(**(given or {}))
    if not isinstance(given, World):
        raise SettingError(f"world must be like palate.World(stock=50) or {{'stock': 50}}, not {brief(given)}.")
    return given


class Rules(NamedTuple):
    """A protocol with its options, in a world."""

    protocol: str
    steps: int
    noise: float = 0.0
    click_model: str = "err"
    history: float = 0.0
    frozen: bool = False
    world: World = World()

    @property
    def k(self) -> int:
        return LENGTH if self.protocol in ("lists", "open") else 1

    @property
    def limit(self) -> int:
        """How often a user may meet one item; 0 for no limit."""
        return self.world.repeats or int(self.protocol in ("no-replay", "open"))

    @property
    def objective(self) -> str:
        return "click" if self.protocol == "open" else "rating"
