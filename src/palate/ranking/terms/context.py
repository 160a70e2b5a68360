"""What the policy has learned that a context changes."""

from palate.policies.capabilities import UsesContext, has_capability
from palate.ranking.request import Request, learned_context
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView


def term(state: StateView, request: Request, time: int) -> Term | None:
    if not (
        "context" in request
        and (given := learned_context(request["context"]))
        and has_capability(state.learner, UsesContext)
    ):
        return None
    if not len((context := state.contexts.context(given, learn=False)).traits):
        return None
    return Term("context", state.learner.context_shifts(context, state.scale, len(state.items) + 1).__getitem__)
