"""Programs keep working, and what was stored opens whole."""

import json
import shutil

import numpy as np
import psycopg
import pytest

import palate
from palate.models import fitted
from palate.models.base import MODELS
from palate.store.records import FORMAT_VERSION
from tests.release.formats import FOLDER, as_stored, contents, expected_of, predictions
from tests.release.surface import LIST, surface


def test_the_public_surface_is_the_listed_one():
    """`python -m tests.release.surface` writes it. Whatever goes from the list needs its step in CHANGELOG.md."""
    assert surface() == LIST.read_text().splitlines()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_store_of_each_format_opens_whole_and_goes_on(version, backend, tmp_path, request):
    folder, store = FOLDER / f"store_{version}", tmp_path
    expected = expected_of(version)
    if backend == "sqlite":
        shutil.copy(folder / "store.palate", store / "log.sqlite")
    else:
        with psycopg.connect(url := request.getfixturevalue("postgres").url) as database:
            database.execute((folder / "postgres.sql").read_text())
        store = f"{url}?schema={folder.name}"
    with palate.Engine(store) as engine:
        assert as_stored(contents(engine), expected["contents"]) == expected["contents"]
        events = engine.stats()["events"]
        with pytest.raises(palate.ExpiredSlateError):
            engine.feedback(expected["expired"])
        engine.record("ada", "007", id="order-1")
        engine.feedback(expected["open"][0], expected["open"][1:])
        assert engine.stats()["events"] == events + 1
        assert engine.recommend("viewer-1").personalised


@pytest.mark.parametrize("version", range(1, fitted.FORMAT_VERSION + 1))
def test_the_models_of_each_format_predict_as_they_did(version):
    folder = FOLDER / f"models_{version}"
    for name, (items, expected) in json.loads((folder / "expected.json").read_text()).items():
        found = predictions(palate.models.load(folder / f"{name}.model"), items)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_every_model_has_a_fixture():
    assert {path.stem for path in (FOLDER / f"models_{fitted.FORMAT_VERSION}").glob("*.model")} == set(MODELS)
