"""Runs the chosen rows' scenarios on the chosen managers and gathers the samples."""

import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from .errors import MeasurementError
from .managers import Manager, Programs
from .rows import Row
from .trial import open_trial


@dataclass(frozen=True)
class Repetition:
    runs: int
    patience_seconds: float
    """A manager that has spent this long on a scenario sits out the remaining runs."""


@dataclass
class Result:
    """One row's outcome, by manager name."""

    row: Row
    samples: dict[str, list[float]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def medians(self) -> dict[str, float]:
        return {
            manager: statistics.median(samples)
            for manager, samples in self.samples.items()
            if manager not in self.errors
        }


def measure(
    rows: Sequence[Row],
    managers: Sequence[type[Manager]],
    programs: Programs,
    repetition: Repetition,
) -> list[Result]:
    results = [Result(row) for row in rows]
    for scenario in dict.fromkeys(row.scenario for row in rows):
        sharing = [result for result in results if result.row.scenario == scenario]
        seconds_spent = {manager: 0.0 for manager in managers if scenario.applies_to(manager)}
        # Managers take turns, so that a drift in the machine's speed touches them all.
        for _ in range(repetition.runs):
            for manager, spent in seconds_spent.items():
                failed = any(manager.name in result.errors for result in sharing)
                if spent < repetition.patience_seconds and not failed:
                    began = time.monotonic()
                    _run_once(sharing, manager, programs)
                    seconds_spent[manager] += time.monotonic() - began
    return results


def _run_once(sharing: Sequence[Result], manager: type[Manager], programs: Programs) -> None:
    pending = {result.row.figure: result for result in sharing}
    try:
        with open_trial(manager, programs) as trial:
            for figure, value in sharing[0].row.scenario.measure(trial, set(pending)):
                if result := pending.pop(figure, None):
                    result.samples.setdefault(manager.name, []).append(value)
                    print(f"{manager.name:12}{result.row.name:22}{value:10.2f}", file=sys.stderr)
    except MeasurementError as error:
        print(f"{manager.name:12}failed: {error}", file=sys.stderr)
        for result in pending.values() or sharing:
            result.errors[manager.name] = str(error)
