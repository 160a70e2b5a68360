"""`python -m benchmarks [NAME...]`: measure again, and rewrite the tables of docs/benchmarks.md.

The page lists the parts. A part is a function, such as `lists.history`, and what it prints stands between two comments
there. A NAME is a part or a module, and without one all are run.
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


def parts() -> list[str]:
    return re.findall(r"^<!-- (\w+\.\w+) -->$", PAGE.read_text(), re.MULTILINE)


def measure(part: str) -> str:
    """In a process of its own, so that no part warms or crowds another."""
    code = f"import benchmarks.{part.partition('.')[0]}; benchmarks.{part}()"
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout


def publish(part: str, printed: str) -> None:
    before, start, rest = PAGE.read_text().partition(f"<!-- {part} -->\n")
    captioned = printed.strip().replace("*\n", f"* (`{part}`)\n", 1)
    PAGE.write_text(f"{before}{start}\n{captioned}\n\n{rest[rest.index('<!-- end -->') :]}")


def main(names: list[str]) -> None:
    for name in names or parts():
        if not (chosen := [part for part in parts() if name in (part, part.partition(".")[0])]):
            sys.exit(f"Unknown part {name}. Choose from: {', '.join(parts())}.")
        for part in chosen:
            print(f"Measuring {part}", file=sys.stderr)
            publish(part, printed := measure(part))
            print(printed, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
