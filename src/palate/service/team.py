"""What the workers of one server share: the browsers' allowances, and a folder in which each leaves its report."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from palate.service.allowances import Allowances

Report = dict[str, Any]


@dataclass(frozen=True)
class Team:
    """As one of its workers sees it. By default that is the only one."""

    number: int = 0  # of this worker. The first does the chores that one does for all
    size: int = 1
    folder: Path = Path()
    allowances: Allowances = field(default_factory=Allowances)

    def publish(self, report: Report) -> None:
        """A full disk leaves the last one in place."""
        draft = self.folder / f"{self.number}.draft"
        with contextlib.suppress(OSError):
            draft.write_bytes(orjson.dumps(report))
            draft.replace(draft.with_suffix(".json"))

    def others(self) -> dict[int, Report]:
        """The latest report of each other worker that has made one."""
        reports = {}
        for number in set(range(self.size)) - {self.number}:
            with contextlib.suppress(OSError):
                reports[number] = orjson.loads((self.folder / f"{number}.json").read_bytes())
        return reports
