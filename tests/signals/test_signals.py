"""Each signal beside a plain version of it."""

from collections import Counter

import numpy as np
import pytest

from palate.kernels.contract import BUYS, HOME, KEEPS_ITEM, OUTSIDE, VIEWS, Scale, new_interaction
from palate.kernels.jit import pin
from palate.kernels.rows import find
from palate.signals import age, clock, context, kinds, transitions, trending
from palate.signals.clock import DAY, HOUR
from palate.signals.recent import REACH
from palate.signals.repeats import BY_MONTH, COUNT
from palate.signals.shortlist import add, new_shortlist
from palate.signals.table import new_signals, observe, subject_of

RNG = np.random.default_rng(0)
EVENTS = list(
    zip(RNG.integers(0, 30, 900), RNG.permutation(900) % 300, np.sort(RNG.integers(0, 40 * DAY, 900)), strict=True)
)


def observed(events, users=30, items=300):
    signals = pin(new_signals(users, items, len(events)))
    for user, item, seconds in events:
        observe(signals, new_interaction(Scale(1.0, 5.0), int(user), int(item), OUTSIDE, time=int(seconds) * 10**6))
    return signals


def counts_at(signals, seconds):
    lives = range(len(trending.HALF_LIVES))
    return signals.trending.counts * [trending.decay(signals.trending, life, float(seconds)) for life in lives]


def entries(table):
    rows = [
        (item, slice(start, start + n))
        for item, (start, n) in enumerate(zip(table.start, table.length.tolist(), strict=True))
    ]
    return {
        (item, other): weight
        for item, own in rows
        for other, weight in zip(table.other[own].tolist(), table.weight[own].tolist(), strict=True)
    }


def test_a_long_silence_counts_as_a_day_and_late_events_keep_their_order():
    own, day = pin(clock.new_clock()), int(DAY) * 10**6
    for days in 100, 100.5, 5000, 5000.25, 9000:
        clock.advance(own, int(days * day), 0)
    read = [clock.seconds_at(own, int(days * day)) / DAY for days in (99, 100.5, 2550.25, 5000, 5000.25, 9000, 20_000)]
    assert read == pytest.approx([-1, 0.5, 1, 1.5, 1.75, 2.75, 3.75])


def test_trending_is_a_decayed_count_and_its_leaders_are_the_highest():
    signals, end, expected = observed(EVENTS), EVENTS[-1][2], np.zeros((300, 5))
    for _, item, seconds in EVENTS:
        expected[item] += 0.5 ** ((end - seconds) / np.array(trending.HALF_LIVES))
    assert signals.trending.landmarks[0] > 0
    np.testing.assert_allclose(counts_at(signals, end - EVENTS[0][2]), expected, atol=1e-9)
    for life, leaders in enumerate(signals.trending.leaders):
        assert sorted(expected[leaders - 1, life]) == pytest.approx(sorted(expected[:, life])[-trending.LEADERS :])


def test_counts_do_not_depend_on_the_order_of_arrival():
    late = [event for at in range(0, 900, 5) for event in (EVENTS[at], *EVENTS[at + 1 : at + 5][::-1])]
    first, second = observed(EVENTS), observed(late)
    np.testing.assert_allclose(counts_at(first, 40 * DAY), counts_at(second, 40 * DAY), atol=1e-9)
    np.testing.assert_array_equal(first.recent.items, second.recent.items)


def test_transitions_are_by_distance_and_beside_is_their_reverse():
    expected, past = Counter(), {}
    for user, item, _ in (events := EVENTS[:120]):
        for distance, earlier in enumerate(past.setdefault(user, [])[::-1][:REACH], 1):
            expected[earlier, item] += (earlier != item) / distance
        past[user].append(item)
    signals = observed(events)
    assert entries(signals.follows.after) == pytest.approx(dict(+expected))
    assert entries(signals.follows.beside) == pytest.approx(
        {pair[::-1]: weight for pair, weight in (+expected).items()}
    )


def test_a_basket_links_its_items_both_ways_and_neither_comes_after():
    signals = observed([(0, 1, 5), (0, 2, 5)])
    assert (entries(signals.follows.after), signals.recent.visits[0]) == ({}, 1)
    assert entries(signals.follows.beside) == pytest.approx({(1, 2): 0.5**0.5, (2, 1): 0.5**0.5})


def test_a_full_row_keeps_what_is_frequent():
    table = pin(transitions.new_transitions(5000, 5000))
    for other in range(1, 5000):
        transitions.link(table, 0, other, 1.0, 5000)
        transitions.link(table, 0, 4000 + other % 5, 1.0, 5000)
    assert table.length[0] == transitions.SLOTS
    assert [transitions.share_of(table, 0, 4000 + n) for n in range(5)] == pytest.approx([0.1] * 5, abs=0.005)


def test_one_user_counts_a_bounded_amount_for_others_and_in_full_for_themselves():
    signals = observed([(0, n % 2, n) for n in range(4000)] + [(0, 2, 0), (0, 2, 20 * HOUR)])
    assert signals.trending.counts[:2, trending.EVER].max() < 4
    assert max(entries(signals.follows.after).values()) < 10
    often, twice = (signals.repeat.counts[find(signals.pairs, 0, item)] for item in (0, 2))
    assert (often[COUNT], twice[BY_MONTH]) == pytest.approx((2000, 1 + 0.5 ** (20 / 24 / 30)))


def features(signal, signals, user, items, context=(), seconds=0):
    """Each of a signal's features by its name, before any logarithm."""
    shortlist, X = pin(new_shortlist(len(signals.age.arrival), 64)), np.zeros((len(signal.features), 64), np.float32)
    for item in items:
        add(shortlist, item)
    none, number = np.zeros(0, np.uint32), int(signals.skips.lists[user]) + 1
    subject = subject_of(signals, user, none, np.array(context, np.uint32), int(seconds) * 10**6, HOME, number, False)
    if signal.prepare:
        signal.prepare(getattr(signals, signal.name), subject)
    signal.describe(getattr(signals, signal.name), subject, shortlist, X)
    return {feature.name: values[: len(items)] for feature, values in zip(signal.features, X, strict=True)}


def test_one_user_makes_no_trend():
    signals = observed([(0, 1, n) for n in range(50)] + [(user, 2, 60) for user in range(1, 4)])
    assert features(trending.SIGNAL, signals, 9, [1, 2], seconds=60)["hour"] == pytest.approx([0, 2], abs=0.01)


def test_a_contexts_lift_is_that_of_plain_counts():
    signals, devices = pin(new_signals(900, 300, 900)), RNG.integers(1, 4, 900)
    items = np.where(RNG.random(900) < 0.5, devices, RNG.integers(0, 6, 900))
    for user, (item, device) in enumerate(zip(items.tolist(), devices.tolist(), strict=True)):
        observe(signals, new_interaction(Scale(1.0, 5.0), user, item, OUTSIDE, time=10**6, context=(device, *[0] * 7)))
    there, anywhere = np.bincount(items[devices == 2], minlength=6), np.bincount(items)
    lift = (there + 1) / (anywhere * np.mean(devices == 2) + 1)
    found = features(context.SIGNAL, signals, 0, range(6), [2])
    np.testing.assert_allclose((1 + found["more"]) / (1 + found["less"]), lift, rtol=1e-4)
    assert not any(values.any() for values in features(context.SIGNAL, signals, 0, range(6), [77]).values())


def test_an_item_is_young_from_its_first_event_as_more_users_choose_it_and_idle_from_its_last():
    daily = [(day % 30, 2, day * DAY) for day in range(1, 732)]
    yesterday = [(user, item, 730 * DAY) for item, users in {3: 2, 5: 3, 6: 1}.items() for user in range(users)]
    found = features(age.SIGNAL, observed([(0, 1, DAY), *daily, *yesterday]), 9, range(1, 7), seconds=731 * DAY)
    of_a_day, of_two_years = np.log1p([30, 30 / 730]) / 2
    assert found["youth"] == pytest.approx([0, of_two_years, of_a_day / 2, 0, of_a_day, 0], rel=0.01)
    assert found["idleness"] == pytest.approx([4, 0, 0, 0, 0, 0], abs=0.001)


def test_one_event_after_a_long_silence_makes_no_item_idle():
    signals = observed([*EVENTS, (0, 0, 15 * 365 * DAY)])
    assert features(age.SIGNAL, signals, 0, range(60))["idleness"].max() < 0.02


def test_a_purchase_ends_the_views_and_carts_before_it():
    signals, view = pin(new_signals(2, 9, 9)), KEEPS_ITEM | VIEWS
    for item, kind in (1, view), (2, view), (2, KEEPS_ITEM), (3, view), (3, KEEPS_ITEM), (3, BUYS), (4, 0):
        observe(signals, new_interaction(Scale(1.0, 5.0), 0, item, OUTSIDE, kind=kind, duration=10.0 * (kind == view)))
    found = {name: values.tolist() for name, values in features(kinds.SIGNAL, signals, 0, [1, 2, 3, 4]).items()}
    assert found == {"seen": [1, 1, 0, 0], "saved": [0, 1, 0, 0], "bought": [0, 0, 1, 0], "duration": [10, 10, 10, 0]}
