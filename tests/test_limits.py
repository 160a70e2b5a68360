"""Each stated limit, from both sides, in a process whose memory and CPU time are capped."""

import json
import resource
import zipfile
from pathlib import Path

import polars as pl
import pytest

import palate

MEMORY, CPU_SECONDS = 2 * 2**30, 300
FEW = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")  # each thread's stack counts as memory
RATINGS = pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [5, 1, 3]})


def saved(text):
    (path := Path("file")).write_text(text)
    return path


def sparse_file(size):
    with saved("user,item\n").open("r+") as file:
        file.truncate(size)
    return file.name


def stocked(**attributes):
    (engine := palate.Engine(policy="random")).put_items([{"item": "mug"} | attributes])
    return engine


def names(n):
    return {f"a{each}": 1 for each in range(n)}


def ranked(features):
    return "0 qid:1 1:0\n1 qid:1 " + " ".join(f"{each + 1}:1" for each in range(features))


def bomb():
    archive = zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("events.csv", "w", force_zip64=True) as file:
        file.writelines([b"1,1\n" * 2**18] * 2049)
    return "bomb.zip"


def crowded_folder():
    Path("crowd").mkdir()
    for n in range(100_001):
        Path(f"crowd/{n}").touch()
    return "crowd"


LIMITS = {
    "text of a setting": (10_000, lambda n: palate.models.Content(encoder="x" * n)),
    "columns": (
        1000,
        lambda n: palate.read(saved(",".join(["user", "item", *names(n - 2)]) + "\n" + "1," * (n - 1) + "1")),
    ),
    "quoted cell": (131_072, lambda n: palate.read(saved(f'user,item,note\n1,2,"{"x" * n}"'))),
    "id": (256, lambda n: palate.read(saved(f"user,item\n1,{'x' * n}"))),
    "rating": (10**8, lambda n: stocked().record("ada", "mug", n)),
    "count": (10**12, lambda n: stocked().record("ada", "mug", count=n)),
    "attributes": (1000, lambda n: stocked(**names(n))),
    "list": (1000, lambda n: stocked(tags=list(names(n)))),
    "text": (20_000, lambda n: stocked(text="x" * n)),
    "k": (1000, lambda n: stocked().recommend(k=n, candidates=range(2000))),
    "k with diversity": (100, lambda n: stocked().recommend(k=n, candidates=range(2000), diversity=0.5)),
    "candidates": (10**6, lambda n: stocked().recommend(candidates=range(n))),
    "exclude": (10**6, lambda n: stocked().recommend(exclude=range(n))),
    "where": (32, lambda n: stocked(**names(99)).recommend(where=names(n))),
    "in": (1000, lambda n: stocked(a=1).recommend(where={"a": list(range(n))})),
    "context": (32, lambda n: stocked().recommend(context=names(n))),
    "viewed": (200, lambda n: stocked().recommend(context={"item": list(range(n))})),
    "arms": (8, lambda n: stocked().start_experiment(["random"] * n)),
    "runs": (1000, lambda n: palate.simulate(RATINGS, "random", runs=n)),
    "rounds": (10_000, lambda n: palate.simulate(RATINGS, "random", protocol="lists", rounds=n, runs=1)),
    "features": (10_000, lambda n: palate.rankers.Linear(regularization=1).fit(saved(ranked(n)))),
    "clicks": (
        100,
        lambda n: palate.click_models(*[saved(json.dumps({"user": 1, "items": list(range(n)), "clicked": [1]}))] * 2),
    ),
}
ABSURD = {
    "bytes": lambda: palate.read(sparse_file(2**31 + 1)),
    "nested JSON": lambda: palate.read(saved('{"user": 1, "item": ' + "[" * 10**5 + "]" * 10**5 + "}")),
    "nested objects": lambda: palate.read(saved('{"user": 1, "item": 2, "a": ' + '{"a": ' * 99 + "1" + "}" * 100)),
    "an archive that expands": lambda: palate.read(bomb()),
    "files": lambda: palate.read(crowded_folder()),
    "nested SPEC": lambda: palate.evaluate("hybrid:models=" + "hybrid(models=" * 10**4 + ")" * 10**4, RATINGS),
    "long SPEC": lambda: palate.evaluate("hybrid:models=" + "als(" * 10**5, RATINGS),
    "steps": lambda: palate.simulate(RATINGS, steps=10**9 + 1),
    "steps of a world": lambda: palate.simulate(RATINGS, steps=10**8 + 1, world={"delay": 1}),
    "matrix": lambda: palate.simulate(None, world={"matrix": "synthetic:users=10001,items=5000"}),
    "ease": lambda: palate.models.EASE().fit(pl.DataFrame({"user": range(10**5), "item": range(10**5)})),
    "item sets": lambda: palate.itemsets(pl.DataFrame({"user": 1, "item": range(60)}), min_support=0.5),
}


def refuses(job, *arguments):
    try:
        job(*arguments)
    except palate.PalateError as error:
        return len(str(error)) < 1000
    return False


def try_all():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for name, (limit, job) in LIMITS.items():
        print(name, flush=True)
        job(limit)
        assert refuses(job, limit + 1)
    for name, job in ABSURD.items():
        print(name, flush=True)
        assert refuses(job)


@pytest.mark.slow
def test_a_limit_is_reached_and_what_passes_it_is_refused(python):
    run = python(
        "-c", "from tests.test_limits import try_all; try_all()", PYTHONPATH=str(Path(__file__).parents[1]), **FEW
    )
    assert (run.returncode, run.stdout.splitlines()) == (0, [*LIMITS, *ABSURD]), run.stderr
