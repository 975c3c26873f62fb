"""The scenario of procman's commands, each timed from its start to its exit."""

import statistics
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from .managers import App, Manager, Procman
from .processes import Deadline
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial

CALLS = 9
SAMPLING_SECONDS = 2.0
# Until then an app is not ready, and a command would wait for it.
SETTLE_SECONDS = 1.2


@dataclass(frozen=True)
class Timed:
    command: str
    before: str | None = None
    """Untimed, so that each call has the same work to do."""
    after: str | None = None
    calls: int = CALLS


COMMANDS: Mapping[str, Timed] = {
    "check": Timed("check"),
    "plan": Timed("plan"),
    "status": Timed("status"),
    "details": Timed("status a0"),
    "pid": Timed("pid"),
    "logs": Timed("logs -n 100"),
    "events": Timed("events"),
    "signal": Timed("signal CONT a0"),
    "exec": Timed("exec a0 -- true"),
    "reload": Timed("reload"),
    "restart": Timed("restart a0"),
    "stop": Timed("stop a0", after="start a0", calls=3),
    "start": Timed("start a0", before="stop a0"),
    "scale": Timed("scale a0 1", before="scale a0 2", calls=3),
    "shutdown": Timed("shutdown", calls=1),
}


@dataclass(frozen=True)
class Commands:
    app_count: int

    def applies_to(self, manager: type[Manager]) -> bool:
        return manager is Procman

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        trial.launch(
            [App(f"a{i}", trial.children.sleeper_command(i)) for i in range(self.app_count)]
        )
        trial.wait_until_children_have_run(SETTLE_SECONDS)
        for figure, timed in COMMANDS.items():
            if figure in wanted:
                yield figure, median_milliseconds(trial, timed)


def median_milliseconds(trial: Trial, timed: Timed) -> float:
    samples: list[float] = []
    while len(samples) < timed.calls and sum(samples) < SAMPLING_SECONDS:
        if timed.before:
            run_seconds(trial, timed.before.split())
        samples.append(run_seconds(trial, timed.command.split()))
        if timed.after:
            run_seconds(trial, timed.after.split())
    return 1000 * statistics.median(samples)


def run_seconds(trial: Trial, words: Sequence[str], file: str = "apps.toml") -> float:
    assert isinstance(trial.manager, Procman)
    deadline = Deadline(TIME_LIMIT_SECONDS, f"`procman {' '.join(words)}`")
    began = time.monotonic()
    trial.manager.procman(*words, file=file).wait_for_success(deadline)
    return time.monotonic() - began
