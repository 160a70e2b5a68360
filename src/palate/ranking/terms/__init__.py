"""The terms that are added to a policy's scores. Each is one file, and one line below.

A policy that blends the signals has the context and the viewed items among its features, and needs no term for them.
"""

from palate.ranking.terms import context, scarcity, viewed
from palate.ranking.terms.base import Term as Term

TERMS = (
    context.term,
    viewed.term,
    scarcity.term,
)
