"""The sentence of each kind of reason. A signal's own are in its file."""

from collections.abc import Sequence
from typing import Any

from palate.policies.auto.features import SIGNALS
from palate.slate import Reason

WORDINGS = {
    "history": "Because you liked {}",
    "attribute": "Shares {} with your earlier choices",
    "profile": "Liked by people with {}",
    "exploration": "Something to try",
    "taste": "Suits your ratings",
    "alike": "Like these items",
    "together": "Often goes with these items",
    "rhythm": "It may be time for this again",
    "recent": "You viewed this lately",
    "order": "A good match for your search",
    "relevance": "Matches your search",
    "chosen": "Often chosen after this search",
    "boost": "Promoted",
    "value": "Ranked higher for its {}",
    "scarce": "Few are left",
    "pin": "Featured",
} | {kind: wording for signal in SIGNALS for kind, wording in signal.wordings.items()}


def reason(kind: str, weight: float, names: Sequence[str] = (), **about: Any) -> Reason:
    listed = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return {"kind": kind, "weight": float(weight), "text": WORDINGS[kind].format(listed), **about}
