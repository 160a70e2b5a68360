import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from palate.kernels import draws, selection


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=40), st.data())
def test_top_agrees_with_a_sort(values, data):
    scores, chosen = np.array(values, float), np.zeros(data.draw(st.integers(0, len(values))), np.uint32)
    selection.top(scores, np.uint64(7), chosen)
    assert len(set(chosen)) == len(chosen)
    assert scores[chosen].tolist() == sorted(values, reverse=True)[: len(chosen)]


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=60), st.data())
def test_kth_highest_agrees_with_a_sort(values, data):
    k = data.draw(st.integers(1, len(values)))
    assert selection.kth_highest(np.array(values, float), k) == sorted(values)[-k]


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1.0])
def test_propensities_match_the_frequencies_of_choose(epsilon):
    scores, rng = np.array([1.0, 3, 2, 2, 2]), draws.stream(0)
    chosen, chances, counts, claimed = np.zeros(3, np.uint32), np.zeros(3), np.zeros((3, 5)), np.zeros((3, 5))
    for _ in range(20_000):
        selection.choose(scores, epsilon, rng, chosen)
        selection.propensities(scores, epsilon, chosen, chances)
        counts[range(3), chosen] += 1
        claimed[range(3), chosen] = chances
    np.testing.assert_allclose(counts / 20_000, claimed, atol=0.012)


def test_the_generator_is_splitmix64():
    def plain(state):
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    rng = np.zeros(1, np.uint64)
    assert [draws.word(rng) for _ in range(3)] == [plain(n * 0x9E3779B97F4A7C15 % 2**64) for n in (1, 2, 3)]


@pytest.mark.parametrize(("draw", "law"), [(draws.uniform, "uniform"), (draws.normal, "norm")])
def test_draws_follow_their_law(draw, law):
    rng = draws.stream(1)
    assert stats.kstest([draw(rng) for _ in range(20_000)], law).pvalue > 0.01
