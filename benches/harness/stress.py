"""The scenario of a heavy load, during which another app is killed and a status is asked for."""

import json
import signal
import threading
import time
from collections.abc import Callable, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from .children import Children, Event
from .commands import run_seconds
from .lifecycle import SETTLE_SECONDS
from .loads import Load
from .managers import Manager, Procman
from .processes import Deadline, OwnProcess
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial

# Each is killed once at most, since a second exit so soon would have to wait.
BYSTANDERS = 40
PAUSE_SECONDS = 0.02


@dataclass(frozen=True)
class Stress:
    load: Load

    def applies_to(self, manager: type[Manager]) -> bool:
        return manager is Procman

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        manager = trial.manager
        assert isinstance(manager, Procman)
        with (
            closing(_bystanders(manager, "beside")) as beside,
            closing(_bystanders(manager, "apart")) as apart,
        ):
            (manager.folder / "apps.toml").write_text(self.load.tables(trial) + _table(beside))
            trial.started = manager.spawn(
                manager.programs.procman, stdout=manager.folder / "console.log"
            )
            # The control: what the load does to any program on the same CPUs.
            (manager.folder / "apart.toml").write_text(_table(apart))
            manager.spawn(manager.programs.procman, "-c", "apart.toml")
            deadline = Deadline(TIME_LIMIT_SECONDS, "the apps to start")
            for bystanders in (beside, apart):
                bystanders.wait_for(Event.STARTED, deadline, BYSTANDERS - 1)
            time.sleep(SETTLE_SECONDS)

            samplers: dict[str, Callable[[int], float]] = {
                "respawn": lambda turn: _respawn(beside, turn),
                "control": lambda turn: _respawn(apart, turn),
                "status": lambda _: run_seconds(trial, ["status", "by"]),
                # Answering costs CPU time, which the control must pay too.
                "control-status": lambda _: run_seconds(trial, ["status", "by"], "apart.toml"),
            }
            done = threading.Event()
            with ThreadPoolExecutor() as pool:
                slowest = {
                    name: pool.submit(_slowest, done, take) for name, take in samplers.items()
                }
                try:
                    seconds = self.load.run(trial)
                finally:
                    done.set()
            yield "time", 1000 * seconds
            for name, future in slowest.items():
                yield name, 1000 * future.result()


def _bystanders(manager: Procman, name: str) -> Children:
    (manager.folder / name).mkdir()
    return Children(manager.programs.child, manager.folder / name)


def _table(bystanders: Children) -> str:
    command = json.dumps(bystanders.sleeper_command(0))
    return f"[apps.by]\ncommand = {command}\ninstances = {BYSTANDERS}"


def _slowest(done: threading.Event, sample: Callable[[int], float]) -> float:
    samples = [sample(0)]
    while len(samples) < BYSTANDERS and not done.wait(PAUSE_SECONDS):
        samples.append(sample(len(samples)))
    return max(samples)


def _respawn(bystanders: Children, turn: int) -> float:
    victim = OwnProcess(bystanders.reports(Event.STARTED)[turn].pid)
    killed = time.monotonic()
    victim.send(signal.SIGKILL)
    deadline = Deadline(TIME_LIMIT_SECONDS, "a replacement")
    return bystanders.wait_for(Event.STARTED, deadline, BYSTANDERS + turn).time - killed
