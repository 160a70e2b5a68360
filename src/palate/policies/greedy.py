"""Greedy: SeALS that never explores (Guillou 2016, section 3.5.2)."""

from dataclasses import field

from palate.policies.seals import SeALS
from palate.settings import setting


class Greedy(SeALS):
    """Matrix factorization as it is usually run: always the best predicted items."""

    name = "greedy"

    regularization: float = setting(0.1, 1e-3, 1e3, search=(0.01, 1))
    alpha: float = field(default=0.0, init=False, metadata={"range": (0, 0)})
