"""Solving one row's posterior, under either objective. A step that differs is the model's kernel of that name."""

from typing import Any

from palate.kernels.arrays import int64
from palate.kernels.contract import Scale
from palate.kernels.jit import by_state, inline, kernel
from palate.kernels.links import Descriptions
from palate.kernels.rows import active_rows, span
from palate.policies.bayes_mf import click_model, rating_model
from palate.policies.bayes_mf.feature_priors import catch_up, redescribe
from palate.policies.bayes_mf.posterior import (
    add_to_budget,
    can_update,
    gather,
    next_revisit,
    rank_one_update,
    rebuild,
    solve_posterior,
)


def _step(name: str) -> Any:
    return by_state(ClickState=getattr(click_model, name), RatingState=getattr(rating_model, name))


weigh = _step("weigh")  # puts the weight and the weighted target of each of a row's cells in the workspace
set_prior = _step("set_prior")  # puts the row's prior beside its equations
before_solving = _step("before_solving")  # returns the variance of the noise, if the posterior keeps variances
after_solving = _step("after_solving")
after_revisiting = _step("after_revisiting")
after_describing_unmet = _step("after_describing_unmet")


@inline
def sides(state: Any, of_items: int) -> tuple[Any, Any]:
    return (state.items, state.users) if of_items else (state.users, state.items)


@kernel
def solve_row(state: Any, side: Any, other: Any, row: int) -> None:
    """Solve the equations in the workspace, under the current prior."""
    set_prior(state, side, other, row)
    solve_posterior(side.posterior, side.rows, row, state.k, before_solving(state, side, row), state.work.solver)
    after_solving(state, side, row)


@kernel
def gather_row(state: Any, scale: Scale, side: Any, other: Any, row: int) -> None:
    weigh(state, scale, side, row)
    gather(other.posterior, side.rows.other[slice(*span(side.rows, row))], state.work.solver)


@kernel
def refit_row(state: Any, scale: Scale, side: Any, other: Any, row: int) -> None:
    weigh(state, scale, side, row)
    rebuild(side.posterior, row, other.posterior, side.rows.other[slice(*span(side.rows, row))], state.work.solver)
    solve_row(state, side, other, row)


@kernel
def normal_equations(state: Any, scale: Scale, of_items: int, row: int) -> None:
    """Leave a row's equations and prior in the workspace, and change nothing."""
    side, other = sides(state, of_items)
    gather_row(state, scale, side, other, row)
    set_prior(state, side, other, row)


@kernel
def update(
    state: Any, scale: Scale, of_items: int, row: int, other_row: int, change: tuple[float, float], budget: int
) -> None:
    """Take in a `change` in one cell's weight and weighted target, and revisit old rows for a `budget` of cells."""
    (side, other), work = sides(state, of_items), state.work.solver
    if can_update(side.posterior, row) and change[0] >= 0:
        work.weights[0], work.weighted_targets[0] = change
        rank_one_update(side.posterior, row, other.posterior, other_row, work)
        solve_row(state, side, other, row)
    else:
        refit_row(state, scale, side, other, row)
    add_to_budget(side.posterior, budget)
    old = next_revisit(side.posterior, side.rows)
    while old >= 0:
        refit_row(state, scale, side, other, old)
        after_revisiting(state, side, old)
        old = next_revisit(side.posterior, side.rows)


@kernel
def sweep(state: Any, scale: Scale, of_items: int, keep: bool) -> None:
    """Solve every row of one side. Only the last sweep need `keep` the long rows' equations."""
    side, other = sides(state, of_items)
    for active in side.rows.active[: active_rows(side.rows)]:
        row = int64(active)
        if keep:
            refit_row(state, scale, side, other, row)
        else:
            gather_row(state, scale, side, other, row)
            solve_row(state, side, other, row)
        after_revisiting(state, side, row)


@kernel
def describe(state: Any, scale: Scale, of_items: int, given: Descriptions) -> None:
    side, other = sides(state, of_items)
    for n, row in enumerate(given.rows):
        redescribe(side.posterior.priors, given, n, side.posterior.mean, side.rows)
        if side.rows.length[row]:
            refit_row(state, scale, side, other, row)
        else:
            after_describing_unmet(state, side, row)
    catch_up(side.posterior.priors, given, side.posterior.mean, side.rows)
