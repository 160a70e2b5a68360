"""Made-up ratings with the structure of real ones: tastes, quality, and long tails on both sides."""

from typing import NamedTuple

import numpy as np
import polars as pl

GENRES = {
    "comedy": "Wedding Picnic Neighbour Holiday Uncle Mix-up Reunion Roommate",
    "crime": "Alibi Heist Witness Verdict Informant Precinct Ransom Getaway",
    "horror": "Cellar Seance Crypt Curse Attic Scarecrow Asylum Howling",
    "romance": "Letter Waltz Promise Serenade Courtship Rendezvous Vow Kiss",
    "sci-fi": "Orbit Android Nebula Signal Colony Wormhole Reactor Galaxy",
    "western": "Canyon Marshal Stagecoach Outlaw Prairie Saloon Ranch Frontier",
}
_ADJECTIVES = "Last Silent Golden Broken Midnight Distant Crimson Secret Endless Second Hidden Winter"


class Cinema(NamedTuple):
    ratings: pl.DataFrame  # user, item, rating from 1 to 5
    genres: dict[str, str]  # of each film
    favourites: dict[str, str]  # each viewer's genre

    @property
    def tables(self) -> dict[str, list[dict[str, str]]]:
        return {
            "items": [{"item": film, "genre": genre, "title": film} for film, genre in self.genres.items()],
            "users": [{"user": viewer, "favourite": genre} for viewer, genre in self.favourites.items()],
        }


def cinema(users: int = 1500, seed: int = 0, pickiness: float = 0.7) -> Cinema:
    """Viewers of 576 invented films. Each rates a few dozen or a few hundred, well-known or to their taste.

    `pickiness` is how much taste counts, beside fame, in what they watch.
    """
    rng = np.random.default_rng(seed)
    genres = {
        f"The {adjective} {noun}": genre
        for genre, nouns in GENRES.items()
        for noun in nouns.split()
        for adjective in _ADJECTIVES.split()
    }
    titles, films = np.array(list(genres)), len(genres)
    fame = -0.9 * np.log(rng.permutation(films) + 8.0)
    quality = 0.25 * (fame - fame.mean()) + rng.normal(0, 0.3, films)
    traits = np.repeat(np.eye(len(GENRES)), films // len(GENRES), axis=0) + rng.normal(0, 0.12, (films, len(GENRES)))
    tastes = rng.normal(0, 0.85, (users, len(GENRES)))
    liking = tastes @ traits.T

    # The top few of a score plus Gumbel noise are a weighted draw without replacement.
    order = np.argsort(-(fame + pickiness * liking + rng.gumbel(size=liking.shape)), axis=1)
    watched = np.clip(rng.lognormal(4.3, 0.6, users), 20, films)
    user, place = np.nonzero(np.arange(films) < watched[:, None])
    film = order[user, place]
    stars = 2.9 + rng.normal(0, 0.3, users)[user] + quality[film] + liking[user, film] + rng.normal(0, 0.45, len(user))
    ratings = pl.DataFrame({"user": user + 1, "item": titles[film], "rating": stars.round().clip(1, 5)})
    favourites = {f"viewer-{n}": list(GENRES)[best] for n, best in enumerate(tastes.argmax(axis=1), 1)}
    return Cinema(ratings.with_columns(user=pl.format("viewer-{}", "user")), genres, favourites)


def viewings(world: Cinema, seed: int = 0, events: int = 15_000) -> pl.DataFrame:
    """A log of `user`, `item` and `time`, over two months. A viewer goes on to a film's sequel, to the film of the
    moment, or to one that they would rate highly."""
    rng, films, rows, days = np.random.default_rng(seed), list(world.genres), list[tuple[str, str, int]](), 60
    liked = world.ratings.filter(pl.col("rating") >= 4).group_by("user", maintain_order=True).agg("item").rows()
    sequels, hits = dict(zip(films, films[1:] + films[:1], strict=True)), rng.choice(films, days)
    seen = {user: set[str]() for user, _ in liked}
    while len(rows) < events:
        (user, own), second = liked[rng.integers(len(liked))], len(rows) * days * 86_400 // events
        film = own[rng.integers(len(own))]
        for step in range(rng.integers(1, 6)):
            if film not in seen[user]:
                seen[user].add(film)
                rows.append((user, film, 1_700_000_000 + second + 60 * step))
            ways = sequels[film], str(hits[second // 86_400 // 3]), own[rng.integers(len(own))]
            film = ways[rng.choice(3, p=(0.25, 0.2, 0.55))]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row").with_columns(pl.from_epoch("time"))
