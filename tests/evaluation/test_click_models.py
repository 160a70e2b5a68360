import numpy as np
import polars as pl
import pytest

import palate

BIAS, GO_ON = np.array([1, 0.7, 0.5, 0.3]), np.array([0.6, 0.5, 0.4, 0])


def log(model, lists=20_000):
    rng = np.random.default_rng(0)
    items = rng.random((lists, 8)).argsort(axis=1)[:, :4]
    clicked = rng.random(items.shape) < np.linspace(0.1, 0.7, 8)[items]
    if model == "position-based":
        clicked &= rng.random(items.shape) < BIAS
    else:
        stops = clicked & (rng.random(items.shape) >= GO_ON * (model == "dependent-click"))
        clicked &= stops.cumsum(axis=1) - stops == 0
    return pl.DataFrame(
        {
            "query": "q",
            "items": items.tolist(),
            "clicked": [row[own].tolist() for row, own in zip(items, clicked, strict=True)],
        }
    )


@pytest.mark.parametrize("model", ["cascade", "dependent-click", "position-based"])
def test_the_model_that_made_a_log_explains_it_best(model):
    table = palate.click_models(log(model)).table
    own = table.filter(model=model).row(0, named=True)
    assert own["log_likelihood"] >= table["log_likelihood"].max() - 1e-3
    # The dependent-click log lies between the other two: the worse of them trails its true model by only 0.008.
    assert own["log_likelihood"] > table["log_likelihood"].min() + (0.005 if model == "dependent-click" else 0.01)
    if model != "dependent-click":
        np.testing.assert_allclose(
            own["position_bias"], BIAS if model == "position-based" else 0.6 ** np.arange(4), atol=0.04
        )


def test_unclean_rows_are_named(tmp_path):
    good = '{"user": "u", "items": [1, 2], "clicked": [2]}\n'
    (path := tmp_path / "log.jsonl").write_text(good * 5 + good.replace("[2]}", "[2, 2, 9]}"))
    with pytest.warns(palate.PalateWarning, match="first at line 6, have a click that repeats"):
        unclean = palate.click_models(path).table
    path.write_text(good * 6)
    assert unclean.equals(palate.click_models(path).table)
    path.write_text(good * 6 + "{broken\n")
    with pytest.raises(palate.DataError, match="line 7"):
        palate.click_models(path)


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
def test_yandex(real_data):
    table = palate.click_models(
        real_data / "yandex-clicks/train.jsonl.gz", real_data / "yandex-clicks/test.jsonl.gz"
    ).table
    assert all(bias[0] > bias[1] > bias[4] > bias[9] for bias in table["position_bias"])
