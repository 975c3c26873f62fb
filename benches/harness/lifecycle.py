"""The scenario of sleeping apps, from launch to stop."""

import signal
import statistics
import time
from collections.abc import Set
from dataclasses import dataclass

from .children import Event
from .errors import MeasurementError
from .managers import App, Manager
from .processes import Deadline, OwnProcess
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial

# Every manager treats a young process specially, for a second or so.
SETTLE_SECONDS = 2.1
# runsvdir's period, the longest among the peers.
IDLE_SECONDS = 5.0
STATUS_CALLS = 15
RESPAWNED_CHILDREN = 31
PAUSE_BETWEEN_KILLS_SECONDS = 0.02
# A manager that takes a second for each sample gives fewer of them.
SAMPLING_SECONDS = 2.5


@dataclass(frozen=True)
class Lifecycle:
    app_count: int

    def applies_to(self, manager: type[Manager]) -> bool:
        return manager.supervises

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        apps = [App(f"a{i}", trial.children.sleeper_command(i)) for i in range(self.app_count)]
        yield "launch", 1000 * trial.launch(apps)
        # Memory and idling come first, so that they do not depend on which other rows were chosen.
        steps = {
            "memory": memory_megabytes,
            "idle": _wakeups_per_second,
            "status": _status_milliseconds,
            "respawn": _respawn_milliseconds,
            "stop": _stop_milliseconds,
        }
        for figure, step in steps.items():
            if figure in wanted:
                trial.wait_until_children_have_run(SETTLE_SECONDS)
                yield figure, step(trial)


def memory_megabytes(trial: Trial) -> float:
    return sum(process.pss_bytes() for process in trial.manager_processes()) / 1e6


def _wakeups_per_second(trial: Trial) -> float:
    def switches_by_thread() -> dict[int, int]:
        return {
            thread: switches
            for process in trial.manager_processes()
            for thread, switches in process.context_switches_by_thread().items()
        }

    began = time.monotonic()
    before = switches_by_thread()
    time.sleep(IDLE_SECONDS)
    elapsed = time.monotonic() - began
    after = switches_by_thread()
    switches = sum(count - before.get(thread, 0) for thread, count in after.items())
    # A thread that ended woke at least once to do so.
    return (switches + len(before.keys() - after.keys())) / elapsed


def _status_milliseconds(trial: Trial) -> float:
    samples: list[float] = []
    while len(samples) < STATUS_CALLS and sum(samples) < SAMPLING_SECONDS:
        deadline = Deadline(TIME_LIMIT_SECONDS, "the status command")
        began = time.monotonic()
        trial.manager.status().wait_for_success(deadline)
        samples.append(time.monotonic() - began)
    return 1000 * statistics.median(samples)


def _respawn_milliseconds(trial: Trial) -> float:
    starts = trial.children.reports(Event.STARTED)
    samples: list[float] = []
    for victim in starts[:: max(1, len(starts) // RESPAWNED_CHILDREN)][:RESPAWNED_CHILDREN]:
        process = OwnProcess(victim.pid)
        deadline = Deadline(TIME_LIMIT_SECONDS, "a replacement")
        killed = time.monotonic()
        process.send(signal.SIGKILL)
        replacement = trial.children.wait_for(Event.STARTED, deadline, len(starts) + len(samples))
        if replacement.index != victim.index:
            raise MeasurementError("an app that was not killed started again")
        samples.append(replacement.time - killed)
        if sum(samples) > SAMPLING_SECONDS:
            break
        time.sleep(PAUSE_BETWEEN_KILLS_SECONDS)
    return 1000 * statistics.median(samples)


def _stop_milliseconds(trial: Trial) -> float:
    return 1000 * trial.stop()
