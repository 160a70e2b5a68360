"""Palate: a recommender that learns while it serves."""

import importlib
from typing import TYPE_CHECKING, Any

from palate.errors import (
    ConflictError,
    DataError,
    ExpiredSlateError,
    PalateError,
    PalateWarning,
    SettingError,
    StoreError,
    UnknownSlateError,
)

if TYPE_CHECKING:
    from palate import metrics, models, policies, rankers
    from palate.client import Client
    from palate.cluster.spark import Spark
    from palate.data.read import read
    from palate.data.split import split
    from palate.engine.engine import Engine
    from palate.evaluation.backtest.backtest import backtest
    from palate.evaluation.backtest.result import Backtest
    from palate.evaluation.click_models import click_models
    from palate.evaluation.evaluate import evaluate
    from palate.evaluation.off_policy.estimate import Estimates, off_policy
    from palate.evaluation.result import Evaluation
    from palate.models.rules import itemsets, rules
    from palate.reports.page import report
    from palate.simulation.result import Simulation
    from palate.simulation.simulate import simulate
    from palate.simulation.world import World
    from palate.slate import Slate
    from palate.store.check import check
    from palate.tokens import user_token
    from palate.tuning import Tuning, tune

# Imported on first use, so that `palate --help` loads neither numba nor polars.
_HOMES = {
    "Backtest": "evaluation.backtest.result",
    "Client": "client",
    "Engine": "engine.engine",
    "Estimates": "evaluation.off_policy.estimate",
    "Evaluation": "evaluation.result",
    "Simulation": "simulation.result",
    "Slate": "slate",
    "Spark": "cluster.spark",
    "Tuning": "tuning",
    "World": "simulation.world",
    "backtest": "evaluation.backtest.backtest",
    "check": "store.check",
    "click_models": "evaluation.click_models",
    "evaluate": "evaluation.evaluate",
    "itemsets": "models.rules",
    "off_policy": "evaluation.off_policy.estimate",
    "read": "data.read",
    "report": "reports.page",
    "rules": "models.rules",
    "simulate": "simulation.simulate",
    "split": "data.split",
    "tune": "tuning",
    "user_token": "tokens",
}

__all__ = [
    "Backtest",
    "Client",
    "ConflictError",
    "DataError",
    "Engine",
    "Estimates",
    "Evaluation",
    "ExpiredSlateError",
    "PalateError",
    "PalateWarning",
    "SettingError",
    "Simulation",
    "Slate",
    "Spark",
    "StoreError",
    "Tuning",
    "UnknownSlateError",
    "World",
    "backtest",
    "check",
    "click_models",
    "evaluate",
    "itemsets",
    "metrics",
    "models",
    "off_policy",
    "policies",
    "rankers",
    "read",
    "report",
    "rules",
    "simulate",
    "split",
    "tune",
    "user_token",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"palate.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"palate.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("palate")
    raise AttributeError(f"module 'palate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
