"""Starting, reading, stopping and promoting experiments."""

import datetime
import itertools
import time
from collections.abc import Mapping
from string import ascii_uppercase as LETTERS
from typing import Any

from palate.data.ids import as_id
from palate.engine.changes.history import SETTINGS
from palate.engine.checks import check_settings
from palate.engine.experiments.arms import assignment_for, original_of, plan_of
from palate.engine.experiments.assignment import METRICS, MIN_USERS
from palate.engine.state.state import State
from palate.engine.transactions import Transactions
from palate.errors import ConflictError, SettingError, brief, unknown
from palate.ranking.placements.describing import described
from palate.ranking.placements.rebasing import rebased
from palate.ranking.placements.settings import Placement, check_placement
from palate.settings import number
from palate.store.records import Change, Entry, Experiment, PlacementChange
from palate.store.settings import StoreSettings

MAX_ARMS = 8
LEARNING = ("shared", "separate")
_SMALLEST_SHARE = 0.001


def check_plan(
    policies: Any,
    shares: Any,
    name: Any,
    learning: Any,
    bandit: Any,
    metric: Any,
    placement: Any = None,
    interleave: Any = False,
) -> Experiment:
    """An arm that names no policy has "" for it, and its settings are only the changes. `start` fills those in."""
    if not (isinstance(policies, list | tuple) and 2 <= len(policies) <= MAX_ARMS and None not in policies):
        raise SettingError(f"Give 2 to {MAX_ARMS} policies, such as bayes-mf and top-clicked.").at("policies")
    shares = [1] * len(policies) if shares is None else shares
    if not (isinstance(shares, list | tuple) and len(shares) == len(policies)):
        raise SettingError(f"Give a share for each of the {len(policies)} policies, or none.").at("shares")
    parts = [number("A share", share, _SMALLEST_SHARE, 100) for share in shares]
    for what, value, valid in ("kind of learning", learning, LEARNING), ("experiment metric", metric, METRICS):
        if value not in valid:
            raise unknown(what, value, valid)
    if interleave and (learning, metric) != ("shared", "click_rate"):
        raise SettingError("Interleaved arms share their lists, so they learn together and are judged by clicks.").at(
            "interleave"
        )
    arms = [dict(arm) if isinstance(arm, Mapping) else {"policy": arm} for arm in policies]
    specs = [check_settings(policy=arm.pop("policy", None)).get("policy", "") for arm in arms]
    settings = list(map(check_placement, arms)) if any(arms) else None
    name, shares = "" if name is None else as_id("name", name), [part / sum(parts) for part in parts]
    placement = (settings and "home") if placement is None else as_id("placement", placement)
    return Experiment(
        name, specs, shares, learning, bool(bandit), metric, None, True, placement, settings, None, bool(interleave)
    )


def _filled_in(plan: Experiment, state: State) -> Experiment:
    original = state.placements[plan.placement or "home"]
    if not plan.settings:
        return plan
    settings = [state.placement_from(original, changes)._asdict() for changes in plan.settings]
    return plan._replace(settings=settings, original=original._asdict())


def start(transactions: Transactions, plan: Experiment) -> dict[str, Any]:
    """Asking again for the one that is running changes nothing, so a retry is safe."""
    with transactions.view() as replayed:
        plan = _filled_in(plan, replayed.state)
    with transactions.changing({}, plan) as append:
        earlier = _latest_of_each(transactions)
        last = plan_of(earlier[-1]) if earlier else None
        if last and last.result is None:
            if last != plan._replace(name=plan.name or last.name, logs_allocations=last.logs_allocations):
                raise SettingError(f"The experiment {brief(last.name)} is running. Stop it before starting another.")
        else:
            names = {plan_of(entry).name for entry in earlier}
            if plan.name in names:
                raise SettingError(f"There was already an experiment {brief(plan.name)}. Choose another name.")
            numbered = (f"experiment-{n}" for n in range(len(names) + 1, 2 * len(names) + 2))
            append(plan._replace(name=plan.name or next(name for name in numbered if name not in names)))
    return read(transactions)


def _latest_of_each(transactions: Transactions) -> list[Entry]:
    return list({plan_of(entry).name: entry for entry in transactions.log.experiments()}.values())


def _iso(micros: int) -> str:
    return datetime.datetime.fromtimestamp(micros // 10**6, datetime.UTC).isoformat()


def read_all(transactions: Transactions) -> list[dict[str, Any]]:
    """The latest first."""
    found: list[dict[str, Any]] = []
    with transactions.view() as replayed:
        for entry in reversed(_latest_of_each(transactions)):
            plan, arms = plan_of(entry), replayed.arms if replayed.arms and replayed.arms.start == entry else None
            policy = (transactions.log.settings() or replayed.state.settings).policy
            plan = plan._replace(policies=[spec or policy for spec in plan.policies])
            about = {"name": plan.name, "metric": plan.metric, "learning": plan.learning, "bandit": plan.bandit}
            about |= {"placement": plan.placement} if plan.placement else {}
            about |= {"interleave": True} if plan.interleave else {}
            if plan.result:
                found.append({"stopped": _iso(entry.time)} | plan.result | {"status": "stopped"})
            else:
                about |= {"status": "running" if arms else "preparing", "started": _iso(entry.time), "promoted": None}
                found.append(about | (arms.assignment if arms else assignment_for(plan)).result())
                for at, arm in enumerate(found[-1]["arms"]):
                    arm |= {"policy": plan.policies[at]} | ({"label": _label(plan, at)} if plan.settings else {})
                if cause := transactions.replica.set_aside.get(entry.offset):
                    found[-1]["verdict"] = f"The arms cannot be learned, so stop this experiment. {cause}"
    return [{"stopped": None} | result | {"verdict": result.get("verdict") or _verdict(result)} for result in found]


def read(transactions: Transactions, name: Any = None) -> dict[str, Any]:
    by_name = {result["name"]: result for result in read_all(transactions)}
    if not by_name:
        raise SettingError("This store has had no experiment. Start one with two policies.")
    if name is not None and (name := as_id("name", name)) not in by_name:
        raise unknown("experiment", name, by_name)
    return by_name[name or next(iter(by_name))]


def _label(plan: Experiment, arm: int) -> str:
    """Its policy, or where the arms have settings, whatever is not the same in all of them."""
    arms = [{"policy": spec} | own for spec, own in zip(plan.policies, plan.settings or (), strict=False)]
    differing = [name for name in arms[0] if any(own[name] != arms[0][name] for own in arms)] if arms else []
    values = [(name, arms[arm][name]) for name in differing]
    return ", ".join(itertools.starmap(described, values)) or plan.policies[arm]


def _verdict(result: dict[str, Any]) -> str:
    arms = {arm["arm"]: arm for arm in result["arms"]}
    if result["status"] == "preparing":
        return "The arms are learning the store's history. Users are assigned once that is done."
    if not result["split_ok"]:
        return "The users are not split as planned, so the arms cannot be compared. Look for errors in one of them."
    if winner := result["winner"]:
        return f"{winner}, {arms[winner].get('label', arms[winner]['policy'])}, is the best."
    if min(arm["users"] for arm in arms.values()) < MIN_USERS:
        return f"There are too few users to tell: each arm needs {MIN_USERS}."
    return "No arm is surely the best" + ("." if result["status"] == "stopped" else " yet.")


def _policy_to_promote(plan: Experiment, result: dict[str, Any], arm: int, current: str) -> str | None:
    """None if the arms do not differ in that, or if this one only followed the store's."""
    earlier = _last_promoted(plan.result)
    takes_back = earlier and plan.policies[LETTERS.index(earlier)] == current
    is_tested = len(set(plan.policies)) > 1 and (plan.policies[arm] or takes_back)
    if not is_tested or (policy := result["arms"][arm]["policy"]) == current:
        return None
    if plan.placement:
        raise SettingError(
            f"{policy} was tested only in {brief(plan.placement)}, and a store has one policy for all its placements. "
            "Test it in all of them, or to use it everywhere untested, stop the experiment and set the store's policy."
        ).at("arm")
    return policy


def _placement_to_promote(plan: Experiment, arm: int, current: Placement | None) -> Placement | None:
    """It keeps what was saved since the start. A later promotion takes back the one before it."""
    if not plan.settings:
        return None
    if current is None:
        raise ConflictError(f"The placement {brief(plan.placement)} was deleted, so no arm can be promoted.").at("arm")
    earlier = _last_promoted(plan.result)
    original = plan.settings[LETTERS.index(earlier)] if earlier else original_of(plan)
    return rebased(plan.settings[arm], original, current)


def stop(transactions: Transactions, name: Any = None, promote: bool = False, arm: Any = None) -> dict[str, Any]:
    """End the latest experiment with its result as it stands, and maybe give everyone what an arm changed."""
    result = read(transactions)
    if name is not None and read(transactions, name)["name"] != result["name"]:
        raise ConflictError(f"The experiment {brief(name)} is over, and {brief(result['name'])} came after it.").at(
            "name"
        )
    chosen = _arm_to_promote(result, arm) if promote else None
    with transactions.view() as replayed:
        entry, settings = transactions.log.experiments(1)[0], transactions.log.settings() or StoreSettings()
        current = replayed.state.placements.settings.get((plan := plan_of(entry)).placement or "")
        offset = replayed.offset
    policy = chosen and _policy_to_promote(plan, result, LETTERS.index(chosen), settings.policy)
    placement = chosen and _placement_to_promote(plan, LETTERS.index(chosen), current)
    relearns = policy and result["status"] != "running"  # else the arm's own state takes over
    with transactions.changing({"policy": policy}) if relearns else transactions.appending() as append:
        if plan.name != result["name"] or _was_overtaken(transactions, offset):
            raise ConflictError("The experiment or a placement has just changed. Look at it, and try again.")
        values: dict[str, list[Any]] = {}
        if policy:
            settings = transactions.log.settings() or settings
            values[SETTINGS] = [settings._asdict(), settings._asdict() | {"policy": policy}]
            append(settings._replace(policy=policy))
        if placement and current and plan.placement and placement != current:
            values[plan.placement] = [current._asdict(), placement._asdict()]
            append(PlacementChange(plan.placement, placement._asdict()))
        if values:
            append(Change("promotion", f"{plan.name}: arm {chosen}", values=values))
        if plan.result is None:
            final = {key: value for key, value in result.items() if key not in ("verdict", "stopped")}
            append(plan._replace(result=final | {"promoted": chosen}))
        elif chosen and chosen != _last_promoted(plan.result):
            append(plan._replace(result={"stopped": _iso(entry.time)} | _promoted(plan.result, chosen)))
    return read(transactions, plan.name)


def _was_overtaken(transactions: Transactions, offset: int) -> bool:
    since = transactions.log.read(offset, transactions.log.last())
    return any(isinstance(entry.record, Experiment | PlacementChange) for entry in since)


def _last_promoted(result: dict[str, Any] | None) -> str | None:
    return result and [result["promoted"], *(later["arm"] for later in result.get("later_promotions", ()))][-1]  # type: ignore[return-value]


def _promoted(result: dict[str, Any], arm: str) -> dict[str, Any]:
    """The first promotion stays on record, and any others follow it."""
    if not result["promoted"]:
        return result | {"promoted": arm}
    later = {"arm": arm, "time": _iso(time.time_ns() // 1000)}
    return result | {"later_promotions": [*result.get("later_promotions", ()), later]}


def _arm_to_promote(result: dict[str, Any], arm: Any) -> str:
    letters = {own["policy"]: own["arm"] for own in result["arms"]} | {own["arm"]: own["arm"] for own in result["arms"]}
    if arm is None and not result["winner"]:
        raise SettingError(f"{result['verdict']} To promote an arm all the same, name it, such as B.").at("arm")
    if found := result["winner"] if arm is None else letters.get(str(arm)) or letters.get(str(arm).upper()):
        return found
    raise unknown("arm", arm, letters).at("arm")
