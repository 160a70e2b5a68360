import polars as pl

from palate.metrics.tabular import Tabular


def test_a_wide_result_prints_its_names_and_figures_unbroken():
    figures = {f"mean_reward_{n}": [2885.125] for n in range(15)}
    printed = repr(Tabular(pl.DataFrame({"policy": ["draws, spread 0.1"]} | figures)))
    assert all(text in printed for text in ("draws, spread 0.1", *figures))
    assert printed.count("2885.125") == 15
