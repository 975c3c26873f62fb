"""Presents results as Markdown and as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .runner import Result

FEWER_RUNS_MARK = "†"


@dataclass(frozen=True)
class Report:
    date: str
    machine: str
    versions: Mapping[str, str]
    """By manager name, in the order of the columns."""
    runs: int
    results: Sequence[Result]

    def markdown(self) -> str:
        table = [
            ["Row", *self.versions, "Target", "Achieved", "Verdict"],
            ["---", *("---:" for _ in self.versions), "---", "---", "---"],
            *(self._cells(result) for result in self.results),
        ]
        text = "".join(f"| {' | '.join(cells)} |\n" for cells in table)
        notes = [f"Each figure is the median of {self.runs} runs." if self.runs > 1 else "One run."]
        if FEWER_RUNS_MARK in text:
            notes.append(f"{FEWER_RUNS_MARK} Fewer runs, because each is slow.")
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        notes += [f"Measured on {self.date}: {self.machine}.", f"Versions: {versions}."]
        return "\n".join([text, *notes])

    def json(self) -> str:
        rows = {
            result.row.name: {
                "title": result.row.title,
                "medians": result.medians,
                "samples": result.samples,
                "errors": result.errors,
                "targets": [
                    {"target": str(target), "achieved": target.achieved(result.medians)}
                    for target in result.row.targets
                ],
                "verdict": _verdict(result),
            }
            for result in self.results
        }
        conditions = {"date": self.date, "machine": self.machine, "versions": self.versions}
        return json.dumps({**conditions, "rows": rows}, indent=2, ensure_ascii=False) + "\n"

    def _cells(self, result: Result) -> list[str]:
        achievements = [
            _number(achieved) + target.suffix
            for target in result.row.targets
            if (achieved := target.achieved(result.medians)) is not None
        ]
        return [
            result.row.title,
            *(self._figure(result, manager) for manager in self.versions),
            " or ".join(map(str, result.row.targets)),
            ", ".join(achievements),
            _verdict(result) or "",
        ]

    def _figure(self, result: Result, manager: str) -> str:
        if manager in result.errors:
            return "failed"
        if manager not in result.samples:
            return ""
        mark = f" {FEWER_RUNS_MARK}" if len(result.samples[manager]) < self.runs else ""
        return _number(result.medians[manager]) + mark


def _verdict(result: Result) -> str | None:
    """None where the figures at hand do not settle it."""
    outcomes = [
        target.is_met_by(achieved)
        for target in result.row.targets
        if (achieved := target.achieved(result.medians)) is not None
    ]
    if any(outcomes):
        return "met"
    return "short" if outcomes and len(outcomes) == len(result.row.targets) else None


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
