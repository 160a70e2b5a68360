"""What the policy has learned that a context changes."""

from palate.policies.capabilities import UsesContext, has_capability
from palate.ranking.request import Request
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView


def term(state: StateView, request: Request, time: int) -> Term | None:
    if not (request.context and has_capability(state.learner, UsesContext) and (given := request.circumstances)):
        return None
    if not len((context := state.contexts.context(given, learn=False)).traits):
        return None
    return Term("context", state.learner.context_shifts(context, state.scale, len(state.items) + 1).__getitem__)
