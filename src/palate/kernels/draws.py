"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood 2014), whose whole state is one word."""

import hashlib
import math

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.jit import inline, kernel

_STEP = np.uint64(0x9E3779B97F4A7C15)


def seed_of(*key: object) -> bytes:
    return hashlib.blake2b(repr(key).encode(), digest_size=8).digest()


def stream(*key: object) -> Ints:
    """A generator's state. Different keys give independent streams."""
    return np.frombuffer(bytearray(seed_of(*key)), np.uint64)


@inline
def scramble(salt: np.uint64, index: int) -> np.uint64:
    """The word that a generator in state `salt` would give after `index` steps."""
    z = np.uint64(salt) + np.uint64(index) * _STEP
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def word(rng: Ints) -> np.uint64:
    rng[0] += _STEP
    return scramble(rng[0], 0)


@inline
def uniform(rng: Ints) -> float:
    """A draw from [0, 1)."""
    return float(np.int64(word(rng) >> np.uint64(11))) * 2.0**-53


@inline
def below(rng: Ints, n: int) -> int:
    """A draw from 0 to n − 1."""
    return int(uniform(rng) * n)


@kernel
def normal(rng: Ints) -> float:
    """A standard normal draw, by Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(rng) - 1, 2 * uniform(rng) - 1
        radius = x * x + y * y
        if 0 < radius < 1:
            return x * math.sqrt(-2 * math.log(radius) / radius)


@kernel
def gamma(rng: Ints, shape: float) -> float:
    """A draw from Gamma(shape, 1) for a shape of 1 or more (Marsaglia and Tsang 2000)."""
    d = shape - 1 / 3
    while True:
        x = normal(rng)
        v, u = (1 + x / math.sqrt(9 * d)) ** 3, uniform(rng)
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return d * v
