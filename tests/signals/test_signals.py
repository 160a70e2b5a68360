"""Each signal beside a plain version of it."""

from collections import Counter

import numpy as np
import pytest

from palate.kernels.contract import OUTSIDE, Scale, new_interaction
from palate.kernels.jit import pin
from palate.kernels.rows import find
from palate.signals import clock, transitions, trending
from palate.signals.clock import DAY, HOUR
from palate.signals.repeats import BY_MONTH, COUNT
from palate.signals.signals import REACH, new_signals, observe

RNG = np.random.default_rng(0)
EVENTS = list(
    zip(RNG.integers(0, 30, 900), RNG.permutation(900) % 300, np.sort(RNG.integers(0, 40 * DAY, 900)), strict=True)
)


def observed(events, users=30, items=300):
    signals = pin(new_signals(users, items, len(events)))
    for user, item, seconds in events:
        observe(
            signals, new_interaction(Scale(1.0, 5.0), int(user), int(item), OUTSIDE, time=int(seconds) * 10**6), 1.0
        )
    return signals


def counts_at(signals, seconds):
    lives = range(len(trending.HALF_LIVES))
    return signals.trending.counts * [trending.decay(signals.part("trending"), life, float(seconds)) for life in lives]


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
        clock.advance(own, int(days * day))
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
    assert entries(signals.after) == pytest.approx(dict(+expected))
    assert entries(signals.beside) == pytest.approx({pair[::-1]: weight for pair, weight in (+expected).items()})


def test_a_basket_links_its_items_both_ways_and_neither_comes_after():
    signals = observed([(0, 1, 5), (0, 2, 5)])
    assert (entries(signals.after), signals.recent.visits[0]) == ({}, 1)
    assert entries(signals.beside) == pytest.approx({(1, 2): 0.5**0.5, (2, 1): 0.5**0.5})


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
    assert max(entries(signals.after).values()) < 10
    often, twice = (signals.repeats.counts[find(signals.part("repeats").part("by_user"), 0, item)] for item in (0, 2))
    assert (often[COUNT], twice[BY_MONTH]) == pytest.approx((2000, 1 + 0.5 ** (20 / 24 / 30)))
