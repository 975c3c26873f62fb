"""The scenarios of reading a log that the harness writes itself."""

import os
import signal
import time
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from .commands import Timed, median_milliseconds
from .managers import App, Log, LogFormat, Manager, Procman
from .processes import Deadline
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial

LINE = b"2026-01-01T00:00:00.000Z a0.0 stdout | ".ljust(99, b"~") + b"\n"
MEGABYTE = LINE * 10_000
FOLLOWED_MEGABYTES = 200
MARK = b"$\n"


@dataclass(frozen=True)
class LastLines:
    megabytes: int

    def applies_to(self, manager: type[Manager]) -> bool:
        return manager is Procman

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        _append(_configure(trial), self.megabytes)
        os.sync()
        yield "time", median_milliseconds(trial, Timed("logs -n 100"))


@dataclass(frozen=True)
class Following:
    def applies_to(self, manager: type[Manager]) -> bool:
        return manager is Procman

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        log, manager = _configure(trial), trial.manager
        followers: dict[str, list[str | Path]] = {
            "procman": [manager.programs.procman, "logs", "-f", "-n", "1"],
            "tail": ["tail", "-f", "-n", "1", log],
        }
        for figure, words in followers.items():
            if figure in wanted:
                yield figure, _megabytes_per_second(manager, words, log)


def _configure(trial: Trial) -> Path:
    log = Log(trial.manager.folder, LogFormat.TIME)
    trial.manager.configure([App("a0", trial.children.sleeper_command(0), log)])
    return log.file


def _append(log: Path, megabytes: int) -> None:
    """Ends with a marked line."""
    with log.open("ab") as stream:
        stream.writelines([MEGABYTE] * megabytes + [LINE[: -len(MARK)] + MARK])


def _megabytes_per_second(manager: Manager, words: list[str | Path], log: Path) -> float:
    log.unlink(missing_ok=True)
    _append(log, 0)
    output = manager.folder / "output"
    output.write_bytes(b"")
    deadline = Deadline(TIME_LIMIT_SECONDS, "the follower to print the last line")

    def wait_for_mark(beyond: int) -> int:
        with output.open("rb", buffering=0) as stream:
            while True:
                size = stream.seek(0, os.SEEK_END)
                if size > beyond and os.pread(stream.fileno(), len(MARK), size - len(MARK)) == MARK:
                    return size
                deadline.sleep(0.001)

    follower = manager.spawn(*words, stdout=output)
    opening = wait_for_mark(len(MARK))
    began = time.monotonic()
    _append(log, FOLLOWED_MEGABYTES)
    wait_for_mark(opening)
    elapsed = time.monotonic() - began
    follower.send(signal.SIGTERM)
    follower.wait(deadline)
    return FOLLOWED_MEGABYTES / elapsed
