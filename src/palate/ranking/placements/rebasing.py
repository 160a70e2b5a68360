"""An experiment's arm is a set of changes to a placement, which its editors may go on changing meanwhile."""

from typing import Any

from palate.ranking.placements.settings import Placement

_DEPTHS = {"where": 2, "cap": 1, "pins": 1}  # to which a setting's entries are independent of each other


def _entries(changed: Any, original: Any, current: Any, depth: int) -> Any:
    """Where both sides changed one entry, the editor's holds: it may be there to keep something from being shown."""
    if changed == original or (current != original and not depth):
        return current
    if current == original:
        return changed
    changed, original, current = changed or {}, original or {}, current or {}
    merged = {
        name: _entries(changed.get(name), original.get(name), current.get(name), depth - 1)
        for name in changed | current
    }
    return {name: value for name, value in merged.items() if value is not None} or None


def _boosts(changed: list[Any], original: list[Any], current: list[Any]) -> list[Any] | None:
    kept = [boost for boost in current if boost in changed or boost not in original]
    return kept + [boost for boost in changed if boost not in original and boost not in kept] or None


def rebased(arm: dict[str, Any], original: dict[str, Any], current: Placement) -> Placement:
    """The `current` placement, with the changes that made `arm` of the `original` one."""
    changes = {}
    for name, now in current._asdict().items():
        if name in _DEPTHS:
            changes[name] = _entries(arm[name], original[name], now, _DEPTHS[name])
        elif name == "boosts":
            changes[name] = _boosts(arm[name] or [], original[name] or [], now or [])
        elif arm[name] != original[name]:
            changes[name] = arm[name]
    return current._replace(**changes)
