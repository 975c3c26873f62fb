"""The scenario of many idle servers, whose only requests are procman's health checks."""

import time
from collections.abc import Set
from dataclasses import dataclass

from .children import Event
from .errors import MeasurementError
from .lifecycle import memory_megabytes
from .managers import Manager, Procman
from .processes import Deadline
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial

SAMPLING_SECONDS = 10
# Below the range that the kernel hands out.
FIRST_PORT = 14000


@dataclass(frozen=True)
class HealthChecks:
    instances: int

    def applies_to(self, manager: type[Manager]) -> bool:
        return manager is Procman

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        manager, children = trial.manager, trial.children
        assert isinstance(manager, Procman)
        manager.configure_checked(children.server_command(), self.instances, FIRST_PORT)
        manager.start()
        deadline = Deadline(TIME_LIMIT_SECONDS, "every instance to be checked")
        children.wait_for(Event.ASKED, deadline, skip=self.instances - 1)
        processes = trial.manager_processes()
        began, before = time.monotonic(), sum(process.cpu_seconds() for process in processes)
        time.sleep(SAMPLING_SECONDS)
        used = sum(process.cpu_seconds() for process in processes) - before
        elapsed = time.monotonic() - began
        if len(children.reports(Event.STARTED)) != self.instances:
            raise MeasurementError("a healthy instance was replaced")
        yield "cpu", 100 * used / elapsed
        yield "memory", memory_megabytes(trial)
