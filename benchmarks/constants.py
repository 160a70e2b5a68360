"""`python -m benchmarks.constants [NAME...]`: search the constants of `bayes-mf` or `auto` again, one at a time.

Each is tried lower and higher, and moves on in that direction while the objective rises. The constants are compiled
into the kernels, so a try runs on a copy of the package, and takes a minute or two. Nothing in the source is changed.
Without names it takes those of `bayes-mf`. The runs have no context, so the constants of contexts do not move here.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import palate
from benchmarks.common import dataset, film_tables, print_table
from benchmarks.stream import events
from palate.policies.auto import constants as of_auto
from palate.policies.bayes_mf import constants as of_bayes_mf

STEP = 1.5
LEAST_GAIN = 0.002  # of the objective. Less is within the noise of the runs
TUNING_SEED = 1  # the reported runs use seed 0
CEILINGS = {
    "LIKELY_CHANGE": 1.0,
    "LEAST_KEPT": 1.0,
    "TRIMMED_AMOUNTS": 0.5,
    "LEANING": 1.0,
    "LISTS_ALONE": 1.0,
    "ITEM_SURPRISE_KEPT": 1.0,
}


def measure_auto() -> dict[str, float]:
    """On the parts of the logs that the benchmarks import, and in `open`."""
    figures = {}
    for name, repeats in ("ML-100K", "never"), ("Online Retail", "always"), ("Globo", "never"):
        log = events(name).sort("time", maintain_order=True)
        for options in {}, {"protocol": "site"}, {"protocol": "site", "attention": 0.2}:
            table = palate.backtest(log[: int(0.8 * len(log))], "auto:sequence=false", repeats=repeats, **options).table
            figures[f"{name} {options}"] = float(table[table.columns[1]][0])
    simulated = palate.simulate(dataset("ML-100K"), "auto", protocol="open", runs=2, seed=TUNING_SEED, progress=False)
    return figures | {"open": float(simulated.table["click_rate"][0])}


def measure_bayes_mf() -> dict[str, float]:
    """Figures of which more is better, on ML-100K: from no data, after an import, with attributes, and of ratings."""
    ratings, options = dataset("ML-100K"), {"runs": 2, "seed": TUNING_SEED, "progress": False}

    def figure(name: str, **more: Any) -> float:
        return float(palate.simulate(ratings, "bayes-mf", **options, **more).table[name][0])

    return {
        "From no data": figure("click_rate", protocol="open", rounds=30),
        "After an import": figure("click_rate", protocol="open", rounds=10, history=0.5),
        "With attributes": figure("click_rate", protocol="open", rounds=30, **film_tables("ML-100K")),
        "Steps for a star of regret": 50_000 / figure("regret", protocol="no-replay", steps=50_000),
    }


def measure_with(constants: ModuleType, changes: dict[str, Any], folder: Path) -> dict[str, float]:
    """`folder` holds the copy of the package."""
    lines = "".join(f"{name} = {value!r}\n" for name, value in changes.items())
    source = Path(str(constants.__file__))
    (folder / "palate/policies" / source.parent.name / source.name).write_text(source.read_text() + lines)
    code = f"import json, benchmarks.constants as own; print(json.dumps(own.measure_{source.parent.name}()))"
    environment = os.environ | {"PYTHONPATH": str(folder), "PALATE_CACHE": str(folder / "cache")}
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", code], env=environment))


def scaled(value: Any, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(scaled(own, factor) for own in value)
    return max(1, round(value * factor)) if isinstance(value, int) else float(f"{value * factor:.3g}")


def search(constants: ModuleType, names: list[str], folder: Path) -> list[list[str]]:
    first, chosen, best, rows = measure_with(constants, {}, folder), dict[str, Any](), 1.0, []
    for name in names:
        for factor in 1 / STEP, STEP:
            while (value := scaled(now := chosen.get(name, getattr(constants, name)), factor)) != now:
                if name in CEILINGS and value >= CEILINGS[name]:
                    break
                figures = measure_with(constants, chosen | {name: value}, folder)
                objective = statistics.geometric_mean(figures[key] / first[key] for key in first)
                is_better = objective > best + LEAST_GAIN
                rows.append([f"`{name}`", repr(value), f"{objective:.4f}", "yes" if is_better else "no"])
                print(*rows[-1], file=sys.stderr)
                if not is_better:
                    break
                chosen[name], best = value, objective
            if name in chosen:
                break
    return rows


def main(names: list[str]) -> None:
    constants = of_auto if names and hasattr(of_auto, names[0]) else of_bayes_mf
    known = [name for name in vars(constants) if name.isupper()]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"Unknown constant {unknown[0]}. Choose from: {', '.join(known)}.")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(palate.__file__).parent, Path(folder, "palate"), ignore=shutil.ignore_patterns("*.pyc"))
        rows = search(constants, names or known, Path(folder))
    print_table("The geometric mean of the figures, over today's", ["Constant", "Value", "Objective", "Kept"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
