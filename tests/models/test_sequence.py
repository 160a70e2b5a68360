import numpy as np
import polars as pl
import pytest
import scipy.sparse

import palate
from benchmarks import next_item
from palate.kernels.lanes import vectors
from palate.kernels.sparse import columns_of, grouped, lengths
from palate.models.recurrent import network
from palate.models.recurrent.passes import find_gradient
from palate.models.recurrent.trainer import Recipe, Trainer, chances_of_sample
from tests.support import second_order, walks

D, ITEMS = 16, 300


def unit(x):
    return x / np.sqrt(np.mean(x * x) + 1e-8)


def plain_step(weights, vector, means, input_mask=1, hidden_mask=1):
    x = unit(vector) * input_mask
    gates = np.append(x, 1) @ weights.gates
    kept = (0.5 + 0.5 * gates / np.sqrt(1 + gates**2)).reshape(3, D)
    means = kept * means + (1 - kept) * x
    units = np.concatenate([x, *map(unit, means), [1]]) @ weights.first
    query = unit(units[:D] + np.maximum(units[D:], 0) * hidden_mask @ weights.second)
    return means, np.append(1, query[1:])


@pytest.fixture(scope="module")
def trainer():
    rng = np.random.default_rng(0)
    sequences = grouped(rng.integers(0, 150, 1500), rng.integers(0, ITEMS, 1500), 150)
    traits = scipy.sparse.random_array((ITEMS, 7), density=0.3, dtype=np.float32, random_state=rng).tocsr()
    trainer = Trainer(sequences, lengths(sequences), traits, Recipe(D, 0.2, 0.004, 0.02), 0, None)
    trainer.table[:] = rng.normal(0, 0.2, trainer.table.shape)
    trainer.weights.flat[:] += rng.normal(0, 0.05, len(trainer.weights.flat))
    return trainer


def test_the_gradient_agrees_with_finite_differences_of_a_plain_loss(trainer):
    corpus, shard, streams = trainer.corpus, trainer.shards[0], trainer._streams()[0]
    loss, rows = find_gradient(corpus, shard, streams, 0), shard.events.size
    negatives = shard.items[2 * rows :]

    def plain(flat, table):
        weights, Q, total = network.as_weights(flat, D), trainer._bags @ table, 0
        for row, event in enumerate(shard.events.ravel()):
            if row % shard.events.shape[1] == 0 or corpus.firsts[event] == event:
                means = np.zeros((3, D))
            if event >= 0:
                first, second = corpus.masks[shard.drawn[row]]
                means, query = plain_step(weights, Q[corpus.items[event]], means, first[:D], second)
                target, past = corpus.items[event + 1], corpus.items[corpus.firsts[event] : event + 1]
                rivals = np.setdiff1d(negatives, [target] if target in past else [target, *past])
                total += np.log(1 + np.exp((Q[rivals] - Q[target]) @ query + corpus.corrections[rivals]).sum())
        return total

    flat, table = trainer.weights.flat.astype(float), trainer.table.astype(float)
    assert loss == pytest.approx(plain(flat, table), rel=1e-5)
    of_table, rng = trainer._bags[shard.items].T @ shard.vectors, np.random.default_rng(1)
    for part in *range(1, 4), "items", "traits":
        along, across = np.zeros_like(flat), np.zeros_like(table)
        moved = {"items": across[:ITEMS], "traits": across[ITEMS:]}.get(part)
        moved = network.as_weights(along, D)[part] if moved is None else moved
        moved[:] = rng.normal(size=moved.shape)
        slope = (
            plain(flat + 1e-7 * along, table + 1e-7 * across) - plain(flat - 1e-7 * along, table - 1e-7 * across)
        ) / 2e-7
        assert shard.gradient.flat @ along + np.sum(of_table * across) == pytest.approx(slope, rel=1e-3)


def test_reading_one_item_at_a_time_gives_the_plain_query(trainer):
    Q, means = trainer.item_vectors(), np.zeros((3, D))
    for item in columns_of(trainer.sequences, 5):
        means, query = plain_step(trainer.weights, Q[item], means)
    found = network.read(trainer.weights, Q, trainer.sequences, vectors(150, 4 * D))
    np.testing.assert_allclose(found[5], query, atol=1e-4)


def test_chances_of_a_sample_add_up_to_its_size():
    assert chances_of_sample(np.array([100.0, 1, 0, 3, 4]), 3) == pytest.approx([1, 0.25, 0, 0.75, 1])


@pytest.fixture(scope="module")
def fitted():
    return palate.models.Sequence().fit(palate.split(second_order(600), "last-item")[0], threads=2)


def test_it_learns_what_only_the_last_two_items_tell(fitted):
    sessions = second_order(100).filter(pl.col("item") < 24)
    assert palate.evaluate(fitted, sessions, "hit-rate@1", sessions=True).table["hit-rate@1"][0] > 0.95
    lists = fitted.recommend(["stranger"], 1, recent=[1, 6, "unknown"])
    assert lists.select("item", "personalised").row(0) == ("11", True)


def test_times_decide_the_order_and_threads_change_nothing(fitted):
    train = palate.split(second_order(600), "last-item")[0]
    assert palate.models.Sequence().fit(train.reverse(), threads=1).recommend().equals(fitted.recommend())


def test_a_saved_model_follows_recent_items(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert palate.models.load(tmp_path / "model").recommend(3, recent=[2]).equals(fitted.recommend(3, recent=[2]))


def test_a_new_item_gets_a_vector_from_its_attributes():
    items = [{"item": n, "shelf": f"s{n // 10}"} for n in range(100)] + [{"item": "new", "shelf": "s4"}]
    model = palate.models.Sequence().fit(walks(), items=items)
    assert {int(item) // 10 for item in model.similar("new", 5)["item"]} == {4}


def test_validation_stops_a_fit_that_has_nothing_to_learn():
    noise = walks(users=3000).with_columns(item=np.random.default_rng(0).integers(0, 100, 30_000))
    assert palate.models.Sequence(epochs=100).fit(noise).summary["epochs"] < 30


def test_it_reaches_the_best_published_figure(real_data):
    assert next_item.figures("ML-1M", "sequence", input_only=True)[0] >= 0.186
