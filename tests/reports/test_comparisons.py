"""Reports say which is best, and by how much."""

import json
import re

import pytest
import scipy.stats

import palate
from palate import cli
from palate.reports.text_tables import (
    describe_evaluation,
    evaluation_notes,
    evaluation_tables,
    simulation_notes,
    simulation_tables,
)


def test_a_simulation_marks_the_best_and_pairs_its_runs(films):
    result = palate.simulate(films, ["random", "thompson", "oracle"], steps=3000, runs=4)
    (headings, rows), (_, gaps), _ = simulation_tables(result)
    assert headings[1:3] == ["Regret ↓", "Mean reward ↑"]
    assert [row[1].startswith("*") for row in rows] == [False, False, True]
    assert [row[0] for row in gaps] == ["random less oracle", "thompson less oracle"]
    assert re.fullmatch(
        r"oracle is best by regret, [\d,]+ ahead of thompson .* beyond chance\.", simulation_notes(result)[0]
    )
    own, random = (result.runs.filter(policy=name)["regret"] for name in ("thompson", "random"))
    assert result.differences.row(0)[4:] == pytest.approx(scipy.stats.ttest_rel(own, random).confidence_interval())


def test_one_run_claims_no_more_than_it_can(films):
    notes = simulation_notes(palate.simulate(films, ["random", "oracle"], steps=100, runs=1))
    assert "too little to tell" in notes[0]


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
def test_an_evaluation_compares_every_pair_and_explains_an_empty_cell(films):
    result = palate.evaluate(["bias", "als", "popularity"], [palate.split(films)], ["rmse", "ndcg@10"])
    assert [row[0] for row in evaluation_tables(result)[1][1]] == [
        "als less bias",
        "popularity less bias",
        "popularity less als",
    ]
    assert "popularity has no rmse: it predicts no ratings." in evaluation_notes(result)


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"metrics": "rmse"}, "only the test's pairs are scored"),
        ({"metrics": "ndcg@5"}, "lists rank the whole catalogue, less each user's own items"),
        ({"metrics": "ndcg@5", "repeats": "always"}, "lists rank the whole catalogue, with each user's own items"),
    ],
)
def test_its_sentence_is_true_of_the_run(options, sentence, films):
    assert describe_evaluation(palate.evaluate("bias", [palate.split(films)], **options)).endswith(sentence)


def test_the_command_names_its_split_and_has_the_differences_in_json(films, tmp_path, capsys):
    films.write_csv(path := tmp_path / "ratings.csv")
    cli.app(["evaluate", str(path), "--seed", "7"], standalone_mode=False)
    assert capsys.readouterr().out.startswith("Random split, seed 7: ")
    cli.app(["evaluate", str(path), "--json"], standalone_mode=False)
    bias, als = json.loads(capsys.readouterr().out)
    assert (bias["split"], bias["differences"]) == ("random", [])
    assert als["differences"][0]["difference"] == pytest.approx(als["rmse"] - bias["rmse"])
