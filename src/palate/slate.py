"""What `recommend` returns, from an engine or over HTTP."""

from typing import NamedTuple


class Slate(NamedTuple):
    """One list that was shown. Its `id` goes back with the feedback."""

    id: str
    items: list[str]
    scores: list[float]
    personalised: bool  # False if the list owes nothing to what this user did
